// Records how attempts have ended, and whether one that failed is tried again.
#include "engine/retry.h"
#include "engine/turn.h"

// An action that is out of retries is given up only when its probe has not found it.
static void give_up_unless_probing(Turn *turn, Place place, Phase phase) {
  const Instance *step = instance_of(turn, place);
  const Track *track = instance_track(step, phase);
  if (track->stage == STAGE_FAILED && !(phase == PHASE_ACTION && needs_probe(place.node, step)))
    give_up(turn, place, phase, track->failure); // which has no detail, since that is journaled
}

static bool is_cut_short(const Turn *turn, Place place, Phase phase) {
  return phase == PHASE_ACTION && !place.node->detached && is_stopping(turn, place);
}

// `event` has the phase, the failure and what is known of the calls.
static void fail_attempt(Turn *turn, Place place, Event event, int64_t retry_after_ms) {
  const Policy *policy = &place.node->policies[event.phase];
  const Track *track = track_of(turn, place, event.phase);
  bool stands_alone = event.phase == PHASE_PROBE || is_cut_short(turn, place, event.phase);
  if (!stands_alone && retry_is_left(policy, track, event.failure.kind)) {
    int64_t wait = retry_wait_ms(policy, track, turn->input->random);
    event.wake_at = turn->input->now + (retry_after_ms > wait ? retry_after_ms : wait);
  }
  // No rollback or dead letter is sure to tell of this bug.
  bool may_be_probed = event.phase == PHASE_ACTION && place.node->policies[PHASE_PROBE].present &&
                       (event.effect == EFFECT_UNKNOWN || track_effect(track) == EFFECT_UNKNOWN);
  bool is_steered = turn->state->steering && !place.node->detached;
  if ((stands_alone || may_be_probed || is_steered) && event.failure.kind == FAILURE_BUG)
    event.alert = LEVEL_CRITICAL;
  event.type = EVENT_ATTEMPT_FAILED;
  event.path = place.path;
  emit(turn, event);
  if (event.phase != PHASE_PROBE) give_up_unless_probing(turn, place, event.phase);
}

void record_held_too_long(Turn *turn, Place place, Phase phase) {
  Buffer message = {};
  buffer_printf(&message, "service '%s' keeps failing", track_of(turn, place, phase)->awaited.data);
  Failure failure = {FAILURE_UNAVAILABLE, SLICE("breaker_open"), buffer_slice(&message)};
  emit(turn, (Event){EVENT_ATTEMPT_FAILED, .path = place.path, .phase = phase, .failure = failure,
                     .effect = EFFECT_NONE});
  buffer_free(&message);
  give_up_unless_probing(turn, place, phase == PHASE_PROBE ? PHASE_ACTION : phase);
}

void record_overdue(Turn *turn, Place place, Phase phase) {
  Failure failure = {FAILURE_TIMEOUT, SLICE("callback_overdue"),
                     SLICE("the call was answered with 202, and no callback came in time")};
  fail_attempt(turn, place, (Event){.phase = phase, .failure = failure, .effect = EFFECT_UNKNOWN},
               0);
}

void record_callback(Turn *turn, Place place, Phase phase) {
  const Track *track = track_of(turn, place, phase);
  const Callback *callback = track_find_callback(track, track->last_call);
  if (!callback || track->stage == STAGE_OPEN) return;
  if (!track->last_call.data && !track_is_untold(track)) return;
  if (!callback->failure.kind) {
    emit(turn, (Event){EVENT_ATTEMPT_SUCCEEDED, .path = place.path, .phase = phase,
                       .result = callback->result});
    return;
  }
  Event event = {.phase = phase, .failure = callback->failure, .effect = EFFECT_NONE};
  CallNote refuted = {.effect = EFFECT_NONE};
  Slice refused = slice_equal(callback->call, ANY_CALL) ? track->last_call : callback->call;
  for (const CallHistory *call = track->calls; call; call = call->next) {
    Uuid key = ledger_key_of(call);
    if (!slice_equal(uuid_slice(&key), refused)) continue;
    refuted.id = call->id;
    event.calls = (Slice){(const char *)&refuted, sizeof refuted};
  }
  fail_attempt(turn, place, event, 0);
}

static void record_unfinished(Turn *turn, const Attempt *attempt) {
  Place place = attempt->place;
  const Outcome *outcome = &attempt->outcome;
  Buffer notes = {};
  Event event = {.path = place.path, .phase = attempt->phase, .failure = outcome_failure(outcome)};
  event.effect = ledger_close(&attempt->ledger, outcome->kind, &notes);
  event.calls = buffer_slice(&notes);
  event.call = ledger_last_key(&attempt->ledger);
  // An early callback outranks a reply that tells nothing.
  bool answered_early = (outcome->kind == FAILURE_TIMEOUT || outcome->kind == FAILURE_ERROR) &&
                        event.call.data && track_find_callback(attempt->ledger.track, event.call);
  if (outcome->held_for.data) {
    event.type = EVENT_ATTEMPT_HELD;
    event.service = buffer_slice(&outcome->held_for);
    emit(turn, event);
  } else if (outcome->pending) {
    if (!record_pending(turn, attempt, event)) give_up_unless_probing(turn, place, attempt->phase);
  } else if (outcome->deferred || answered_early) {
    event.type = EVENT_ATTEMPT_DEFERRED;
    event.wake_at = turn->input->now + place.node->policies[attempt->phase].callback_timeout_ms;
    event.address = turn->input->callback_address;
    emit(turn, event);
  } else {
    fail_attempt(turn, place, event, outcome->retry_after_ms);
  }
  buffer_free(&notes);
  record_callback(turn, place, attempt->phase);
}

void record_failure(Turn *turn, Place place, Failure failure) {
  emit(turn, (Event){EVENT_ATTEMPT_FAILED, .path = place.path, .phase = PHASE_ACTION,
                     .failure = failure, .effect = EFFECT_NONE});
  give_up(turn, place, PHASE_ACTION, failure);
}

static void record_labels(Turn *turn, const Attempt *attempt) {
  Slice labels = buffer_slice(&attempt->outcome.labels), name, value;
  while (slice_next_entry(&labels, &name) && slice_next_entry(&labels, &value)) {
    const RunLabel *kept = state_find_label(turn->state, name);
    if (kept && slice_equal(kept->value, value)) continue;
    emit(turn, (Event){EVENT_LABELLED, .path = attempt->place.path, .label = name, .value = value});
  }
}

void record_outcome(Turn *turn, const Attempt *attempt) {
  const Outcome *outcome = &attempt->outcome;
  Slice path = attempt->place.path;
  Slice logs = stays_quiet(attempt) ? ABSENT : buffer_slice(&outcome->logs);
  for (Slice line; slice_next_entry(&logs, &line);)
    emit(turn,
         (Event){EVENT_LOGGED, .path = path, .phase = attempt->phase, .failure.message = line});
  record_labels(turn, attempt);
  if (attempt->note)
    record_delivery(turn, attempt);
  else if (attempt->question)
    record_answer(turn, attempt);
  else if (outcome->kind || outcome->deferred || outcome->pending || outcome->held_for.data)
    record_unfinished(turn, attempt);
  else
    emit(turn, (Event){EVENT_ATTEMPT_SUCCEEDED, .path = path, .phase = attempt->phase,
                       .result = buffer_slice(&outcome->result),
                       .failure.detail = buffer_slice(&outcome->detail)});
  if (attempt->phase == PHASE_PROBE) give_up_unless_probing(turn, attempt->place, PHASE_ACTION);
}

static bool may_be_open(const Track *track) {
  return track->stage == STAGE_OPEN || (is_asked_quietly(track) && track->pending->has_lost_ask);
}

void record_interruptions(Turn *turn) {
  if (!turn->state->open_attempts && !turn->state->has_pended) return;
  FOR_EACH_INSTANCE(instance, turn->state) {
    for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++) {
      if (!may_be_open(instance_track(instance, phase))) continue;
      emit(turn, (Event){EVENT_ATTEMPT_INTERRUPTED, .path = instance->path, .phase = phase});
      if (instance->tracks[phase]->callbacks)
        record_callback(turn, place_of(turn, instance), phase);
    }
  }
}
