// The Lua module skald.text: the C core's own rules for text and time, so that Lua need not repeat
// them.
#include "base/text.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/uuid.h"
#include "bindings.h"

#include <uniwidth.h>

static int text_printable(lua_State *L) {
  Buffer line = {};
  text_add_printable(&line, check_slice(L, 1));
  push_and_free(L, &line);
  return 1;
}

static int text_printable_json(lua_State *L) {
  Buffer json = {};
  json_add_printable(&json, check_slice(L, 1));
  push_and_free(L, &json);
  return 1;
}

static int text_mend(lua_State *L) {
  Buffer mended = {};
  text_add_mended(&mended, check_slice(L, 1));
  push_and_free(L, &mended);
  return 1;
}

static int text_width(lua_State *L) {
  Slice text = check_slice(L, 1);
  lua_pushinteger(L, u8_width((const uint8_t *)text.data, text.size, "UTF-8"));
  return 1;
}

static int text_digest(lua_State *L) {
  lua_pushstring(L, digest_of(check_slice(L, 1)).text);
  return 1;
}

// For a parser that would stop at a NUL, and take what came before it.
static const char *check_whole_text(lua_State *L) {
  Slice text = check_slice(L, 1);
  return strlen(text.data) == text.size ? text.data : "";
}

static int text_duration(lua_State *L) {
  int64_t milliseconds;
  if (!duration_parse(check_whole_text(L), &milliseconds)) return 0;
  lua_pushinteger(L, milliseconds);
  return 1;
}

static int text_time(lua_State *L) {
  int64_t unix_ms;
  if (!time_parse(check_whole_text(L), &unix_ms)) return 0;
  lua_pushinteger(L, unix_ms);
  return 1;
}

static int text_now(lua_State *L) {
  lua_pushinteger(L, wall_clock_ms());
  return 1;
}

static int text_log(lua_State *L) {
  log_line(luaL_checkstring(L, 1), "%s", luaL_checkstring(L, 2));
  return 0;
}

static int text_log_as_json(lua_State *L) {
  log_use_json(lua_toboolean(L, 1));
  return 0;
}

void bind_text(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"printable", text_printable},
                                       {"printable_json", text_printable_json},
                                       {"log_as_json", text_log_as_json},
                                       {"mend", text_mend},
                                       {"width", text_width},
                                       {"digest", text_digest},
                                       {"time", text_time},
                                       {"duration", text_duration},
                                       {"log", text_log},
                                       {"now", text_now},
                                       {}};
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.text");
}
