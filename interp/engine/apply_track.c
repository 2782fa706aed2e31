// What events do to the tracks of steps, and to the state's counts of them. See fold.h.
#include "engine/fold.h"

#include <utlist.h>

static Track *obtain_track(RunState *state, Instance *instance, Phase phase) {
  if (instance->tracks[phase]) return instance->tracks[phase];
  Track *track = instance->tracks[phase] = arena_allocate(&state->arena, sizeof *track);
  track->instance = instance;
  track->phase = phase;
  // Fixed from the first attempt on, so that a retry sends the same bytes.
  track->operator_data = state->operator_data;
  track->detached = instance->tracks[PHASE_ACTION] && instance->tracks[PHASE_ACTION]->detached;
  return track;
}

// A track that is taken off the list keeps its `next`, for whoever is going through it.
static void set_live(RunState *state, Track *track, bool is_live) {
  if (is_live && !track->is_live) DL_APPEND(state->live, track);
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it misreads utlist
  if (!is_live && track->is_live) DL_DELETE(state->live, track);
  track->is_live = is_live;
}

static void relist(RunState *state, Track *track) {
  if (track->listed_seq) DL_DELETE2(state->relisted, track, relisted_before, relisted_after);
  DL_PREPEND2(state->relisted, track, relisted_before, relisted_after);
  track->listed_seq = state->seq;
}

// Adds a track to the state's counts, or with -1 takes it out.
static void count(RunState *state, Track *track, int sign) {
  bool open = track->stage == STAGE_OPEN;
  state->open_attempts += sign * open;
  if (track->is_letter) relist(state, track);
  if (track->stage == STAGE_HELD) state->holds_seq = state->seq;
  if (track->detached) {
    state->detached_unfinished +=
        sign * (track->phase == PHASE_ACTION && track->stage != STAGE_DONE);
    state->detached_letters += sign * (track->stage == STAGE_PARKED);
    return;
  }
  if (open && (track->phase == PHASE_ACTION || track->phase == PHASE_PROBE))
    for (Instance *above = track->instance; above; above = above->parent)
      above->open_forward += sign;
  state->letters += sign * track->is_letter;
  state->tracks_at[track->stage] += sign;
}

static void begin_change(RunState *state, Track *track) {
  count(state, track, -1);
}

static void end_change(RunState *state, Track *track) {
  count(state, track, +1);
  bool at_rest = track->stage == STAGE_IDLE || track->stage == STAGE_FAILED;
  bool goes_on = track->is_letter || (track->detached && track->phase == PHASE_ACTION);
  set_live(state, track, track->stage != STAGE_DONE && (!at_rest || goes_on));
}

void drop_track(RunState *state, Track *track) {
  count(state, track, -1);
  set_live(state, track, false);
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

static Pending *obtain_pending(RunState *state, Track *track) {
  if (!track->pending) track->pending = arena_allocate(&state->arena, sizeof *track->pending);
  state->has_pended = true;
  return track->pending;
}

static void pend_track(RunState *state, Track *track, const Event *event) {
  Pending *pending = obtain_pending(state, track);
  pause_track(state, track, event, STAGE_PENDING);
  pending->answered_at = event->at;
  if (event->is_quiet) return;
  bool is_alike =
      pending->every_ms == event->every_ms && slice_equal(pending->signal, event->signal);
  pending->repeats = is_alike ? pending->repeats + 1 : 1;
  pending->since = event->at;
  pending->every_ms = event->every_ms;
  pending->overdue_at = event->wake_at;
  pending->signal = arena_copy(&state->arena, event->signal);
  // A long wait would otherwise add up every blip of the provider's.
  if (++pending->answers <= MOST_PENDING_ANSWERS)
    memset(track->failures, 0, sizeof track->failures);
  track->last_call = ABSENT;
}

// A signal wakes every step that is pending for it, and each success uses up one.
static void spend_signal(RunState *state, Pending *pending) {
  pending->done_seq = state->seq;
  Signal *signal = state->kept_signals;
  while (signal && !slice_equal(signal->name, pending->signal)) signal = signal->next;
  if (!signal || signal->seq > pending->heard_seq) return;
  DL_DELETE(state->kept_signals, signal);
  DL_APPEND(state->spent_signals, signal);
  signal->is_spent = true;
}

static void nudge_track(RunState *state, Track *track, const Event *event) {
  Pending *pending = obtain_pending(state, track);
  pending->news = arena_copy(&state->arena, event->input);
  pending->is_nudged = true;
  if (event->number) pending->heard_seq = event->number;
}

static void finish_track(RunState *state, Track *track, Slice result) {
  if (track->pending) spend_signal(state, track->pending);
  track->result = arena_copy(&state->arena, result);
  track->stage = STAGE_DONE;
  track->is_letter = false;
  track->callbacks = nullptr;
}

static void park_track(RunState *state, Track *track, const Event *event) {
  pause_track(state, track, event, STAGE_PARKED);
  if (!track->is_letter) track->parked_at = event->at;
  track->is_letter = true;
  track->degraded |= event->degraded != 0; // the steps behind it cannot be called back
  track->times_parked++;
  if (track->pending) track->pending->overdue_at = 0;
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

// The next retry takes keys that none of its calls has had.
static void forget_calls(Track *track) {
  for (const CallHistory *call = track->calls; call; call = call->next)
    if (call->key_number > track->key_number) track->key_number = call->key_number;
  track->calls = nullptr;
  track->interrupted = track->skipped = false;
}

// An unknown effect keeps every key, as it does after a crash.
static void overrule_track(RunState *state, Track *track, const Event *event) {
  pause_track(state, track, event, STAGE_FAILED);
  track->result = ABSENT;
  if (event->effect == EFFECT_UNKNOWN)
    track->interrupted = true;
  else
    forget_calls(track);
}

// What has succeeded is done anew, under new keys. What has failed is retried.
void reopen_track(RunState *state, Track *track) {
  begin_change(state, track);
  if (track->stage == STAGE_DONE) forget_calls(track);
  retry_track(state, track);
  track->pending = nullptr;
  end_change(state, track);
}

static void keep_callback(RunState *state, Track *track, const Event *event) {
  Callback *callback = arena_allocate(&state->arena, sizeof *callback);
  *callback =
      (Callback){arena_copy(&state->arena, event->call), arena_copy(&state->arena, event->result),
                 copy_failure(state, &event->failure)};
  if (event->failure.kind) track->refused_call = callback->call;
  LL_PREPEND(track->callbacks, callback);
}

static void open_track(RunState *state, Track *track, const Event *event, Stage stage) {
  track->attempts = (int)event->attempt;
  track->opened_at = event->at;
  track->stage = stage;
  track->probed = false;
  if (!track->released) track->injected = FAULT_NONE;
  track->released = false;
  if (track->pending) {
    track->pending->is_nudged = false;
    track->pending->is_quiet = event->is_quiet;
  }
  state->confirming |= event->phase == PHASE_CONFIRM;
  mark_tried(track->instance, track->phase);
}

static void change_track(RunState *state, Track *track, const Event *event) {
  if (event->type == EVENT_ATTEMPT_SUCCEEDED || event->type == EVENT_ATTEMPT_FAILED)
    track->took_ms = event->at - track->opened_at;
  switch (event->type) {
  case EVENT_ATTEMPT_STARTED: open_track(state, track, event, STAGE_OPEN); break;
  case EVENT_NOTE_SENT: open_track(state, track, event, STAGE_DELEGATED); break;
  case EVENT_OUTPUT_COMPUTED: track->is_output = true; [[fallthrough]];
  case EVENT_ATTEMPT_SUCCEEDED:
  case EVENT_SLEEP_ENDED: finish_track(state, track, event->result); break;
  case EVENT_SIGNAL_CONSUMED:
    finish_track(state, track, event->result);
    track->awaited = arena_copy(&state->arena, event->signal);
    break;
  case EVENT_ATTEMPT_FAILED:
    track->failures[event->failure.kind]++;
    track->callbacks = nullptr;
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
  case EVENT_ATTEMPT_PENDING: pend_track(state, track, event); break;
  case EVENT_STEP_NUDGED: nudge_track(state, track, event); break;
  case EVENT_WAIT_STARTED: pause_track(state, track, event, STAGE_LISTENING); break;
  case EVENT_SLEEP_STARTED: pause_track(state, track, event, STAGE_SLEEPING); break;
  case EVENT_CALLBACK_RECEIVED: keep_callback(state, track, event); break;
  case EVENT_STEP_PAUSED: track->stage = STAGE_PAUSED; break;
  case EVENT_STEP_RELEASED:
    track->stage = STAGE_IDLE;
    track->released = true;
    track->injected = event->fault ? event->fault : (FaultKind)event->failure.kind;
    break;
  case EVENT_STEP_OVERRULED: overrule_track(state, track, event); break;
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

// Once its scope is rolling back, no action waits for anything. A child must first be told.
static void close_way_forward(Track *action) {
  if (action->detached || action->stage == STAGE_OPEN || action->stage == STAGE_DONE ||
      action->stage == STAGE_DELEGATED)
    return;
  bool failed =
      action->stage == STAGE_BACKOFF || action->stage == STAGE_FAILED || action->is_letter;
  action->stage = failed ? STAGE_FAILED : STAGE_IDLE;
  action->is_letter = false;
}

void stop_tracks(RunState *state, Instance *instance) {
  Track *forward[] = {instance->tracks[PHASE_ACTION], instance->tracks[PHASE_PROBE]};
  for (size_t i = 0; i < COUNT_OF(forward); i++) {
    if (!forward[i]) continue;
    begin_change(state, forward[i]);
    close_way_forward(forward[i]);
    end_change(state, forward[i]);
  }
}

// A probe that finds a result completes its action, and a completed action needs no probe.
static void reconcile_probe(RunState *state, Track *action, Track *probe) {
  begin_change(state, action);
  begin_change(state, probe);
  bool answered = probe->stage == STAGE_DONE || probe->stage == STAGE_FAILED;
  if (probe->stage == STAGE_DONE && probe->result.data && action->stage != STAGE_DONE)
    finish_track(state, action, probe->result);
  action->probed |= answered;
  if (answered || (action->stage == STAGE_DONE && probe->stage != STAGE_OPEN))
    probe->stage = STAGE_IDLE;
  end_change(state, action);
  end_change(state, probe);
}

static void recall_child(RunState *state, Track *action) {
  if (!action || action->stage != STAGE_DELEGATED) return;
  begin_change(state, action);
  action->stage = STAGE_IDLE;
  end_change(state, action);
}

// These may come before a node's guard has answered.
static bool leaves_unbegun(EventType type) {
  return type == EVENT_STEP_PARKED || type == EVENT_STEP_RETRIED;
}

void apply_to_step(RunState *state, const Event *event) {
  Phase phase = event->phase ? event->phase : PHASE_ACTION;
  Instance *instance = reach(state, event->path);
  if (!leaves_unbegun(event->type)) mark_begun(instance);
  Track *track = obtain_track(state, instance, phase);
  begin_change(state, track);
  change_track(state, track, event);
  if (phase == PHASE_ACTION && instance->stopped) close_way_forward(track);
  end_change(state, track);
  Track *action = instance->tracks[PHASE_ACTION], *probe = instance->tracks[PHASE_PROBE];
  if (event->note == NOTE_ROLL_BACK) recall_child(state, action);
  if (action && probe) reconcile_probe(state, action, probe);
}
