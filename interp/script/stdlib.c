// See stdlib.h.
#include "script/stdlib.h"

#include "base/embedded.h"

#include <lauxlib.h>

static int load_embedded(lua_State *L) {
  Slice code = ((const EmbeddedFile *)lua_touserdata(L, 2))->content;
  if (luaL_loadbufferx(L, code.data, code.size, lua_tostring(L, 1), "b") != LUA_OK)
    return lua_error(L);
  lua_call(L, 0, 1);
  return 1;
}

// As an entry of package.searchers.
static int find_embedded(lua_State *L) {
  const char *stem = luaL_gsub(L, luaL_checkstring(L, 1), ".", "/");
  const EmbeddedFile *file = embedded_find("stdlib/", slice_of(lua_pushfstring(L, "%s.lua", stem)));
  if (!file) file = embedded_find("stdlib/", slice_of(lua_pushfstring(L, "%s/init.lua", stem)));
  if (!file) return 0;
  lua_pushcfunction(L, load_embedded);
  lua_pushlightuserdata(L, (void *)file);
  return 2;
}

void stdlib_install(lua_State *L) {
  lua_getglobal(L, "package");
  lua_getfield(L, -1, "searchers");
  for (lua_Integer i = luaL_len(L, -1); i > 0; i--) {
    lua_rawgeti(L, -1, i);
    lua_rawseti(L, -2, i + 1);
  }
  lua_pushcfunction(L, find_embedded);
  lua_rawseti(L, -2, 1);
  lua_pop(L, 2);
}
