// See sim_module.h, and spec/support/world.lua for its use.
// Lua callbacks run protected, since an error must not unwind through the engine. The first one is
// raised when the step is over.
#include "sim/sim_module.h"

#include "cli/tools.h"
#include "sim/simulation.h"

#include <stdlib.h>

#define SIMULATION_CLASS "simulation"

// Its user value is the table that it was opened with.
typedef struct {
  Simulation simulation;
  lua_State *L; // of the method that is running, which has the userdata at index 1
  Buffer error;
  Buffer breakers;
} Box;

typedef struct {
  ApiRequest request;
  Box *box;
  int table; // a reference to the request's table, which gets the answer
} Pending;

static void set_slice(lua_State *L, const char *name, Slice value) {
  push_slice(L, value);
  lua_setfield(L, -2, name);
}

// Calls options[name] with the value on top of the stack, and leaves one result there instead.
static bool call_back(Box *box, const char *name) {
  lua_State *L = box->L;
  lua_getiuservalue(L, 1, 1);
  lua_getfield(L, -1, name);
  lua_replace(L, -2);
  lua_rotate(L, -2, 1);
  if (lua_pcall(L, 1, 1, 0) == LUA_OK) return true;
  if (!box->error.data)
    buffer_add_text(&box->error, lua_isstring(L, -1) ? lua_tostring(L, -1) : name);
  return false;
}

static int64_t answer_call(Simulation *simulation, HttpCall *call) {
  Box *box = CONTAINER_OF(simulation, Box, simulation);
  lua_State *L = box->L;
  lua_newtable(L);
  set_slice(L, "service", call->service);
  set_slice(L, "method", slice_of(call->method));
  set_slice(L, "target", call->target);
  set_slice(L, "head", buffer_slice(&call->headers));
  set_slice(L, "body", call->body);
  lua_pushinteger(L, call->timeout_ms);
  lua_setfield(L, -2, "timeout");
  int64_t delay = 0;
  if (call_back(box, "answer") && lua_istable(L, -1)) {
    call->sends = (int)integer_field(L, -1, "sends");
    call->status = (int)integer_field(L, -1, "status");
    call->retry_after_ms = integer_field(L, -1, "retry_after");
    buffer_add_slice(&call->reply_body, slice_field(L, -1, "body"));
    delay = integer_field(L, -1, "delay");
  }
  if (!call->status) buffer_add_text(&call->error, "no reply");
  lua_pop(L, 1);
  return delay;
}

static CommitFate decide_commit(Simulation *simulation) {
  static const char *const FATES[] = {"succeeds", "fails", "unconfirmed", NULL};
  Box *box = CONTAINER_OF(simulation, Box, simulation);
  lua_pushnil(box->L);
  bool answered = call_back(box, "commit");
  int fate = answered ? number_of_name(FATES, slice_of(lua_tostring(box->L, -1))) : 0;
  lua_pop(box->L, 1);
  return (CommitFate)fate;
}

static Box *check_box(lua_State *L) {
  Box *box = luaL_checkudata(L, 1, SIMULATION_CLASS);
  box->L = L;
  return box;
}

static Api *check_api(lua_State *L) {
  Api *api = check_box(L)->simulation.api;
  luaL_argcheck(L, api, 1, "it is down");
  return api;
}

static int raise_any(lua_State *L, Buffer *error) {
  if (!error->data) return 0;
  push_and_free(L, error);
  return lua_error(L);
}

static int sim_boot(lua_State *L) {
  Simulation *simulation = &check_box(L)->simulation;
  simulation_crash(simulation);
  simulation_boot(simulation);
  return 0;
}

static int sim_deploy(lua_State *L) {
  Buffer error = {0};
  Library *library = check_api(L)->library;
  Version *version = library_load(library, check_slice(L, 2), &error);
  if (version) library_make_current(library, version);
  if (version) version_release(version);
  return raise_any(L, &error);
}

static void on_reply(ApiRequest *request, int status, Slice body) {
  Pending *pending = CONTAINER_OF(request, Pending, request);
  lua_State *L = pending->box->L;
  lua_rawgeti(L, LUA_REGISTRYINDEX, pending->table);
  set_slice(L, "reply", body);
  lua_pushinteger(L, status);
  lua_setfield(L, -2, "status");
  lua_pop(L, 1);
  luaL_unref(L, LUA_REGISTRYINDEX, pending->table);
  free(pending);
}

static int sim_request(lua_State *L) {
  Api *api = check_api(L);
  ApiRequest request = check_request(L, 2);
  request.reply = on_reply;
  request.may_deploy = true;
  lua_settop(L, 2);
  lua_pushvalue(L, 2);
  Pending *pending = NEW(Pending);
  *pending = (Pending){request, check_box(L), luaL_ref(L, LUA_REGISTRYINDEX)};
  api_handle(api, &pending->request);
  return 0;
}

static int sim_step(lua_State *L) {
  Box *box = check_box(L);
  int64_t limit = luaL_checkinteger(L, 2);
  bool fired = virtual_clock_step(&box->simulation.time, limit);
  if (!fired) box->simulation.time.now = limit;
  raise_any(L, &box->error);
  lua_pushboolean(L, fired);
  return 1;
}

static int sim_now(lua_State *L) {
  lua_pushinteger(L, check_box(L)->simulation.time.now);
  return 1;
}

static int sim_free(lua_State *L) {
  Box *box = check_box(L);
  simulation_free(&box->simulation);
  buffer_free(&box->error);
  buffer_free(&box->breakers);
  return 0;
}

static int sim_open(lua_State *L) {
  lua_settop(L, 1);
  Box *box = push_object(L, SIMULATION_CLASS, sizeof *box);
  box->simulation =
      (Simulation){check_api_settings(L, 1, &box->breakers), answer_call, decide_commit};
  simulation_init(&box->simulation, (uint64_t)integer_field(L, 1, "seed"));
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

void bind_sim(lua_State *L) {
  static const luaL_Reg METHODS[] = {{"boot", sim_boot},
                                     {"deploy", sim_deploy},
                                     {"request", sim_request},
                                     {"step", sim_step},
                                     {"now", sim_now},
                                     {"__gc", sim_free},
                                     {0}};
  static const luaL_Reg FUNCTIONS[] = {{"open", sim_open}, {0}};
  define_class(L, SIMULATION_CLASS, METHODS);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.sim");
}
