// See state.h.
#include "engine/state.h"

#include <utlist.h>

const char *const STATUS_NAMES[] = {"",      "running",   "waiting",     "compensating",
                                    "stuck", "completed", "compensated", NULL};

void state_init(RunState *state, Uuid id) {
  *state = (RunState){.id = id};
  arena_init(&state->arena);
}

void state_free(RunState *state) {
  HASH_CLEAR(hh, state->instances);
  arena_free(&state->arena);
}

Instance *state_find(const RunState *state, Slice path) {
  Instance *instance;
  HASH_FIND(hh, state->instances, path.data, path.size, instance);
  return instance;
}

const Track *instance_track(const Instance *instance, Phase phase) {
  static const Track BLANK;
  return instance ? &instance->tracks[phase - PHASE_ACTION] : &BLANK;
}

const CallHistory *track_find_call(const Track *track, Uuid id) {
  const CallHistory *call = track->calls;
  while (call && !uuid_equal(call->id, id)) call = call->next;
  return call;
}

static Instance *reach(RunState *state, Slice path) {
  Instance *instance = state_find(state, path);
  if (instance) return instance;
  if (path.size) {
    const char *dot = memrchr(path.data, '.', path.size);
    reach(state, (Slice){path.data, dot ? (size_t)(dot - path.data) : 0})->children_reached++;
  }
  instance = arena_allocate(&state->arena, sizeof *instance);
  instance->path = arena_copy(&state->arena, path);
  HASH_ADD_KEYPTR(hh, state->instances, instance->path.data, path.size, instance);
  return instance;
}

static void move(RunState *state, Track *track, Stage stage) {
  state->tracks_at[track->stage]--;
  state->tracks_at[stage]++;
  track->stage = stage;
}

static Failure copy_failure(RunState *state, const Failure *failure) {
  Arena *arena = &state->arena;
  return (Failure){failure->kind, arena_copy(arena, failure->code),
                   arena_copy(arena, failure->message), arena_copy(arena, failure->detail)};
}

static void note_call(RunState *state, Track *track, const CallNote *note) {
  CallHistory *call = (CallHistory *)track_find_call(track, note->id);
  if (!call) {
    call = arena_allocate(&state->arena, sizeof *call);
    call->id = note->id;
    LL_PREPEND(track->calls, call);
  }
  call->was_applied |= note->effect == EFFECT_APPLIED;
  call->was_unknown |= note->effect == EFFECT_UNKNOWN;
  call->key_number += note->new_key;
}

static void apply_failure(RunState *state, Track *track, const Event *event) {
  track->failures[event->failure.kind]++;
  track->failure = copy_failure(state, &event->failure);
  track->touched |= event->effect != EFFECT_NONE;
  track->wake_at = event->wake_at;
  const CallNote *notes = (const CallNote *)event->calls.data;
  for (size_t i = 0; i < event->calls.size / sizeof *notes; i++) note_call(state, track, &notes[i]);
  move(state, track, event->wake_at ? STAGE_BACKOFF : STAGE_FAILED);
}

static void apply_to_step(RunState *state, const Event *event) {
  Phase phase = event->phase ? event->phase : PHASE_ACTION;
  Track *track = &reach(state, event->path)->tracks[phase - PHASE_ACTION];
  bool was_open = track->stage == STAGE_OPEN;
  switch (event->type) {
  case EVENT_ATTEMPT_STARTED:
    track->attempts = (int)event->attempt;
    move(state, track, STAGE_OPEN);
    break;
  case EVENT_ATTEMPT_SUCCEEDED:
  case EVENT_SLEEP_ENDED:
    track->result = arena_copy(&state->arena, event->result);
    move(state, track, STAGE_DONE);
    break;
  case EVENT_ATTEMPT_FAILED: apply_failure(state, track, event); break;
  case EVENT_ATTEMPT_INTERRUPTED:
    track->touched = track->interrupted = true;
    move(state, track, STAGE_IDLE);
    break;
  case EVENT_SLEEP_STARTED:
    track->wake_at = event->wake_at;
    move(state, track, STAGE_SLEEPING);
    break;
  case EVENT_STEP_PARKED: move(state, track, STAGE_PARKED); break;
  default: break;
  }
  if (phase == PHASE_ACTION) state->open_actions += (track->stage == STAGE_OPEN) - was_open;
}

// The way forward is closed, so its backoffs and sleeps are over.
static void apply_rollback(RunState *state, const Event *event) {
  state->failure = copy_failure(state, &event->failure);
  state->failed_path = arena_copy(&state->arena, event->path);
  for (Instance *instance = state->instances; instance; instance = instance->hh.next) {
    Track *action = &instance->tracks[0];
    if (action->stage == STAGE_BACKOFF) move(state, action, STAGE_FAILED);
    if (action->stage == STAGE_SLEEPING) move(state, action, STAGE_IDLE);
  }
}

void state_apply(RunState *state, const Event *event) {
  Arena *arena = &state->arena;
  state->seq++;
  switch (event->type) {
  case EVENT_RUN_STARTED:
    state->saga = arena_copy(arena, event->saga);
    state->version = arena_copy(arena, event->version);
    state->key = arena_copy(arena, event->key);
    state->input = arena_copy(arena, event->input);
    state->created_at = event->at;
    break;
  case EVENT_ROLLBACK_STARTED: apply_rollback(state, event); break;
  case EVENT_RUN_COMPLETED:
  case EVENT_RUN_COMPENSATED:
    state->output = arena_copy(arena, event->output);
    state->ended_at = event->at;
    break;
  case EVENT_LOGGED: break;
  default:
    if (event->path.size) apply_to_step(state, event);
  }
}

bool state_replay(RunState *state, Slice journal) {
  Event event;
  while (event_decode(&journal, &event)) state_apply(state, &event);
  return journal.size == 0 && state->created_at != 0;
}

static bool is_working(const RunState *state) {
  return state->tracks_at[STAGE_OPEN] || state->tracks_at[STAGE_BACKOFF];
}

Status state_status(const RunState *state) {
  if (state->ended_at) return state->failure.kind ? STATUS_COMPENSATED : STATUS_COMPLETED;
  if (state->tracks_at[STAGE_PARKED]) return STATUS_STUCK;
  if (state->failure.kind) return STATUS_COMPENSATING;
  return state->tracks_at[STAGE_SLEEPING] && !is_working(state) ? STATUS_WAITING : STATUS_RUNNING;
}

bool state_is_settled(const RunState *state) {
  return state->ended_at || (state->tracks_at[STAGE_PARKED] && !is_working(state));
}
