// See stdlib.h.
#include "script/stdlib.h"

#include "base/embedded.h"

#include <lauxlib.h>
#include <stdatomic.h>
#include <stdlib.h>

// Every sandbox loads the same modules, so each is parsed once for the process.
static Buffer *_Atomic compiled[MAX_EMBEDDED_FILES];

static int add_piece(lua_State *L, const void *piece, size_t size, void *code) {
  buffer_add(code, piece, size);
  return 0;
}

static void keep_compiled(lua_State *L, Buffer *_Atomic *slot) {
  Buffer *code = NEW(Buffer), *none = NULL;
  lua_dump(L, add_piece, code, false);
  if (atomic_compare_exchange_strong(slot, &none, code)) return;
  buffer_free(code);
  free(code);
}

static int load_embedded(lua_State *L) {
  const EmbeddedFile *file = lua_touserdata(L, 2);
  Buffer *_Atomic *slot = &compiled[file - EMBEDDED_FILES];
  const Buffer *code = *slot;
  // Tracebacks tell our frames from the user's by the "=".
  const char *chunk_name = lua_pushfstring(L, "=[%s]", lua_tostring(L, 1));
  Slice chunk = code ? buffer_slice(code) : file->content;
  if (luaL_loadbuffer(L, chunk.data, chunk.size, chunk_name) != LUA_OK) return lua_error(L);
  if (!code) keep_compiled(L, slot);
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
