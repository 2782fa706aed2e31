// See decide.h.
#include "engine/decide.h"

#include "base/clock.h"
#include "engine/retry.h"

#include <stdlib.h>

typedef struct {
  RunState *state;
  const DecisionInput *input;
  Decision *decision;
} Turn;

static void emit(Turn *turn, Event event) {
  event.at = turn->input->now;
  event_encode(&turn->decision->events, &event);
  state_apply(turn->state, &event);
}

static const Track *track_of(const Turn *turn, const Node *node, Phase phase) {
  return instance_track(state_find(turn->state, node->path), phase);
}

static bool is_stopping(const Turn *turn) {
  return turn->state->failure.kind != FAILURE_NONE;
}

// What has happened

static Failure failure_of(const Outcome *outcome) {
  return (Failure){outcome->kind, buffer_slice(&outcome->code), buffer_slice(&outcome->message),
                   buffer_slice(&outcome->detail)};
}

static void start_rollback(Turn *turn, Slice path, Failure failure) {
  if (is_stopping(turn)) return; // the first failure is the run's
  emit(turn, (Event){EVENT_ROLLBACK_STARTED, .path = path, .failure = failure});
}

// When the next attempt is due, or 0 for never.
static int64_t retry_time(const Turn *turn, const Attempt *attempt) {
  const Policy *policy = &attempt->node->policies[attempt->phase];
  const Track *track = track_of(turn, attempt->node, attempt->phase);
  if (attempt->phase == PHASE_ACTION && is_stopping(turn)) return 0;
  if (!retry_is_left(policy, track, attempt->outcome.kind)) return 0;
  int64_t wait = retry_wait_ms(policy, track, turn->input->random);
  int64_t asked_for = attempt->outcome.retry_after_ms;
  return turn->input->now + (asked_for > wait ? asked_for : wait);
}

static void record_failure(Turn *turn, const Attempt *attempt) {
  Buffer notes = {0};
  Event event = {EVENT_ATTEMPT_FAILED, .path = attempt->node->path, .phase = attempt->phase,
                 .failure = failure_of(&attempt->outcome), .wake_at = retry_time(turn, attempt)};
  event.effect = ledger_close(&attempt->ledger, event.failure.kind, &notes);
  event.calls = buffer_slice(&notes);
  emit(turn, event);
  buffer_free(&notes);
  if (event.wake_at) return;
  event.failure.detail = ABSENT;
  if (attempt->phase == PHASE_ACTION)
    start_rollback(turn, event.path, event.failure);
  else
    emit(turn, (Event){EVENT_STEP_PARKED, .path = event.path, .phase = event.phase});
}

static void start_sleep(Turn *turn, const Node *node, int64_t duration_ms) {
  int64_t wake_at = turn->input->now + duration_ms;
  emit(turn, (Event){EVENT_SLEEP_STARTED, .path = node->path, .wake_at = wake_at});
}

static void record_answer(Turn *turn, const Attempt *question) {
  const Node *node = question->node;
  const Outcome *answer = &question->outcome;
  if (is_stopping(turn)) return;
  if (answer->kind)
    start_rollback(turn, node->parent ? node->path : SLICE("output"), failure_of(answer));
  else if (node->kind == NODE_WAIT)
    start_sleep(turn, node, strtoll(answer->result.data, NULL, 10));
  else
    emit(turn, (Event){EVENT_RUN_COMPLETED, .output = buffer_slice(&answer->result)});
}

static void record_outcome(Turn *turn, const Attempt *attempt) {
  Slice path = attempt->node->parent ? attempt->node->path : SLICE("output");
  Slice logs = buffer_slice(&attempt->outcome.logs), line;
  while (slice_next_entry(&logs, &line))
    emit(turn,
         (Event){EVENT_LOGGED, .path = path, .phase = attempt->phase, .failure.message = line});
  if (attempt->phase == PHASE_NONE)
    record_answer(turn, attempt);
  else if (attempt->outcome.kind)
    record_failure(turn, attempt);
  else
    emit(turn, (Event){EVENT_ATTEMPT_SUCCEEDED, .path = path, .phase = attempt->phase,
                       .result = buffer_slice(&attempt->outcome.result)});
}

static void record_interruptions(Turn *turn) {
  for (const Instance *instance = turn->state->instances; instance; instance = instance->hh.next)
    for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++)
      if (instance_track(instance, phase)->stage == STAGE_OPEN)
        emit(turn, (Event){EVENT_ATTEMPT_INTERRUPTED, .path = instance->path, .phase = phase});
}

// What is due. Each of these functions returns whether its node has nothing left to do.

static void wake_by(Turn *turn, int64_t time) {
  if (time < turn->decision->wake_at) turn->decision->wake_at = time;
}

static bool has_come(Turn *turn, int64_t time) {
  if (time <= turn->input->now) return true;
  wake_by(turn, time);
  return false;
}

static void ask(Turn *turn, const Node *node) {
  buffer_add(&turn->decision->questions, &(Task){node, PHASE_NONE}, sizeof(Task));
}

static bool pursue(Turn *turn, const Node *node, Phase phase) {
  const Track *track = track_of(turn, node, phase);
  bool due = track->stage == STAGE_IDLE ||
             (track->stage == STAGE_BACKOFF && has_come(turn, track->wake_at));
  if (!due) return track->stage == STAGE_DONE;
  if (turn->input->halting) {
    wake_by(turn, turn->input->now);
    return false;
  }
  emit(turn, (Event){EVENT_ATTEMPT_STARTED, .path = node->path, .phase = phase,
                     .attempt = track->attempts + 1});
  buffer_add(&turn->decision->attempts, &(Task){node, phase}, sizeof(Task));
  return false;
}

static bool advance_wait(Turn *turn, const Node *node) {
  if (track_of(turn, node, PHASE_ACTION)->stage == STAGE_IDLE) {
    if (node->asks)
      ask(turn, node);
    else
      start_sleep(turn, node, node->duration_ms);
  }
  const Track *track = track_of(turn, node, PHASE_ACTION);
  if (track->stage == STAGE_SLEEPING && has_come(turn, track->wake_at))
    emit(turn, (Event){EVENT_SLEEP_ENDED, .path = node->path});
  return track->stage == STAGE_DONE;
}

// An ordered group reaches a child only when all before it are done.
static size_t children_reached(const Turn *turn, const Node *group) {
  const Instance *instance = state_find(turn->state, group->path);
  return instance ? instance->children_reached : 0;
}

static bool advance(Turn *turn, const Node *node) {
  if (node->kind == NODE_TASK) return pursue(turn, node, PHASE_ACTION);
  if (node->kind == NODE_WAIT) return advance_wait(turn, node);
  size_t reached = node->concurrent ? 0 : children_reached(turn, node);
  bool done = true;
  for (size_t i = reached ? reached - 1 : 0; i < node->child_count; i++) {
    done &= advance(turn, node->children[i]);
    if (!done && !node->concurrent) break;
  }
  return done;
}

static bool owes_compensation(const Turn *turn, const Node *node) {
  const Track *action = track_of(turn, node, PHASE_ACTION);
  return node->policies[PHASE_COMPENSATE].present &&
         (action->stage == STAGE_DONE || action->touched);
}

static bool roll_back(Turn *turn, const Node *node) {
  if (node->kind != NODE_GROUP)
    return !owes_compensation(turn, node) || pursue(turn, node, PHASE_COMPENSATE);
  bool done = true;
  for (size_t i = node->concurrent ? node->child_count : children_reached(turn, node); i-- > 0;) {
    done &= roll_back(turn, node->children[i]);
    if (!done && !node->concurrent) break;
  }
  return done;
}

static void do_what_is_due(Turn *turn, const Node *root) {
  if (is_stopping(turn)) {
    if (turn->state->open_actions == 0 && roll_back(turn, root))
      emit(turn, (Event){EVENT_RUN_COMPENSATED});
  } else if (advance(turn, root)) {
    if (root->asks)
      ask(turn, root);
    else
      emit(turn, (Event){EVENT_RUN_COMPLETED});
  }
}

void decide(const Plan *plan, RunState *state, const DecisionInput *input, Decision *decision) {
  Turn turn = {state, input, decision};
  decision->wake_at = NEVER;
  if (input->start) emit(&turn, *input->start);
  if (input->recovering) record_interruptions(&turn);
  for (const Attempt *attempt = input->finished; attempt; attempt = attempt->next)
    record_outcome(&turn, attempt);
  if (!state->ended_at) do_what_is_due(&turn, &plan->nodes[0]);
}
