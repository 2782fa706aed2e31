// The Lua module skald.sim. See stdlib/types/sim.lua.
// Lua callbacks run protected, since an error must not unwind through the engine. The first one is
// raised when the step is over.
#include "cli/tools.h"
#include "sim/simulation.h"

#include <stdlib.h>

#define SIMULATION_CLASS "simulation"

// Its user value is the table that it was opened with.
typedef struct {
  Simulation simulation;
  lua_State *L; // of the method that is running, which has the userdata at index 1
  Buffer error;
  ApiLists lists;
} Box;

typedef struct {
  ApiRequest request;
  Box *box;
  int table; // a reference to the request's table, which gets the answer
} Asked;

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

static void set_integer(lua_State *L, const char *name, int64_t value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, name);
}

static void set_name(lua_State *L, const char *field, const char *const names[], int number) {
  if (number) set_slice(L, field, slice_of(names[number]));
}

static void push_call(lua_State *L, const HttpCall *call) {
  const CallOrigin *origin = &call->origin;
  lua_createtable(L, 0, 16);
  set_slice(L, "service", call->service);
  set_slice(L, "method", slice_of(call->method));
  set_slice(L, "target", call->target);
  set_slice(L, "head", buffer_slice(&call->headers));
  set_slice(L, "body", call->body);
  set_integer(L, "timeout", call->timeout_ms);
  set_name(L, "fault", FAULT_NAMES, call->fault.kind);
  if (!origin->phase) return;
  if (origin->own_key.data) set_slice(L, "own_key", origin->own_key);
  if (origin->target.data && origin->target.data != call->target.data)
    set_slice(L, "plain_target", origin->target);
  if (origin->target.data && origin->body.data != call->body.data)
    set_slice(L, "plain_body", origin->body.data ? origin->body : SLICE(""));
  Buffer step = {};
  faults_add_step(&step, origin);
  push_and_free(L, &step);
  lua_setfield(L, -2, "step");
  set_name(L, "phase", PHASE_NAMES, origin->phase);
  set_slice(L, "identity", uuid_slice(&origin->key));
  set_integer(L, "attempt", origin->attempt);
  set_integer(L, "number", origin->number);
  lua_pushboolean(L, origin->writes);
  lua_setfield(L, -2, "writes");
}

static void observe_call(Simulation *simulation, HttpCall *call) {
  Box *box = CONTAINER_OF(simulation, Box, simulation);
  push_call(box->L, call);
  if (call_back(box, "observe") && lua_isstring(box->L, -1))
    call->fault.kind = (FaultKind)number_of_name(FAULT_NAMES, check_slice(box->L, -1));
  lua_pop(box->L, 1);
}

static int64_t answer_call(Simulation *simulation, HttpCall *call) {
  Box *box = CONTAINER_OF(simulation, Box, simulation);
  lua_State *L = box->L;
  push_call(L, call);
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

static void push_event(lua_State *L, const Event *event, Slice run) {
  lua_createtable(L, 0, 4);
  set_name(L, "type", EVENT_NAMES, event->type);
  set_slice(L, "id", run);
  set_slice(L, "step", event->path);
  set_name(L, "phase", PHASE_NAMES, event->phase);
  set_name(L, "note", NOTE_NAMES, event->note);
  if (event->run.data) set_slice(L, "run", event->run);
  if (event->type == EVENT_RUN_COMPLETED) set_slice(L, "output", event->output);
  if (!event->failure.kind) return;
  set_name(L, "kind", FAILURE_KIND_NAMES, event->failure.kind);
  set_slice(L, "code", event->failure.code);
  set_slice(L, "message", event->failure.message);
}

static void push_events(lua_State *L, Simulation *simulation, const StoreRequest *writes) {
  lua_Integer count = 0;
  lua_newtable(L);
  for (const StoreRequest *write = writes; write; write = write->next) {
    if (write->kind != STORE_APPEND || simulation_has_key(simulation, &write->append)) continue;
    UuidText run = uuid_format(write->append.id);
    Slice events = write->append.events;
    for (Event event; event_decode(&events, &event); lua_rawseti(L, -2, ++count))
      push_event(L, &event, slice_of(run.text));
  }
}

static CommitFate decide_commit(Simulation *simulation, const StoreRequest *writes) {
  static const char *const FATES[] = {"succeeds", "fails", "unconfirmed", nullptr};
  Box *box = CONTAINER_OF(simulation, Box, simulation);
  push_events(box->L, simulation, writes);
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
  const Simulation *simulation = &check_box(L)->simulation;
  luaL_argcheck(L, simulation->is_up, 1, "it is down");
  return simulation->api;
}

static int raise_any(lua_State *L, Buffer *error) {
  if (!error->data) return 0;
  push_and_free(L, error);
  return lua_error(L);
}

static int sim_boot(lua_State *L) {
  Simulation *simulation = &check_box(L)->simulation;
  simulation_crash(simulation);
  simulation_boot(simulation, lua_toboolean(L, 2));
  return 0;
}

static int sim_reset(lua_State *L) {
  simulation_reset(&check_box(L)->simulation, (uint64_t)luaL_checkinteger(L, 2));
  return 0;
}

static int sim_jump(lua_State *L) {
  check_box(L)->simulation.time.skew += luaL_checkinteger(L, 2);
  return 0;
}

// So that a script's own chance is the same in each simulation with the same seed.
static void seed_script(Library *library, Version *version) {
  Buffer seed = {};
  buffer_add_integer(&seed, (int64_t)(library->clock->random(library->clock) >> 1));
  sandbox_call(version->sandbox, "seed", &(Slice){seed.data, seed.size}, 1, &seed, 1);
  buffer_free(&seed);
}

static int sim_deploy(lua_State *L) {
  Buffer error = {};
  Library *library = check_api(L)->library;
  Version *version = library->current;
  Slice bundle = check_slice(L, 2);
  while (version && !slice_equal(version->program.source, bundle)) version = version->by_saga.next;
  if (version) {
    seed_script(library, version);
    return 0;
  }
  version = library_load(library, bundle, &error);
  if (!version) return raise_any(L, &error);
  library_make_current(library, version);
  seed_script(library, version);
  version_release(version);
  return 0;
}

static int sim_residue(lua_State *L) {
  const Api *api = check_box(L)->simulation.api;
  Buffer found = {};
  for (Version *version = api ? api->library->current : nullptr; version && !found.data;
       version = version->by_saga.next)
    sandbox_call(version->sandbox, "residue", nullptr, 0, &found, 1);
  push_and_free(L, &found);
  return 1;
}

static void on_reply(ApiRequest *request, int status, Slice body) {
  Asked *asked = CONTAINER_OF(request, Asked, request);
  lua_State *L = asked->box->L;
  lua_rawgeti(L, LUA_REGISTRYINDEX, asked->table);
  set_slice(L, "reply", body);
  lua_pushinteger(L, status);
  lua_setfield(L, -2, "status");
  lua_pop(L, 1);
  luaL_unref(L, LUA_REGISTRYINDEX, asked->table);
  free(asked);
}

static int sim_request(lua_State *L) {
  Api *api = check_api(L);
  ApiRequest request = check_request(L, 2);
  request.reply = on_reply;
  request.is_local = true;
  lua_settop(L, 2);
  lua_pushvalue(L, 2);
  Asked *asked = NEW(Asked);
  *asked = (Asked){request, check_box(L), luaL_ref(L, LUA_REGISTRYINDEX)};
  api_handle(api, &asked->request);
  return 0;
}

static int sim_step(lua_State *L) {
  Box *box = check_box(L);
  int64_t limit = luaL_optinteger(L, 2, NEVER);
  bool fired = virtual_clock_step(&box->simulation.time, limit);
  if (!fired && limit != NEVER) box->simulation.time.now = limit;
  raise_any(L, &box->error);
  lua_pushboolean(L, fired);
  return 1;
}

static int sim_now(lua_State *L) {
  const VirtualClock *time = &check_box(L)->simulation.time;
  lua_pushinteger(L, time->now);
  lua_pushinteger(L, time->now + time->skew);
  return 2;
}

static int sim_free(lua_State *L) {
  Box *box = check_box(L);
  simulation_free(&box->simulation);
  buffer_free(&box->error);
  api_lists_free(&box->lists);
  return 0;
}

static int sim_open(lua_State *L) {
  lua_settop(L, 1);
  Box *box = push_object(L, SIMULATION_CLASS, sizeof *box);
  box->simulation =
      (Simulation){check_api_settings(L, 1, &box->lists), answer_call, observe_call, decide_commit};
  const char *where = slice_field(L, 1, "database").data;
  if (!simulation_init(&box->simulation, (uint64_t)integer_field(L, 1, "seed"), where ? where : "",
                       &box->error))
    return raise_any(L, &box->error);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

void bind_sim(lua_State *L) {
  static const luaL_Reg METHODS[] = {{"boot", sim_boot},
                                     {"residue", sim_residue},
                                     {"reset", sim_reset},
                                     {"jump", sim_jump},
                                     {"close", sim_free},
                                     {"deploy", sim_deploy},
                                     {"request", sim_request},
                                     {"step", sim_step},
                                     {"now", sim_now},
                                     {"__gc", sim_free},
                                     {}};
  static const luaL_Reg FUNCTIONS[] = {{"open", sim_open}, {}};
  define_class(L, SIMULATION_CLASS, METHODS);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.sim");
}
