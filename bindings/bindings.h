// The C modules that Lua can require. stdlib/types/ describes each from the Lua side.
//
// Any call into Lua may leave by longjmp, so a binding keeps what it allocates in a userdata.
#pragma once

#include "base/bytes.h"

#include <lauxlib.h>
#include <lua.h>

#define ARRAY_CLASS "array" // the metatable that marks a table as a JSON array

// Each registers its module in package.loaded.
void bind_json(lua_State *L, int max_depth, size_t max_bytes); // skald.json
void bind_sql(lua_State *L);                                   // skald.sql
void bind_text(lua_State *L);                                  // skald.text
void bind_crypto(lua_State *L);                                // skald.crypto
void bind_system(lua_State *L);                                // skald.system
void bind_editor(lua_State *L);                                // skald.editor
void bind_fetch(lua_State *L);                                 // skald.fetch

// Pops a table and makes it the module `name`.
void provide_module(lua_State *L, const char *name);

// Creates the metatable of a userdata type. `methods` may include metamethods.
void define_class(lua_State *L, const char *name, const luaL_Reg *methods);

// Pushes a zeroed userdata of such a type.
void *push_object(lua_State *L, const char *class_name, size_t size);

// Absent for nil. The bytes live as long as the Lua string does.
Slice optional_slice(lua_State *L, int index);
Slice check_slice(lua_State *L, int index);

// nil for absent.
void push_slice(lua_State *L, Slice slice);

// Pushes `buffer` and frees it.
void push_and_free(lua_State *L, Buffer *buffer);

// Fields of the table at `index`. Absent, 0 or false when missing.
Slice slice_field(lua_State *L, int index, const char *name);
int64_t integer_field(lua_State *L, int index, const char *name);
bool boolean_field(lua_State *L, int index, const char *name);
