// Records how attempts have ended, and what follows at once from a failure: a retry, a rollback or
// a dead letter.
#include "engine/retry.h"
#include "engine/turn.h"

#include <stdlib.h>

static Failure failure_of(const Outcome *outcome) {
  return (Failure){outcome->kind, buffer_slice(&outcome->code), buffer_slice(&outcome->message),
                   buffer_slice(&outcome->detail)};
}

// Latest first.
static void list_owed(const Turn *turn, Buffer *paths) {
  for (size_t i = turn->program->plan.node_count; i-- > 0;) {
    const Node *node = &turn->program->plan.nodes[i];
    if (owes_compensation(turn, node)) buffer_add(paths, node->path.data, node->path.size + 1);
  }
}

static void park(Turn *turn, const Node *node, Phase phase, Failure failure) {
  const Policy *policy = &node->policies[phase];
  const Track *track = track_of(turn, node, phase);
  int64_t wait = redrive_wait_ms(policy, track, failure.kind, turn->input->random);
  Buffer owed = {0};
  if (phase == PHASE_COMPENSATE && !turn->state->owed.data) list_owed(turn, &owed);
  emit(turn,
       (Event){EVENT_STEP_PARKED, .path = node_path(node), .phase = phase, .failure = failure,
               .wake_at = wait ? turn->input->now + wait : 0, .alert = alert_level(failure.kind),
               .degraded = policy->degrades[failure.kind], .owed = buffer_slice(&owed)});
  buffer_free(&owed);
}

// A phase has failed for good.
static void give_up(Turn *turn, const Node *node, Phase phase, Failure failure) {
  bool may_roll_back = phase == PHASE_ACTION && !node->detached;
  if (may_roll_back && is_stopping(turn)) return; // the first failure is the run's
  if (!may_roll_back || is_past_pivot(turn)) {
    park(turn, node, phase, failure);
    return;
  }
  emit(turn, (Event){EVENT_ROLLBACK_STARTED, .path = node_path(node), .failure = failure,
                     .alert = failure.kind == FAILURE_BUG ? LEVEL_CRITICAL : LEVEL_NONE});
}

// An action that is out of retries is given up only when its probe has not found it.
static void give_up_unless_pending(Turn *turn, const Node *node, Phase phase) {
  const Track *track = track_of(turn, node, phase);
  if (track->stage == STAGE_FAILED && !(phase == PHASE_ACTION && needs_probe(turn, node)))
    give_up(turn, node, phase, track->failure); // which has no detail, since that is journaled
}

static bool is_cut_short(const Turn *turn, const Node *node, Phase phase) {
  return phase == PHASE_ACTION && !node->detached && is_stopping(turn);
}

// `event` has the phase, the failure and what is known of the calls.
static void fail_attempt(Turn *turn, const Node *node, Event event, int64_t retry_after_ms) {
  const Policy *policy = &node->policies[event.phase];
  const Track *track = track_of(turn, node, event.phase);
  bool stands_alone = event.phase == PHASE_PROBE || is_cut_short(turn, node, event.phase);
  if (!stands_alone && retry_is_left(policy, track, event.failure.kind)) {
    int64_t wait = retry_wait_ms(policy, track, turn->input->random);
    event.wake_at = turn->input->now + (retry_after_ms > wait ? retry_after_ms : wait);
  }
  // No rollback or dead letter is sure to tell of this bug.
  bool may_be_probed = event.phase == PHASE_ACTION && node->policies[PHASE_PROBE].present &&
                       (event.effect == EFFECT_UNKNOWN || track_effect(track) == EFFECT_UNKNOWN);
  if ((stands_alone || may_be_probed) && event.failure.kind == FAILURE_BUG)
    event.alert = LEVEL_CRITICAL;
  event.type = EVENT_ATTEMPT_FAILED;
  event.path = node->path;
  emit(turn, event);
  if (event.phase != PHASE_PROBE) give_up_unless_pending(turn, node, event.phase);
}

void record_held_too_long(Turn *turn, const Node *node, Phase phase) {
  Buffer message = {0};
  buffer_printf(&message, "service '%s' keeps failing", track_of(turn, node, phase)->awaited.data);
  Failure failure = {FAILURE_UNAVAILABLE, SLICE("breaker_open"), buffer_slice(&message)};
  emit(turn, (Event){EVENT_ATTEMPT_FAILED, .path = node->path, .phase = phase, .failure = failure,
                     .effect = EFFECT_NONE});
  buffer_free(&message);
  give_up_unless_pending(turn, node, phase == PHASE_PROBE ? PHASE_ACTION : phase);
}

void record_overdue(Turn *turn, const Node *node, Phase phase) {
  Failure failure = {FAILURE_TIMEOUT, SLICE("callback_overdue"),
                     SLICE("the call was answered with 202, and no callback came in time")};
  fail_attempt(turn, node, (Event){.phase = phase, .failure = failure, .effect = EFFECT_UNKNOWN},
               0);
}

void record_callback(Turn *turn, const Node *node, Phase phase) {
  const Track *track = track_of(turn, node, phase);
  const Callback *callback = track_find_callback(track, track->last_call);
  if (!callback || track->stage == STAGE_OPEN) return;
  if (!track->last_call.data && !track->interrupted) return;
  if (!callback->failure.kind) {
    emit(turn, (Event){EVENT_ATTEMPT_SUCCEEDED, .path = node->path, .phase = phase,
                       .result = callback->result});
    return;
  }
  Event event = {.phase = phase, .failure = callback->failure, .effect = EFFECT_NONE};
  CallNote refuted = {.effect = EFFECT_NONE};
  for (const CallHistory *call = track->calls; call; call = call->next) {
    Uuid key = ledger_key_of(call);
    if (!slice_equal(uuid_slice(&key), callback->call)) continue;
    refuted.id = call->id;
    event.calls = (Slice){(const char *)&refuted, sizeof refuted};
  }
  fail_attempt(turn, node, event, 0);
}

static void record_unfinished(Turn *turn, const Attempt *attempt) {
  const Node *node = attempt->node;
  const Outcome *outcome = &attempt->outcome;
  Buffer notes = {0};
  Event event = {.path = node->path, .phase = attempt->phase, .failure = failure_of(outcome)};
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
  } else if (outcome->deferred || answered_early) {
    event.type = EVENT_ATTEMPT_DEFERRED;
    event.wake_at = turn->input->now + node->policies[attempt->phase].callback_timeout_ms;
    event.address = turn->input->callback_address;
    emit(turn, event);
  } else {
    fail_attempt(turn, node, event, outcome->retry_after_ms);
  }
  buffer_free(&notes);
  record_callback(turn, node, attempt->phase);
}

void start_wait(Turn *turn, const Node *node, int64_t duration_ms) {
  bool is_sleep = !node->signals.data;
  int64_t wake_at = is_sleep || duration_ms ? turn->input->now + duration_ms : 0;
  emit(turn, (Event){is_sleep ? EVENT_SLEEP_STARTED : EVENT_WAIT_STARTED, .path = node->path,
                     .wake_at = wake_at});
}

void end_wait(Turn *turn, const Node *node) {
  if (!node->signals.data) {
    emit(turn, (Event){EVENT_SLEEP_ENDED, .path = node->path});
    return;
  }
  Failure failure = {FAILURE_TIMEOUT, SLICE("signal_overdue"), SLICE("no signal came in time")};
  emit(turn, (Event){EVENT_ATTEMPT_FAILED, .path = node->path, .phase = PHASE_ACTION,
                     .failure = failure, .effect = EFFECT_NONE});
  give_up(turn, node, PHASE_ACTION, failure);
}

static void record_answer(Turn *turn, const Attempt *question) {
  const Node *node = question->node;
  Slice answer = buffer_slice(&question->outcome.result);
  if (is_stopping(turn)) return;
  if (question->outcome.kind)
    give_up(turn, node, PHASE_ACTION, failure_of(&question->outcome));
  else if (node->kind == NODE_WAIT)
    start_wait(turn, node, strtoll(answer.data, NULL, 10));
  else if (turn->program->plan.confirms || state_find(turn->state, OUTPUT_PATH))
    emit(turn, (Event){EVENT_OUTPUT_COMPUTED, .path = OUTPUT_PATH, .result = answer});
  else
    emit(turn, (Event){EVENT_RUN_COMPLETED, .output = answer});
}

void record_outcome(Turn *turn, const Attempt *attempt) {
  const Outcome *outcome = &attempt->outcome;
  Slice path = node_path(attempt->node);
  for (Slice logs = buffer_slice(&outcome->logs), line; slice_next_entry(&logs, &line);)
    emit(turn,
         (Event){EVENT_LOGGED, .path = path, .phase = attempt->phase, .failure.message = line});
  if (attempt->phase == PHASE_NONE)
    record_answer(turn, attempt);
  else if (outcome->kind || outcome->deferred || outcome->held_for.data)
    record_unfinished(turn, attempt);
  else
    emit(turn, (Event){EVENT_ATTEMPT_SUCCEEDED, .path = path, .phase = attempt->phase,
                       .result = buffer_slice(&outcome->result),
                       .failure.detail = buffer_slice(&outcome->detail)});
  if (attempt->phase == PHASE_PROBE) give_up_unless_pending(turn, attempt->node, PHASE_ACTION);
}

void record_interruptions(Turn *turn) {
  FOR_EACH_TRACK (turn->state) {
    if (instance->tracks[phase]->stage != STAGE_OPEN) continue;
    emit(turn, (Event){EVENT_ATTEMPT_INTERRUPTED, .path = instance->path, .phase = phase});
    if (instance->tracks[phase]->callbacks)
      record_callback(turn, plan_find(&turn->program->plan, instance->path), phase);
  }
}
