// The Lua module skald.sim, through which specs drive a simulation.
#pragma once

#include <lua.h>

void bind_sim(lua_State *L);
