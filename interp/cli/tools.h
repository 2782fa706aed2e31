// The unrestricted Lua state that the command line runs in, and the modules that give it hosts and
// sandboxes. Users' scripts never run in it; only what they type into the REPL does.
#pragma once

#include "api/api.h"
#include "bindings.h"

// Prepares the process too: signals, descriptor limit and libcurl.
lua_State *tools_open();

// Calls `module` with the command line's arguments, closes the state, and returns an exit status.
int tools_run(lua_State *L, const char *module, int argc, char **argv);

void bind_host(lua_State *L);    // skald.host
void bind_sim(lua_State *L);     // skald.sim
void bind_sandbox(lua_State *L); // skald.sandbox

typedef struct {
  Buffer breakers, grants; // arrays of their settings
} ApiLists;

void api_lists_free(ApiLists *lists);

// From tables as stdlib/types/ describes them.
Limits check_limits(lua_State *L, int index);
ApiSettings check_api_settings(lua_State *L, int index, ApiLists *lists); // which it points into
ApiRequest check_request(lua_State *L, int index);
