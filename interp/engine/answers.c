// Journals what a script has answered to a question, so that it is never asked again.
#include "engine/turn.h"

#include <stdlib.h>

static Slice absent_if_empty(Slice entry) {
  return entry.size ? entry : ABSENT;
}

static size_t count_entries(Slice entries) {
  size_t count = 0;
  for (Slice entry; slice_next_entry(&entries, &entry);) count++;
  return count;
}

static void record_visits(Turn *turn, Place machine, Slice entries) {
  Slice result, child, input;
  slice_next_entry(&entries, &result);
  if (!entries.size) {
    emit(turn, (Event){EVENT_NODE_ENDED, .path = machine.path, .phase = PHASE_ACTION,
                       .result = absent_if_empty(result)});
    return;
  }
  if (!has_room(turn, machine, count_entries(entries) / 2)) return;
  const Instance *instance = instance_of(turn, machine);
  size_t number = instance ? instance->children_reached : 0;
  Buffer path = {};
  while (slice_next_entry(&entries, &child) && slice_next_entry(&entries, &input)) {
    buffer_truncate(&path, 0);
    buffer_printf(&path, "%.*s[%zu]", SLICE_ARGS(machine.path), ++number);
    emit(turn, (Event){EVENT_NODE_ROUTED, .path = buffer_slice(&path),
                       .child = absent_if_empty(child), .input = absent_if_empty(input)});
  }
  buffer_free(&path);
}

static void record_own(Turn *turn, Place place, Slice answer) {
  const Node *node = place.node;
  if (!node->parent)
    conclude(turn, answer);
  else if (node->kind == NODE_WAIT)
    start_wait(turn, place, strtoll(answer.data, nullptr, 10));
  else if (node->kind == NODE_TASK)
    start_child(turn, place, answer);
  else if (node->steers)
    record_steering(turn, place, answer);
  else if (node->kind == NODE_MACHINE)
    record_visits(turn, place, answer);
  else
    emit(turn, (Event){answer.data ? EVENT_NODE_ROUTED : EVENT_NODE_PASSED, .path = place.path,
                       .child = answer});
}

// Whatever a listener does, the run goes on.
static void record_listener(Turn *turn, const Attempt *listener) {
  const Outcome *outcome = &listener->outcome;
  Slice notices = buffer_slice(&outcome->notices), service, target, body;
  while (slice_next_entry(&notices, &service) && slice_next_entry(&notices, &target) &&
         slice_next_entry(&notices, &body))
    emit(turn, (Event){EVENT_NOTICE_POSTED, .service = service, .address = target, .input = body});
  if (outcome->kind)
    emit(turn, (Event){EVENT_LISTENER_FAILED, .path = listener->place.path,
                       .failure = outcome_failure(outcome), .alert = LEVEL_CRITICAL});
}

void record_answer(Turn *turn, const Attempt *question) {
  Place place = question->place;
  Slice answer = buffer_slice(&question->outcome.result);
  if (question->question == QUESTION_LISTENER)
    record_listener(turn, question);
  else if (question->viewpoint != PHASE_COMPENSATE && is_stopping(turn, place))
    return;
  else if (question->question == QUESTION_PREVIEW)
    emit(turn, (Event){EVENT_STEP_PAUSED, .path = place.path, .phase = question->viewpoint,
                       .result = answer});
  else if (question->outcome.kind)
    give_up(turn, place, PHASE_ACTION, outcome_failure(&question->outcome));
  else if (question->question == QUESTION_GUARD)
    emit(turn, (Event){answer.data ? EVENT_NODE_ENTERED : EVENT_NODE_PASSED, .path = place.path});
  else if (question->question == QUESTION_OWN)
    record_own(turn, place, answer);
  else if (answer.data)
    emit(turn, (Event){EVENT_LOCK_REQUESTED, .lock = answer});
}
