// The part of skald.attempt through which `ctx` reads the run. See stdlib/types/attempt.lua.
#include "script/attempt.h"

#include "bindings.h"
#include "engine/sight.h"
#include "script/library.h"

static Slice result_of(const Instance *instance) {
  return instance->result.data ? instance->result : instance_track(instance, PHASE_ACTION)->result;
}

// A loop would copy and decode a large payload in every round, so it gets `true` instead, and looks
// in its cache first.
static void push_payload(lua_State *L, const Attempt *attempt, Slice payload) {
  enum { LARGE_BYTES = 2048 };
  const Node *node = attempt->place.node;
  if (payload.size >= LARGE_BYTES && (node->looped || node->kind == NODE_MACHINE) && !node->steers)
    lua_pushboolean(L, true);
  else
    push_slice(L, payload);
}

static const Instance *check_instance(lua_State *L, const Attempt *attempt) {
  return state_find(attempt->state, check_slice(L, 1));
}

static int attempt_fact(lua_State *L) {
  enum {
    INPUT,
    ID,
    KEY,
    STARTED_AT,
    OPERATOR,
    ATTEMPT,
    PARENT,
    EVENT,
    NOW,
    NEWS,
    ADDRESS,
    PROFILES,
    PATH,
    STATE
  };
  static const char *const NAMES[] = {"input",   "id",       "key",   "started_at", "operator",
                                      "attempt", "parent",   "event", "now",        "signal",
                                      "address", "profiles", "path",  "state",      nullptr};
  const Attempt *attempt = check_running(L)->attempt;
  const RunState *state = attempt->state;
  const Library *library = CONTAINER_OF(attempt->program, Version, program)->library;
  const Pending *pending = attempt->phase ? attempt->ledger.track->pending : nullptr;
  switch (luaL_checkoption(L, 1, nullptr, NAMES)) {
  case INPUT: push_payload(L, attempt, state->input); break;
  case ID: lua_pushstring(L, uuid_format(state->id).text); break;
  case KEY: push_slice(L, state->key); break;
  case STARTED_AT: lua_pushstring(L, time_format(state->created_at).text); break;
  case OPERATOR:
    push_slice(L, attempt->phase ? attempt->ledger.track->operator_data : state->operator_data);
    break;
  case ATTEMPT: lua_pushinteger(L, attempt->phase ? attempt->ledger.track->attempts : 1); break;
  case PARENT: lua_pushstring(L, state->parent ? state->parent->run.text : nullptr); break;
  case EVENT: push_slice(L, attempt->event); break;
  case NOW: lua_pushinteger(L, library->clock->wall(library->clock)); break;
  case NEWS: push_slice(L, pending ? pending->news : ABSENT); break;
  case ADDRESS: push_slice(L, attempt->callback_address); break;
  case PATH: push_slice(L, attempt->place.path); break;
  case PROFILES: push_slice(L, buffer_slice(&library->profiles)); break;
  default: lua_pushinteger(L, attempt->state_number);
  }
  return 1;
}

static int attempt_payload(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  const Instance *instance = lua_rawlen(L, 1) ? check_instance(L, attempt) : nullptr;
  push_slice(L, instance ? result_of(instance) : attempt->state->input);
  return 1;
}

static int push_failure(lua_State *L, const Failure *failure, Slice path) {
  if (!failure) return 0;
  lua_pushstring(L, FAILURE_KIND_NAMES[failure->kind]);
  push_slice(L, path);
  push_slice(L, failure->code);
  push_slice(L, failure->message);
  return 4;
}

// An action that is still open when a sibling fails must not notice: its retry after a crash could
// not be the same.
static int attempt_failure(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  if (attempt->viewpoint != PHASE_COMPENSATE && !attempt->place.node->steers) return 0;
  Slice path;
  const Failure *failure = state_stopped_by(attempt->state, attempt->place.path, &path);
  if (!failure && attempt->state->failure.kind) failure = &attempt->state->failure; // it is steered
  return push_failure(L, failure, path);
}

static int attempt_caught(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  const Instance *scope = check_instance(L, attempt);
  return scope ? push_failure(L, scope->caught, scope->caught_at) : 0;
}

static int attempt_signal(lua_State *L) {
  const Track *wait = instance_track(check_instance(L, check_running(L)->attempt), PHASE_ACTION);
  push_slice(L, wait->stage == STAGE_DONE && !wait->skipped ? wait->awaited : ABSENT);
  return 1;
}

static int attempt_find(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  const Plan *plan = &attempt->program->plan;
  lua_Integer index = luaL_checkinteger(L, 1);
  luaL_argcheck(L, index >= 0 && (size_t)index < plan->node_count, 1, "no such node");
  const Instance *found =
      sight_find(attempt->state, attempt->place, attempt->viewpoint, &plan->nodes[index]);
  push_slice(L, found ? found->path : ABSENT);
  return 1;
}

static int attempt_look(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  const Instance *instance = check_instance(L, attempt);
  if (!instance || instance->passed) return 0;
  if (instance->caught && !path_is_within(attempt->place.path, instance->path)) return 0;
  lua_pushinteger(L, (lua_Integer)instance->children_reached);
  if (attempt->state->steering) // a visit that is run again has another result at the same path
    push_slice(L, result_of(instance));
  else
    push_payload(L, attempt, result_of(instance));
  push_slice(L, instance->picked);
  return 3;
}

static int attempt_latest(lua_State *L) {
  const Instance *machine = check_instance(L, check_running(L)->attempt);
  const Visit *last = machine && machine->visits ? machine->visits->last : nullptr;
  const Visit *visit = visit_latest(last, check_slice(L, 2));
  push_slice(L, visit ? visit->instance->path : ABSENT);
  return 1;
}

static int attempt_visit(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  bool is_next = attempt->question == QUESTION_OWN;
  const Visit *visit = sight_visit(attempt->state, attempt->place, lua_toboolean(L, 1), is_next);
  if (!visit) return 0;
  lua_pushinteger(L, visit->number);
  push_slice(L, visit->input);
  push_slice(L, visit->instance->picked);
  return 3;
}

static int attempt_visits(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  const Instance *machine = state_find(attempt->state, attempt->place.path);
  lua_pushinteger(L, machine ? (lua_Integer)machine->children_reached : 0);
  return 1;
}

// Steering

static const Steering *check_steering(lua_State *L, const Attempt **attempt) {
  static const Steering UNBEGUN;
  *attempt = check_running(L)->attempt;
  return (*attempt)->state->steering ? (*attempt)->state->steering : &UNBEGUN;
}

static int push_end_of_visit(lua_State *L, const RunState *state, const Visit *visit) {
  const Track *track = instance_track(visit->instance->children, visit->phase);
  bool is_passed = visit->instance->children && visit->instance->children->passed;
  bool is_done = track->stage == STAGE_DONE || track->detached || is_passed;
  lua_pushinteger(L, visit->number);
  push_slice(L, visit->instance->picked);
  lua_pushstring(L, PHASE_NAMES[visit->phase]);
  lua_pushstring(L, EFFECT_NAMES[is_done ? EFFECT_APPLIED : track_effect(track)]);
  if (is_done) return 4;
  return 4 +
         push_failure(L, track->stage == STAGE_FAILED ? &track->failure : &state->failure, ABSENT);
}

static int attempt_news(lua_State *L) {
  static const char *const NAMES[] = {"start", "visit", "rollback", "retry", "skip"};
  const Attempt *attempt;
  const Steering *steering = check_steering(L, &attempt);
  const News *news = steering->news;
  const Visit *visit = news ? news->visit : nullptr;
  lua_pushstring(L, NAMES[news ? news->kind : NEWS_START]);
  lua_pushinteger(L, attempt->state_number);
  lua_pushinteger(L, steering->turns);
  lua_pushinteger(L, steering->machine ? (lua_Integer)steering->machine->children_reached : 0);
  lua_pushinteger(L, steering->out - (visit != nullptr));
  if (!visit) {
    push_slice(L, news ? news->data : ABSENT);
    return 6;
  }
  const Track *track = instance_track(visit->instance->children, visit->phase);
  push_slice(L, track->stage == STAGE_DONE && !track->detached ? track->result : ABSENT);
  return 6 + push_end_of_visit(L, attempt->state, visit);
}

static int attempt_savings(lua_State *L) {
  const Attempt *attempt;
  lua_Integer count = 0;
  lua_newtable(L);
  for (const Saving *saving = check_steering(L, &attempt)->savings; saving; saving = saving->next) {
    push_slice(L, saving->changes);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int attempt_look_at_visit(lua_State *L) {
  const Instance *instance = check_instance(L, check_running(L)->attempt);
  if (!instance || !instance->visit) return 0;
  push_slice(L, instance->picked);
  lua_pushboolean(L, instance->visit->is_out);
  return 2;
}

static int attempt_is_rolling_back(lua_State *L) {
  lua_pushboolean(L, check_running(L)->attempt->state->failure.kind != FAILURE_NONE);
  return 1;
}

void add_readers(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"fact", attempt_fact},
                                       {"payload", attempt_payload},
                                       {"failure", attempt_failure},
                                       {"caught", attempt_caught},
                                       {"signal", attempt_signal},
                                       {"find", attempt_find},
                                       {"look", attempt_look},
                                       {"latest", attempt_latest},
                                       {"visit", attempt_visit},
                                       {"visits", attempt_visits},
                                       {"news", attempt_news},
                                       {"savings", attempt_savings},
                                       {"look_at_visit", attempt_look_at_visit},
                                       {"is_rolling_back", attempt_is_rolling_back},
                                       {}};
  luaL_setfuncs(L, FUNCTIONS, 0);
}
