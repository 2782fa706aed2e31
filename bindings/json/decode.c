// JSON text to Lua values. See codec.h.
#include "json/codec.h"

#include <math.h>

// The digits of a decimal without its exponent and its leading and trailing zeros. False if there
// are more than a double can have.
static bool significant_digits(const char *number, FloatText *digits) {
  size_t count = 0, zeros = 0;
  for (; *number && *number != 'e' && *number != 'E'; number++) {
    if (*number == '0') zeros += count > 0;
    if (*number < '1' || *number > '9') continue;
    if (count + zeros >= 17) return false;
    for (; zeros > 0; zeros--) digits->text[count++] = '0';
    digits->text[count++] = *number;
  }
  digits->text[count] = '\0';
  return true;
}

// Whether `value` would be written back as the number that `text` is.
static bool float_is_exact(double value, const char *text) {
  FloatText given, written;
  if (!isfinite(value) || !significant_digits(text, &given)) return false;
  if (isnormal(value) && strlen(given.text) <= 15) return true;
  return significant_digits(json_format_float(value).text, &written) &&
         strcmp(given.text, written.text) == 0;
}

static void push_decimal(lua_State *L, json_object *number) {
  const char *text = json_object_get_userdata(number);
  size_t size = strlen(text), integer_size = strspn(text, "-0123456789");
  if (strcmp(text + integer_size, LONG_INTEGER_MARK) == 0 && is_long_integer(text)) {
    size = integer_size;
  } else if (float_is_exact(json_object_get_double(number), text)) {
    lua_pushnumber(L, json_object_get_double(number));
    return;
  }
  memcpy(push_object(L, EXACT_NUMBER_CLASS, size), text, size);
}

static void push_value(lua_State *L, json_object *value);

static void push_array(lua_State *L, json_object *array) {
  int count = (int)json_object_array_length(array);
  luaL_checkstack(L, 4, nullptr);
  lua_createtable(L, count, 0);
  luaL_setmetatable(L, ARRAY_CLASS);
  for (int i = 0; i < count; i++) {
    push_value(L, json_object_array_get_idx(array, (size_t)i));
    lua_rawseti(L, -2, i + 1);
  }
}

// The second argument of `decode`, if it is a table, gets the keys of each object in their order.
enum { ORDERS = 2 };

static void note_order(lua_State *L, json_object *object) {
  lua_Integer count = 0;
  lua_pushvalue(L, -1);
  lua_newtable(L);
  json_object_iter member;
  json_object_object_foreachC(object, member) {
    lua_pushstring(L, member.key);
    lua_rawseti(L, -2, ++count);
  }
  lua_rawset(L, ORDERS);
}

static void push_members(lua_State *L, json_object *object) {
  luaL_checkstack(L, 4, nullptr);
  lua_createtable(L, 0, json_object_object_length(object));
  json_object_iter member;
  json_object_object_foreachC(object, member) {
    push_slice(L, slice_of(member.key));
    push_value(L, member.val);
    lua_rawset(L, -3);
  }
  if (lua_istable(L, ORDERS)) note_order(L, object);
}

static void push_value(lua_State *L, json_object *value) {
  switch (json_object_get_type(value)) {
  case json_type_null: lua_pushlightuserdata(L, nullptr); break;
  case json_type_boolean: lua_pushboolean(L, json_object_get_boolean(value)); break;
  case json_type_int: lua_pushinteger(L, json_object_get_int64(value)); break;
  case json_type_double: push_decimal(L, value); break;
  case json_type_array: push_array(L, value); break;
  case json_type_object: push_members(L, value); break;
  case json_type_string:
    lua_pushlstring(L, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    break;
  }
}

static int refuse(lua_State *L, const Codec *codec, Slice text, ScanResult result) {
  int line = 1, column = 1;
  for (size_t i = 0; i < result.offset && i < text.size; i++) {
    column += (text.data[i] & 0xc0) != 0x80;
    if (text.data[i] == '\n') line++, column = 1;
  }
  lua_pushnil(L);
  if (result.problem == TOO_DEEP)
    lua_pushfstring(L, "%s of %d", TOO_DEEP, codec->max_depth);
  else if (result.problem == TOO_MANY)
    lua_pushfstring(L, "%s of %d", TOO_MANY, (int)(codec->max_bytes / BYTES_PER_CONTAINER));
  else
    lua_pushfstring(L, "%s at line %d, column %d", result.problem, line, column);
  return 2;
}

static ScanResult parse(Codec *codec, Slice text, json_object **tree) {
  ScanResult result =
      json_scan(text, codec->max_depth, codec->max_bytes / BYTES_PER_CONTAINER, &codec->mended);
  if (!result.problem) {
    if (codec->mended.size) text = buffer_slice(&codec->mended);
    json_tokener_reset(codec->tokener);
    // With its NUL, so that a bare number is seen to end.
    *tree = json_tokener_parse_ex(codec->tokener, text.data, (int)text.size + 1);
    enum json_tokener_error error = json_tokener_get_error(codec->tokener);
    if (error != json_tokener_success)
      result =
          (ScanResult){json_tokener_error_desc(error), json_tokener_get_parse_end(codec->tokener)};
  }
  buffer_free(&codec->mended);
  return result;
}

static void drop_large_tree(Codec *codec) {
  json_object_put(codec->large);
  codec->large = nullptr;
}

// The tree is the codec's.
static ScanResult obtain_tree(Codec *codec, Slice text, json_object **tree) {
  bool is_short = text.size <= LONGEST_KEPT_TEXT;
  if (is_short && trees_find(&codec->kept, text, tree)) return (ScanResult){};
  drop_large_tree(codec);
  ScanResult result = parse(codec, text, tree);
  if (result.problem) return result;
  if (is_short)
    trees_keep(&codec->kept, text, *tree);
  else
    codec->large = *tree;
  return result;
}

int json_decode(lua_State *L) {
  Codec *codec = lua_touserdata(L, lua_upvalueindex(1));
  Slice text = check_slice(L, 1);
  lua_settop(L, ORDERS);
  if (strncmp(text.data, "\xef\xbb\xbf", 3) == 0) text = (Slice){text.data + 3, text.size - 3};
  json_object *tree = nullptr;
  ScanResult result = obtain_tree(codec, text, &tree);
  if (result.problem) return refuse(L, codec, text, result);
  push_value(L, tree);
  drop_large_tree(codec);
  return 1;
}

int json_peek(lua_State *L) {
  Codec *codec = lua_touserdata(L, lua_upvalueindex(1));
  Slice text = check_slice(L, 1);
  if (text.size > LONGEST_KEPT_TEXT || lua_type(L, 2) != LUA_TSTRING) return 0;
  Slice key = check_slice(L, 2);
  json_object *tree = nullptr, *member;
  if (strlen(key.data) != key.size || obtain_tree(codec, text, &tree).problem) return 0;
  lua_pushboolean(L, true);
  if (!json_object_object_get_ex(tree, key.data, &member)) return 1;
  if (json_object_is_type(member, json_type_object) || json_object_is_type(member, json_type_array))
    return 0;
  push_value(L, member);
  return lua_type(L, -1) == LUA_TUSERDATA ? 0 : 2; // an exact number has an identity too
}
