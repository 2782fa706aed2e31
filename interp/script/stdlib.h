// The Lua modules under stdlib/, which are built into the binary.
#pragma once

#include <lua.h>

// Lets `require` find them, before anything on disk.
void stdlib_install(lua_State *L);
