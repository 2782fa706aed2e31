// See tools.h.
#include "cli/tools.h"

#include "http/oauth.h"
#include "script/stdlib.h"

#include <curl/curl.h>
#include <lualib.h>
#include <sqlite3.h>
#include <sys/resource.h>

// The API wraps users' JSON, which has its own limits, in a few more levels.
enum { TOOL_JSON_DEPTH = 1100, INTERNAL_ERROR = 4 };

static void prepare_process() {
  end_process_when_out_of_memory();
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN); // a file size limit is then a failed write, like a full disk
  struct rlimit descriptors;
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); // it would take a lock for every allocation
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

lua_State *tools_open() {
  prepare_process();
  lua_State *L = must(luaL_newstate());
  luaL_openlibs(L);
  stdlib_install(L);
  bind_json(L, TOOL_JSON_DEPTH, INT32_MAX);
  bind_text(L);
  bind_crypto(L);
  bind_system(L);
  bind_fetch(L);
  bind_editor(L);
  bind_host(L);
  bind_sandbox(L);
  bind_sim(L);
  return L;
}

static int add_traceback(lua_State *L) {
  luaL_traceback(L, L, luaL_tolstring(L, 1, nullptr), 1);
  return 1;
}

static int call_module(lua_State *L) {
  lua_getglobal(L, "require");
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  lua_pushvalue(L, 2);
  lua_call(L, 1, 1);
  return 1;
}

int tools_run(lua_State *L, const char *module, int argc, char **argv) {
  lua_pushcfunction(L, add_traceback);
  lua_pushcfunction(L, call_module);
  lua_pushstring(L, module);
  lua_newtable(L);
  for (int i = 1; i < argc; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i);
  }
  bool ran = lua_pcall(L, 2, 1, 1) == LUA_OK;
  if (!ran) fprintf(stderr, "skald: internal error: %s\n", lua_tostring(L, -1));
  int status = ran ? (int)lua_tointeger(L, -1) : INTERNAL_ERROR;
  lua_close(L);
  return status;
}

Limits check_limits(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  return (Limits){(size_t)integer_field(L, index, "body"),
                  (int)integer_field(L, index, "depth"),
                  integer_field(L, index, "cpu"),
                  (size_t)integer_field(L, index, "memory"),
                  (size_t)integer_field(L, index, "active_runs"),
                  (size_t)integer_field(L, index, "steps"),
                  integer_field(L, index, "child_depth"),
                  (size_t)integer_field(L, index, "active_bytes")};
}

void api_lists_free(ApiLists *lists) {
  buffer_free(&lists->breakers);
  buffer_free(&lists->grants);
}

// Of the service on top of the stack.
static void add_to_lists(lua_State *L, ApiLists *lists) {
  BreakerSettings breaker = {slice_field(L, -1, "name"),
                             (int)integer_field(L, -1, "breaker_failures"),
                             integer_field(L, -1, "breaker_wait")};
  buffer_add(&lists->breakers, &breaker, sizeof breaker);
  if (lua_getfield(L, -1, "grant") == LUA_TTABLE) {
    GrantSettings grant = {breaker.service, slice_field(L, -1, "target"),
                           slice_field(L, -1, "headers"), slice_field(L, -1, "body"),
                           slice_field(L, -1, "origin")};
    buffer_add(&lists->grants, &grant, sizeof grant);
  }
  lua_pop(L, 1);
}

ApiSettings check_api_settings(lua_State *L, int index, ApiLists *lists) {
  api_lists_free(lists);
  lua_getfield(L, index, "limits");
  Limits limits = check_limits(L, lua_gettop(L));
  lua_getfield(L, index, "services");
  for (lua_Integer i = 1; lua_rawgeti(L, -1, i) == LUA_TTABLE; i++) {
    add_to_lists(L, lists);
    lua_pop(L, 1);
  }
  lua_pop(L, 3);
  return (ApiSettings){.limits = limits,
                       .serves = boolean_field(L, index, "serves"),
                       .silent = boolean_field(L, index, "silent"),
                       .logs_lines = boolean_field(L, index, "logs_lines"),
                       .facts = slice_field(L, index, "facts"),
                       .profiles = slice_field(L, index, "profiles"),
                       .grants = buffer_slice(&lists->grants),
                       .callback_address = slice_field(L, index, "callback_url"),
                       .alert_service = slice_field(L, index, "alert_service"),
                       .alert_window_ms = integer_field(L, index, "alert_window"),
                       .measures = boolean_field(L, index, "measures"),
                       .slow_ms = integer_field(L, index, "slow"),
                       .alarm = {(double)integer_field(L, index, "failing_per_million") / 1e6,
                                 integer_field(L, index, "failing_window")},
                       .retention_ms = integer_field(L, index, "retention"),
                       .lease_ms = integer_field(L, index, "lease"),
                       .redacted = slice_field(L, index, "redact"),
                       .breakers = (const BreakerSettings *)lists->breakers.data,
                       .breaker_count = lists->breakers.size / sizeof(BreakerSettings)};
}

ApiRequest check_request(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  return (ApiRequest){
      slice_field(L, index, "method").data,  slice_field(L, index, "target").data,
      slice_field(L, index, "key").data,     slice_field(L, index, "body"),
      .head = slice_field(L, index, "head"), .node = integer_field(L, index, "node")};
}
