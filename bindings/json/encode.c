// Lua values to JSON text. Keys are sorted, so equal values give equal bytes in every process.
#include "json/codec.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEPT_BUFFER_BYTES = 64 << 10 };

// Where a value is in the whole, for error messages.
typedef struct Place {
  const struct Place *parent;
  Slice key; // absent in an array
  lua_Integer index;
  int depth;
} Place;

FloatText json_format_float(double value) {
  FloatText result;
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(result.text, sizeof result.text, "%.*g", digits, value);
    if (strtod(result.text, nullptr) == value) break;
  }
  return result;
}

static void add_place(luaL_Buffer *text, const Place *place) {
  if (!place->parent) return;
  add_place(text, place->parent);
  if (place->key.data)
    lua_pushfstring(text->L, ".%s", place->key.data);
  else
    lua_pushfstring(text->L, "[%I]", place->index);
  luaL_addvalue(text);
}

static int refuse(lua_State *L, const Place *place, const char *what) {
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  luaL_addstring(&text, "cannot write as JSON: ");
  luaL_addstring(&text, what);
  if (place && place->parent) {
    luaL_addstring(&text, " at ");
    add_place(&text, place);
  }
  luaL_pushresult(&text);
  return lua_error(L);
}

static void write_number(lua_State *L, Buffer *out, const Place *place) {
  if (lua_isinteger(L, -1)) {
    buffer_add_integer(out, lua_tointeger(L, -1));
    return;
  }
  if (!isfinite(lua_tonumber(L, -1))) refuse(L, place, "an infinity or NaN");
  FloatText number = json_format_float(lua_tonumber(L, -1));
  buffer_add_text(out, number.text);
  if (!strpbrk(number.text, ".e")) buffer_add_text(out, ".0");
}

static void write_string(lua_State *L, Buffer *out, Slice text, const Place *place) {
  if (!json_add_string(out, text)) refuse(L, place, "a string that is not UTF-8");
}

static void write_value(lua_State *L, Codec *codec, const Place *place);

static void write_array(lua_State *L, Codec *codec, const Place *place, lua_Integer count) {
  buffer_add_char(&codec->out, '[');
  for (lua_Integer i = 1; i <= count; i++) {
    json_separate(&codec->out);
    lua_rawgeti(L, -1, i);
    write_value(L, codec, &(Place){place, ABSENT, i, place->depth + 1});
  }
  buffer_add_char(&codec->out, ']');
}

static int compare_keys(const void *left, const void *right) {
  return strcmp(((const Slice *)left)->data, ((const Slice *)right)->data);
}

static void write_object(lua_State *L, Codec *codec, const Place *place, size_t keys_from) {
  size_t count = (codec->keys.size - keys_from) / sizeof(Slice);
  if (count > 1) qsort(codec->keys.data + keys_from, count, sizeof(Slice), compare_keys);
  buffer_add_char(&codec->out, '{');
  for (size_t i = 0; i < count; i++) {
    Slice key = ((const Slice *)(codec->keys.data + keys_from))[i];
    if (strlen(key.data) != key.size) refuse(L, place, "a key with a NUL in it");
    json_separate(&codec->out);
    write_string(L, &codec->out, key, place);
    buffer_add_char(&codec->out, ':');
    push_slice(L, key);
    lua_rawget(L, -2);
    write_value(L, codec, &(Place){place, key, 0, place->depth + 1});
  }
  buffer_add_char(&codec->out, '}');
  buffer_truncate(&codec->keys, keys_from);
}

// Whether the table is marked as an array. One that fills itself in on demand is made whole.
static bool consult_metatable(lua_State *L) {
  if (!lua_getmetatable(L, -1)) return false;
  luaL_getmetatable(L, ARRAY_CLASS);
  bool is_array = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  if (!is_array && luaL_callmeta(L, -1, "__materialize")) lua_pop(L, 1);
  return is_array;
}

static void write_table(lua_State *L, Codec *codec, const Place *place) {
  if (place->depth >= codec->max_depth)
    refuse(L, nullptr, lua_pushfstring(L, "a cycle, or %s of %d", TOO_DEEP, codec->max_depth));
  int most = (int)(codec->max_bytes / BYTES_PER_CONTAINER); // or it could not be read back
  if (++codec->containers > (size_t)most)
    refuse(L, nullptr, lua_pushfstring(L, "%s of %d", TOO_MANY, most));
  luaL_checkstack(L, 8, nullptr);
  bool is_array = consult_metatable(L);
  size_t keys_from = codec->keys.size;
  lua_Integer items = 0, last = 0;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TSTRING) {
      Slice key = check_slice(L, -2);
      buffer_add(&codec->keys, &key, sizeof key);
      continue;
    }
    lua_Integer index = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (index < 1) refuse(L, place, "a key that is neither a string nor a position in a list");
    if (index > last) last = index;
    items++;
  }
  if (last != items) refuse(L, place, "a list with a gap (saga.null can fill one)");
  if (!is_array && items == 0)
    write_object(L, codec, place, keys_from);
  else if (codec->keys.size == keys_from)
    write_array(L, codec, place, items);
  else
    refuse(L, place, "a table that is both a list and a record");
}

// Pops the value.
static void write_value(lua_State *L, Codec *codec, const Place *place) {
  Buffer *out = &codec->out;
  int type = lua_type(L, -1);
  if (type == LUA_TSTRING)
    write_string(L, out, check_slice(L, -1), place);
  else if (type == LUA_TNUMBER)
    write_number(L, out, place);
  else if (type == LUA_TTABLE)
    write_table(L, codec, place);
  else if (type == LUA_TBOOLEAN)
    buffer_add_text(out, lua_toboolean(L, -1) ? "true" : "false");
  else if (type == LUA_TNIL || type == LUA_TLIGHTUSERDATA)
    buffer_add_text(out, "null");
  else if (luaL_testudata(L, -1, EXACT_NUMBER_CLASS))
    buffer_add(out, lua_touserdata(L, -1), lua_rawlen(L, -1));
  else
    refuse(L, place, lua_pushfstring(L, "a %s", luaL_typename(L, -1)));
  if (out->size > codec->max_bytes)
    refuse(
        L, nullptr,
        lua_pushfstring(L, "more than the size limit of %I bytes", (lua_Integer)codec->max_bytes));
  lua_pop(L, 1);
}

int json_encode(lua_State *L) {
  Codec *codec = lua_touserdata(L, lua_upvalueindex(1));
  lua_settop(L, 1);
  if (luaL_getmetafield(L, 1, "__unread")) { // see stdlib/saga/lazy.lua
    lua_pushboolean(L, false);
    lua_rawget(L, 1);
    return 1;
  }
  buffer_truncate(&codec->out, 0);
  buffer_truncate(&codec->keys, 0);
  codec->containers = 0;
  write_value(L, codec, &(Place){});
  push_slice(L, buffer_slice(&codec->out));
  if (codec->out.capacity > KEPT_BUFFER_BYTES) buffer_free(&codec->out);
  return 1;
}
