// See stdlib.h.
#include "script/stdlib.h"

#include "base/bytes.h"

#include <lauxlib.h>
#include <stdatomic.h>
#include <stdlib.h>

// Every sandbox loads the same modules, so each is parsed once for the process.
static Buffer *_Atomic compiled[MAX_EMBEDDED_MODULES];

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
  const EmbeddedModule *module = lua_touserdata(L, lua_upvalueindex(1));
  Buffer *_Atomic *slot = &compiled[module - EMBEDDED_MODULES];
  const Buffer *code = *slot;
  // Tracebacks tell our frames from the user's by the "=".
  const char *chunk_name = lua_pushfstring(L, "=[%s]", module->name);
  Slice chunk = code ? buffer_slice(code) : (Slice){(const char *)module->source, module->size};
  if (luaL_loadbuffer(L, chunk.data, chunk.size, chunk_name) != LUA_OK) return lua_error(L);
  if (!code) keep_compiled(L, slot);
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
