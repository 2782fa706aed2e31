// What the bindings share. See bindings.h.
#include "bindings.h"

void provide_module(lua_State *L, const char *name) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_rotate(L, -2, 1);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
}

void define_class(lua_State *L, const char *name, const luaL_Reg *methods) {
  luaL_newmetatable(L, name);
  luaL_setfuncs(L, methods, 0);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
}

void *push_object(lua_State *L, const char *class_name, size_t size) {
  void *object = memset(lua_newuserdatauv(L, size, 1), 0, size);
  luaL_setmetatable(L, class_name);
  return object;
}

Slice optional_slice(lua_State *L, int index) {
  Slice slice;
  slice.data = luaL_optlstring(L, index, nullptr, &slice.size);
  return slice;
}

Slice check_slice(lua_State *L, int index) {
  Slice slice;
  slice.data = luaL_checklstring(L, index, &slice.size);
  return slice;
}

void push_slice(lua_State *L, Slice slice) {
  if (slice.data)
    lua_pushlstring(L, slice.data, slice.size);
  else
    lua_pushnil(L);
}

static int push_argument_slice(lua_State *L) {
  push_slice(L, buffer_slice(lua_touserdata(L, 1)));
  return 1;
}

void push_and_free(lua_State *L, Buffer *buffer) {
  lua_pushcfunction(L, push_argument_slice);
  lua_pushlightuserdata(L, buffer);
  int status = lua_pcall(L, 1, 1, 0);
  buffer_free(buffer);
  if (status != LUA_OK) lua_error(L);
}

Slice slice_field(lua_State *L, int index, const char *name) {
  Slice slice = lua_getfield(L, index, name) == LUA_TSTRING ? check_slice(L, -1) : ABSENT;
  lua_pop(L, 1);
  return slice;
}

int64_t integer_field(lua_State *L, int index, const char *name) {
  lua_getfield(L, index, name);
  int64_t value = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return value;
}

bool boolean_field(lua_State *L, int index, const char *name) {
  lua_getfield(L, index, name);
  bool value = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return value;
}
