// libFuzzer's way into spec/fuzz/targets.lua. $FUZZ_TARGET names one, and an error of its is a
// finding.
#include "cli/tools.h"

#include <stdlib.h>

// NOLINTNEXTLINE(misc-use-internal-linkage): libFuzzer calls it
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// So that a new line of Lua counts as coverage too.
[[gnu::section("__libfuzzer_extra_counters")]] static uint8_t lines_run[1 << 16];

static void on_line(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "S", frame);
  lines_run[(frame->srclen * 1009 + (size_t)frame->currentline) % sizeof lines_run]++;
}

static void check(lua_State *L, int status) {
  if (status == LUA_OK) return;
  fprintf(stderr, "%s\n", luaL_tolstring(L, -1, nullptr));
  abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  if (!L) {
    L = tools_open();
    check(L, luaL_dostring(L, "return require('spec.fuzz.targets')[os.getenv 'FUZZ_TARGET'].try"));
    lua_sethook(L, on_line, LUA_MASKLINE, 0);
  }
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  check(L, lua_pcall(L, 1, 0, 0));
  return 0;
}
