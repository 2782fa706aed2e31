// state_apply: what each event does to a run's state. See state.h.
#include "engine/state.h"

#include <utlist.h>

static Slice parent_path(Slice path) {
  const char *dot = memrchr(path.data, '.', path.size);
  return (Slice){path.data, dot ? (size_t)(dot - path.data) : 0};
}

static Instance *reach(RunState *state, Slice path) {
  Instance *instance = state_find(state, path);
  if (instance) return instance;
  if (path.size) reach(state, parent_path(path))->children_reached++;
  instance = arena_allocate(&state->arena, sizeof *instance);
  instance->path = arena_copy(&state->arena, path);
  HASH_ADD_KEYPTR(hh, state->instances, instance->path.data, path.size, instance);
  return instance;
}

static Track *obtain_track(RunState *state, Instance *instance, Phase phase) {
  if (instance->tracks[phase]) return instance->tracks[phase];
  Track *track = instance->tracks[phase] = arena_allocate(&state->arena, sizeof *track);
  // Fixed from the first attempt on, so that a retry sends the same bytes.
  track->operator_data = state->operator_data;
  track->detached = instance->tracks[PHASE_ACTION] && instance->tracks[PHASE_ACTION]->detached;
  return track;
}

// Adds a track to the state's counts, or with -1 takes it out.
static void count(RunState *state, const Track *track, Phase phase, int sign) {
  bool open = track->stage == STAGE_OPEN;
  state->open_attempts += sign * open;
  if (track->is_letter || track->stage == STAGE_HELD) state->lists_seq = state->seq;
  if (track->detached) {
    state->detached_unfinished += sign * (phase == PHASE_ACTION && track->stage != STAGE_DONE);
    state->detached_letters += sign * (track->stage == STAGE_PARKED);
    return;
  }
  state->open_forward += sign * (open && (phase == PHASE_ACTION || phase == PHASE_PROBE));
  state->letters += sign * track->is_letter;
  state->tracks_at[track->stage] += sign;
}

static Failure copy_failure(RunState *state, const Failure *failure) {
  Arena *arena = &state->arena;
  return (Failure){failure->kind, arena_copy(arena, failure->code),
                   arena_copy(arena, failure->message)};
}

static void note_call(RunState *state, Track *track, const CallNote *note) {
  CallHistory *call = (CallHistory *)track_find_call(track, note->id);
  if (!call) {
    call = arena_allocate(&state->arena, sizeof *call);
    *call = (CallHistory){note->id, .key_number = track->key_number};
    LL_PREPEND(track->calls, call);
  }
  if (note->effect == EFFECT_APPLIED) call->was_applied = true;
  if (note->effect != EFFECT_APPLIED) call->was_unknown = note->effect == EFFECT_UNKNOWN;
  call->key_number += note->new_key;
}

// For an event after which the phase is not done.
static void pause_track(RunState *state, Track *track, const Event *event, Stage stage) {
  FOR_EACH (const CallNote, note, event->calls) note_call(state, track, note);
  if (event->failure.kind) track->failure = copy_failure(state, &event->failure);
  track->awaited = arena_copy(&state->arena, stage == STAGE_HELD ? event->service : event->address);
  if (event->call.data) track->last_call = arena_copy(&state->arena, event->call);
  if (stage != STAGE_HELD || !track->held_since)
    track->held_since = stage == STAGE_HELD ? event->at : 0;
  track->wake_at = event->wake_at;
  track->stage = stage;
}

static void finish_track(RunState *state, Track *track, Slice result) {
  track->result = arena_copy(&state->arena, result);
  track->stage = STAGE_DONE;
  track->is_letter = false;
  track->callbacks = NULL;
}

static void park_track(RunState *state, Track *track, const Event *event) {
  pause_track(state, track, event, STAGE_PARKED);
  if (event->owed.data) state->owed = arena_copy(&state->arena, event->owed);
  if (!track->is_letter) track->parked_at = event->at;
  track->is_letter = true;
  track->degraded |= event->degraded != 0; // the steps behind it cannot be called back
  track->times_parked++;
  track->probed = false;
}

// A fresh budget, and a new key for each call that has only ever been refused.
static void retry_track(RunState *state, Track *track) {
  memset(track->failures, 0, sizeof track->failures);
  track->stage = STAGE_IDLE;
  track->is_letter = false;
  track->times_parked = 0;
  if (track->interrupted) return;
  track->key_number++;
  for (CallHistory *call = track->calls; call; call = call->next)
    call->key_number += !call->was_applied && !call->was_unknown;
}

static void keep_callback(RunState *state, Track *track, const Event *event) {
  Callback *callback = arena_allocate(&state->arena, sizeof *callback);
  *callback =
      (Callback){arena_copy(&state->arena, event->call), arena_copy(&state->arena, event->result),
                 copy_failure(state, &event->failure)};
  if (event->failure.kind) track->refused_call = callback->call;
  LL_PREPEND(track->callbacks, callback);
}

static void change_track(RunState *state, Track *track, const Event *event) {
  switch (event->type) {
  case EVENT_ATTEMPT_STARTED:
    track->attempts = (int)event->attempt;
    track->stage = STAGE_OPEN;
    track->probed = false;
    if (!track->released) track->injected = FAILURE_NONE;
    track->released = false;
    state->confirming |= event->phase == PHASE_CONFIRM;
    break;
  case EVENT_OUTPUT_COMPUTED: track->is_output = true; // fall through
  case EVENT_ATTEMPT_SUCCEEDED:
  case EVENT_SIGNAL_CONSUMED:
  case EVENT_SLEEP_ENDED: finish_track(state, track, event->result); break;
  case EVENT_ATTEMPT_FAILED:
    track->failures[event->failure.kind]++;
    track->callbacks = NULL;
    pause_track(state, track, event, event->wake_at ? STAGE_BACKOFF : STAGE_FAILED);
    break;
  case EVENT_ATTEMPT_HELD:
    if (!event->failure.kind && !event->calls.size) track->attempts--; // nobody saw it
    pause_track(state, track, event, STAGE_HELD);
    break;
  case EVENT_ATTEMPT_INTERRUPTED:
    track->interrupted = true;
    track->last_call = ABSENT;
    track->stage = STAGE_IDLE;
    break;
  case EVENT_ATTEMPT_DEFERRED: pause_track(state, track, event, STAGE_DEFERRED); break;
  case EVENT_WAIT_STARTED: pause_track(state, track, event, STAGE_LISTENING); break;
  case EVENT_SLEEP_STARTED: pause_track(state, track, event, STAGE_SLEEPING); break;
  case EVENT_CALLBACK_RECEIVED: keep_callback(state, track, event); break;
  case EVENT_STEP_PAUSED: track->stage = STAGE_PAUSED; break;
  case EVENT_STEP_RELEASED:
    track->stage = STAGE_IDLE;
    track->released = true;
    track->injected = event->failure.kind;
    break;
  case EVENT_STEP_DETACHED: track->detached = true; break;
  case EVENT_STEP_PARKED: park_track(state, track, event); break;
  case EVENT_STEP_RETRIED:
    retry_track(state, track);
    if (event->data.data) track->operator_data = state->operator_data;
    break;
  case EVENT_STEP_SKIPPED:
    finish_track(state, track, event->data);
    track->skipped = true;
    break;
  default: break;
  }
}

// Once a run is rolling back, no action of it waits for anything.
static void close_way_forward(Track *action) {
  if (action->detached || action->stage == STAGE_OPEN || action->stage == STAGE_DONE) return;
  bool failed =
      action->stage == STAGE_BACKOFF || action->stage == STAGE_FAILED || action->is_letter;
  action->stage = failed ? STAGE_FAILED : STAGE_IDLE;
  action->is_letter = false;
}

// A probe that finds a result completes its action, and a completed action needs no probe.
static void reconcile_probe(RunState *state, Track *action, Track *probe) {
  count(state, action, PHASE_ACTION, -1);
  count(state, probe, PHASE_PROBE, -1);
  bool answered = probe->stage == STAGE_DONE || probe->stage == STAGE_FAILED;
  if (probe->stage == STAGE_DONE && probe->result.data && action->stage != STAGE_DONE)
    finish_track(state, action, probe->result);
  action->probed |= answered;
  if (answered || (action->stage == STAGE_DONE && probe->stage != STAGE_OPEN))
    probe->stage = STAGE_IDLE;
  count(state, action, PHASE_ACTION, +1);
  count(state, probe, PHASE_PROBE, +1);
}

static void apply_to_step(RunState *state, const Event *event) {
  Phase phase = event->phase ? event->phase : PHASE_ACTION;
  Instance *instance = reach(state, event->path);
  Track *track = obtain_track(state, instance, phase);
  count(state, track, phase, -1);
  change_track(state, track, event);
  if (phase == PHASE_ACTION && state->failure.kind) close_way_forward(track);
  count(state, track, phase, +1);
  Track *action = instance->tracks[PHASE_ACTION], *probe = instance->tracks[PHASE_PROBE];
  if (action && probe) reconcile_probe(state, action, probe);
}

static void apply_rollback(RunState *state, const Event *event) {
  state->failure = copy_failure(state, &event->failure);
  state->failed_path = arena_copy(&state->arena, event->path);
  FOR_EACH_TRACK (state) {
    Track *track = instance->tracks[phase];
    count(state, track, phase, -1);
    close_way_forward(track); // so far there are only actions and probes
    count(state, track, phase, +1);
  }
}

// Takes an instance out of the tree, with the groups that were reached only through it.
static void forget(RunState *state, Instance *instance) {
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it misreads uthash
  HASH_DEL(state->instances, instance);
  Instance *parent = instance->path.size ? state_find(state, parent_path(instance->path)) : NULL;
  if (parent && --parent->children_reached == 0) forget(state, parent);
}

// The new version may have another step where the run has only paused. The walk finds it again.
static void apply_migration(RunState *state, const Event *event) {
  state->version = arena_copy(&state->arena, event->version);
  for (Instance *instance = state->instances, *next; instance; instance = next) {
    next = instance->hh.next;
    if (!instance_is_untried(instance)) continue;
    count(state, instance->tracks[PHASE_ACTION], PHASE_ACTION, -1);
    forget(state, instance);
  }
}

static void keep_signal(RunState *state, const Event *event) {
  Arena *arena = &state->arena;
  Signal *signal = arena_allocate(arena, sizeof *signal);
  *signal = (Signal){arena_copy(arena, event->signal), arena_copy(arena, event->input),
                     .key = arena_copy(arena, event->key)};
  DL_APPEND(state->kept_signals, signal);
  if (signal->key.data)
    HASH_ADD_KEYPTR(hh, state->signals_by_key, signal->key.data, signal->key.size, signal);
}

static void consume_signal(RunState *state, const Event *event) {
  Signal *signal = state->kept_signals;
  while (signal && !slice_equal(signal->name, event->signal)) signal = signal->next;
  if (!signal) return;
  DL_DELETE(state->kept_signals, signal);
  apply_to_step(state, event);
}

static void apply_start(RunState *state, const Event *event) {
  Arena *arena = &state->arena;
  state->saga = arena_copy(arena, event->saga);
  state->version = arena_copy(arena, event->version);
  state->key = arena_copy(arena, event->key);
  state->input = arena_copy(arena, event->input);
  state->secret = arena_copy(arena, event->secret);
  state->notify = arena_copy(arena, event->service);
  state->deadline_at = event->wake_at;
  state->stepping = event->stepping != 0;
  state->created_at = event->at;
}

void state_apply(RunState *state, const Event *event) {
  state->seq++;
  if (event->data.data) state->operator_data = arena_copy(&state->arena, event->data);
  switch (event->type) {
  case EVENT_RUN_STARTED: apply_start(state, event); break;
  case EVENT_ROLLBACK_STARTED: apply_rollback(state, event); break;
  case EVENT_RUN_COMPLETED:
  case EVENT_RUN_COMPENSATED:
    state->output = arena_copy(&state->arena, event->output);
    state->ended_at = event->at;
    break;
  case EVENT_RUN_MIGRATED: apply_migration(state, event); break;
  case EVENT_SIGNAL_RECEIVED: keep_signal(state, event); break;
  case EVENT_SIGNAL_CONSUMED: consume_signal(state, event); break;
  case EVENT_STEPPING_ENDED: state->stepping = false; break;
  case EVENT_LOGGED:
  case EVENT_CALLBACK_IGNORED: break;
  default:
    if (event->path.size) apply_to_step(state, event);
  }
}
