// The Lua module skald.sandbox: lets a command try users' code, under the usual limits.
#include "cli/tools.h"
#include "script/attempt.h"
#include "script/sandbox.h"

#define SANDBOX_CLASS "sandbox"

enum { MAX_VALUES = 6 };

static void bind_everything(lua_State *L) {
  bind_attempt(L);
  bind_sql(L);
}

static int sandbox_open(lua_State *L) {
  Limits limits = check_limits(L, 2);
  const char *entry = lua_pushfstring(L, "skald.sandbox.%s", luaL_checkstring(L, 1));
  Sandbox **sandbox = push_object(L, SANDBOX_CLASS, sizeof(Sandbox *));
  *sandbox = sandbox_new(entry, &limits, bind_everything);
  return 1;
}

static int sandbox_method_call(lua_State *L) {
  Sandbox **sandbox = luaL_checkudata(L, 1, SANDBOX_CLASS);
  luaL_argcheck(L, *sandbox, 1, "it is closed");
  Slice arguments[MAX_VALUES];
  Buffer results[MAX_VALUES] = {};
  for (int i = 0; i < MAX_VALUES; i++) arguments[i] = optional_slice(L, i + 3);
  lua_pushboolean(L, sandbox_call(*sandbox, luaL_checkstring(L, 2), arguments, MAX_VALUES, results,
                                  MAX_VALUES));
  for (int i = 0; i < MAX_VALUES; i++) push_and_free(L, &results[i]);
  return 1 + MAX_VALUES;
}

static int sandbox_close(lua_State *L) {
  Sandbox **sandbox = luaL_checkudata(L, 1, SANDBOX_CLASS);
  sandbox_free(*sandbox);
  *sandbox = nullptr;
  return 0;
}

void bind_sandbox(lua_State *L) {
  static const luaL_Reg METHODS[] = {
      {"call", sandbox_method_call}, {"__close", sandbox_close}, {"__gc", sandbox_close}, {}};
  static const luaL_Reg FUNCTIONS[] = {{"open", sandbox_open}, {}};
  define_class(L, SANDBOX_CLASS, METHODS);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.sandbox");
}
