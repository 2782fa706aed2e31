// See stdlib.h.
#include "script/stdlib.h"

#include <lauxlib.h>
#include <string.h>

static int load_embedded(lua_State *L) {
  const EmbeddedModule *module = lua_touserdata(L, lua_upvalueindex(1));
  // Tracebacks tell our frames from the user's by the "=".
  const char *chunk_name = lua_pushfstring(L, "=[%s]", module->name);
  if (luaL_loadbufferx(L, (const char *)module->source, module->size, chunk_name, "t") != LUA_OK)
    return lua_error(L);
  lua_call(L, 0, 1);
  return 1;
}

void stdlib_install(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  for (const EmbeddedModule *module = EMBEDDED_MODULES; module->name; module++) {
    lua_pushlightuserdata(L, (void *)module);
    lua_pushcclosure(L, load_embedded, 1);
    lua_setfield(L, -2, module->name);
  }
  lua_pop(L, 1);
}
