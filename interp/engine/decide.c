// See decide.h.
#include "engine/turn.h"

void emit(Turn *turn, Event event) {
  event.at = turn->input->now;
  event_encode(&turn->decision->events, &event);
  state_apply(turn->state, &event);
  bool ends = event.type == EVENT_RUN_COMPLETED || event.type == EVENT_RUN_COMPENSATED;
  if (event.alert || event.type == EVENT_LOGGED || (ends && turn->state->notify.data))
    turn->decision->reports = true;
}

const Track *track_of(const Turn *turn, const Node *node, Phase phase) {
  return instance_track(state_find(turn->state, node_path(node)), phase);
}

bool is_stopping(const Turn *turn) {
  return turn->state->failure.kind != FAILURE_NONE;
}

bool is_past_pivot(const Turn *turn) {
  for (size_t i = 0; i < turn->program->plan.special_count; i++) {
    const Node *node = turn->program->plan.special[i];
    const Track *action = track_of(turn, node, PHASE_ACTION);
    bool may_have = action->stage == STAGE_OPEN || track_effect(action) != EFFECT_NONE;
    if (node->pivot && (action->stage == STAGE_DONE || may_have)) return true;
  }
  return turn->state->confirming;
}

bool owes_compensation(const Turn *turn, const Node *node) {
  if (!node->policies[PHASE_COMPENSATE].present) return false;
  const Instance *step = state_find(turn->state, node->path);
  const Track *action = instance_track(step, PHASE_ACTION);
  return (action->stage == STAGE_DONE || track_effect(action) != EFFECT_NONE) &&
         instance_track(step, PHASE_COMPENSATE)->stage != STAGE_DONE;
}

bool needs_probe(const Turn *turn, const Node *node) {
  if (!node->policies[PHASE_PROBE].present) return false;
  const Track *action = track_of(turn, node, PHASE_ACTION);
  return action->stage != STAGE_DONE && !action->probed && track_effect(action) == EFFECT_UNKNOWN;
}

void stop_run(Turn *turn, Failure failure) {
  Slice path = ABSENT; // of the first step that is under way
  FOR_EACH_TRACK (turn->state) {
    const Track *track = instance->tracks[phase];
    bool under_way = phase == PHASE_ACTION && track->stage != STAGE_DONE && !track->detached;
    if (under_way && !path.data) path = instance->path;
  }
  emit(turn, (Event){EVENT_ROLLBACK_STARTED, .path = path, .failure = failure});
}

void decide(Program *program, RunState *state, const DecisionInput *input, Decision *decision) {
  const Plan *plan = &program->plan;
  Turn turn = {program, state, input, decision};
  if (input->start) {
    Event start = *input->start;
    if (plan->deadline_ms && !start.stepping) start.wake_at = input->now + plan->deadline_ms;
    emit(&turn, start);
  }
  if (input->recovering) record_interruptions(&turn);
  for (const Attempt *attempt = input->finished; attempt; attempt = attempt->next)
    record_outcome(&turn, attempt);
  for (Message *message = input->messages; message; message = message->next)
    take_message(&turn, message);
  do_what_is_due(&turn);
}
