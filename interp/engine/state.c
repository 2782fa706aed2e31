// Reading a run's state. See state.h.
#include "engine/state.h"

const char *const STATUS_NAMES[] = {"",      "running",   "waiting",     "compensating",
                                    "stuck", "completed", "compensated", nullptr};

void state_init(RunState *state, Uuid id) {
  *state = (RunState){.id = id};
  arena_init(&state->arena);
}

void state_free(RunState *state) {
  HASH_CLEAR(hh, state->instances);
  HASH_CLEAR(hh, state->signals_by_key);
  HASH_CLEAR(hh, state->labels);
  arena_free(&state->arena);
}

Instance *state_find(const RunState *state, Slice path) {
  Instance *instance;
  HASH_FIND(hh, state->instances, path.data, path.size, instance);
  return instance;
}

Instance *state_nearest(const RunState *state, Slice path) {
  Instance *instance = state_find(state, path);
  return instance || !path.size ? instance : state_nearest(state, path_parent(path));
}

const RunLabel *state_find_label(const RunState *state, Slice name) {
  RunLabel *label;
  HASH_FIND(hh, state->labels, name.data, name.size, label);
  return label;
}

const Failure *state_stopped_by(const RunState *state, Slice path, Slice *failed_path) {
  const Instance *scope = state->has_caught ? state_nearest(state, path) : nullptr;
  while (scope && !scope->caught) scope = scope->parent;
  if (failed_path) *failed_path = scope ? scope->caught_at : state->failed_path;
  if (scope) return scope->caught;
  if (state->steering && state->failure.kind && !state_nearest(state, path)->stopped)
    return nullptr;
  return state->failure.kind ? &state->failure : nullptr;
}

const Visit *visit_latest(const Visit *visit, Slice name) {
  for (size_t i = 0; visit && i < visit->latest_count; i++)
    if (slice_equal(visit->latest[i]->instance->picked, name)) return visit->latest[i];
  return nullptr;
}

const Track *instance_track(const Instance *instance, Phase phase) {
  static const Track BLANK;
  return instance && instance->tracks[phase] ? instance->tracks[phase] : &BLANK;
}

bool instance_is_untried(const Instance *instance) {
  const Track *action = instance_track(instance, PHASE_ACTION);
  return action->stage == STAGE_PAUSED && action->attempts == 0;
}

const CallHistory *track_find_call(const Track *track, Uuid id) {
  const CallHistory *call = track->calls;
  while (call && !uuid_equal(call->id, id)) call = call->next;
  return call;
}

const Callback *track_find_callback(const Track *track, Slice call) {
  const Callback *callback = track->callbacks;
  while (callback && call.data && !slice_equal(callback->call, call) &&
         !slice_equal(callback->call, ANY_CALL))
    callback = callback->next;
  return callback;
}

bool track_is_untold(const Track *track) {
  return track->interrupted || (track->pending && track->pending->answers);
}

Effect track_effect(const Track *track) {
  Effect effect = track_is_untold(track) ? EFFECT_UNKNOWN : EFFECT_NONE;
  for (const CallHistory *call = track->calls; call && effect != EFFECT_UNKNOWN; call = call->next)
    if (call->was_unknown || call->was_applied)
      effect = call->was_unknown ? EFFECT_UNKNOWN : EFFECT_APPLIED;
  return effect;
}

bool state_replay(RunState *state, Slice journal) {
  Event event;
  while (event_decode(&journal, &event)) state_apply(state, &event);
  return journal.size == 0 && state->created_at != 0;
}

void state_resume_asking(RunState *state, int64_t wake_at) {
  FOR_EACH_LIVE(track, state) {
    if (track->stage != STAGE_PENDING) continue;
    track->pending->has_lost_ask = wake_at == 0;
    if (track->pending->answered_at < wake_at) track->pending->answered_at = wake_at - 1;
  }
}

bool state_has_attempts(const RunState *state) {
  return state->tracks_at[STAGE_OPEN] || state->tracks_at[STAGE_BACKOFF];
}

static bool is_working(const RunState *state) {
  return state_has_attempts(state) || state->tracks_at[STAGE_DELEGATED] > state->stuck_children;
}

int64_t state_lock_level(const RunState *state) {
  int64_t level = 0;
  for (Slice above = state->lineage.locks, value; slice_next_entry(&above, &value);)
    level += slice_equal(value, state->lock);
  return level;
}

bool state_awaits_parent(const RunState *state) {
  return state->parent && state->parent->unconfirmed;
}

static bool is_waiting(const RunState *state) {
  const int *at = state->tracks_at;
  return at[STAGE_SLEEPING] || at[STAGE_PENDING] || at[STAGE_DEFERRED] || at[STAGE_HELD] ||
         (state->lock_stage == LOCK_QUEUED && !state->letters);
}

Status state_status(const RunState *state) {
  if (state->ended_at) return state->failure.kind ? STATUS_COMPENSATED : STATUS_COMPLETED;
  if (state->letters || state->stuck_children) return STATUS_STUCK;
  if (state->failure.kind || (state->steering && state->steering->undoing))
    return STATUS_COMPENSATING;
  const int *at = state->tracks_at;
  bool waits = is_waiting(state) || at[STAGE_PAUSED] || at[STAGE_LISTENING] ||
               at[STAGE_DELEGATED] || state_awaits_parent(state);
  return waits && !state_has_attempts(state) ? STATUS_WAITING : STATUS_RUNNING;
}

bool state_takes_time(const RunState *state) {
  const int *at = state->tracks_at;
  if (state->ended_at || state->stepping) return false;
  if (state_has_attempts(state) || at[STAGE_DEFERRED] || at[STAGE_HELD] || state->letters)
    return true;
  return !(at[STAGE_SLEEPING] || at[STAGE_LISTENING] || at[STAGE_PENDING] || at[STAGE_DELEGATED] ||
           state_awaits_parent(state));
}

bool state_only_listens(const RunState *state) {
  return state->tracks_at[STAGE_LISTENING] && !is_working(state) && !is_waiting(state);
}

bool state_is_settled(const RunState *state) {
  bool needs_a_person = state->letters || state->stuck_children || state->tracks_at[STAGE_PAUSED];
  return state->ended_at || (needs_a_person && !is_working(state) && !is_waiting(state));
}

bool state_is_finished(const RunState *state) {
  return state->ended_at && !state->detached_unfinished && !state->open_attempts && !state->notes;
}

bool state_is_quiet(const RunState *state) {
  return state_is_settled(state) && state->detached_unfinished == state->detached_letters;
}
