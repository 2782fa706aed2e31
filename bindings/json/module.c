// The Lua module skald.json. See codec.h.
#include "json/codec.h"

static int free_codec(lua_State *L) {
  Codec *codec = lua_touserdata(L, 1);
  json_tokener_free(codec->tokener);
  trees_free(&codec->kept);
  json_object_put(codec->large);
  buffer_free(&codec->out);
  buffer_free(&codec->keys);
  return 0;
}

// A table that fills itself in on demand (stdlib/saga/lazy.lua) must be whole first.
static void fill_in(lua_State *L) {
  if (luaL_callmeta(L, 1, "__fill")) lua_pop(L, 1);
}

static int mark_array(lua_State *L) {
  if (lua_isnoneornil(L, 1)) {
    lua_newtable(L);
  } else {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    fill_in(L);
  }
  luaL_setmetatable(L, ARRAY_CLASS);
  return 1;
}

static int null_text(lua_State *L) {
  lua_pushliteral(L, "null");
  return 1;
}

static int exact_number_text(lua_State *L) {
  lua_pushlstring(L, luaL_checkudata(L, 1, EXACT_NUMBER_CLASS), lua_rawlen(L, 1));
  return 1;
}

static int exact_numbers_equal(lua_State *L) {
  Slice left = {luaL_testudata(L, 1, EXACT_NUMBER_CLASS), lua_rawlen(L, 1)};
  Slice right = {luaL_testudata(L, 2, EXACT_NUMBER_CLASS), lua_rawlen(L, 2)};
  lua_pushboolean(L, left.data && right.data && slice_equal(left, right));
  return 1;
}

static const char *json_type_of(lua_State *L) {
  if (luaL_testudata(L, 1, EXACT_NUMBER_CLASS)) return "exact";
  if (lua_islightuserdata(L, 1)) return "null";
  if (lua_isinteger(L, 1)) return "integer";
  if (!lua_istable(L, 1)) return luaL_typename(L, 1);
  fill_in(L);
  if (lua_rawlen(L, 1) > 0) return "array";
  luaL_getmetatable(L, ARRAY_CLASS);
  return lua_getmetatable(L, 1) && lua_rawequal(L, -1, -2) ? "array" : "object";
}

static int json_type_name(lua_State *L) {
  luaL_checkany(L, 1);
  lua_pushstring(L, json_type_of(L));
  return 1;
}

void bind_json(lua_State *L, int max_depth, size_t max_bytes) {
  static const luaL_Reg CODEC[] = {{"__gc", free_codec}, {}};
  static const luaL_Reg EXACT[] = {
      {"__tostring", exact_number_text}, {"__eq", exact_numbers_equal}, {}};
  static const luaL_Reg FUNCTIONS[] = {{"decode", json_decode},  {"peek", json_peek},
                                       {"encode", json_encode},  {"array", mark_array},
                                       {"type", json_type_name}, {}};
  define_class(L, "JSON codec", CODEC);
  define_class(L, EXACT_NUMBER_CLASS, EXACT);
  luaL_newmetatable(L, ARRAY_CLASS);
  lua_pop(L, 1);

  lua_newtable(L);
  Codec *codec = push_object(L, "JSON codec", sizeof *codec);
  *codec = (Codec){max_depth, max_bytes, must(json_tokener_new_ex(max_depth + 1))};
  json_tokener_set_flags(codec->tokener, JSON_TOKENER_STRICT);
  luaL_setfuncs(L, FUNCTIONS, 1);
  lua_pushlightuserdata(L, nullptr);
  lua_newtable(L);
  lua_pushcfunction(L, null_text);
  lua_setfield(L, -2, "__tostring");
  lua_setmetatable(L, -2);
  lua_setfield(L, -2, "null");
  provide_module(L, "skald.json");
}
