// See decide.h.
#include "engine/redact.h"
#include "engine/turn.h"

static void add_question(Turn *turn, Task task) {
  task.place.path = arena_copy(&turn->state->arena, task.place.path);
  buffer_add(&turn->decision->questions, &task, sizeof task);
}

void ask(Turn *turn, Place place, Question question) {
  add_question(turn, (Task){place, .question = question});
}

void ask_for_preview(Turn *turn, Place place, Phase phase) {
  add_question(turn, (Task){place, .question = QUESTION_PREVIEW, .viewpoint = phase});
}

// It is told of what has happened, so it sees as a compensator does.
static void call_listener(Turn *turn, const Event *event) {
  Buffer json = {};
  event_add_entry(&json, event, turn->state->seq);
  bool is_at_step = event->path.data && event->type != EVENT_RUN_STARTED; // or at its parent's
  add_question(turn, (Task){{nullptr, is_at_step ? event->path : SLICE("")},
                            .question = QUESTION_LISTENER,
                            .viewpoint = PHASE_COMPENSATE,
                            .event = arena_copy(&turn->state->arena, buffer_slice(&json))});
  buffer_free(&json);
}

static void redact_words(Turn *turn, Event *event) {
  if (!turn->knows_secrets) redaction_learn_run(&turn->redaction, turn->state, event->path);
  turn->knows_secrets = true;
  redact_before_storing(&turn->redaction, event, &turn->state->arena);
}

static void list_label(Turn *turn, const Event *event) {
  Label label = SLOW_LABEL;
  if (event->type == EVENT_LABELLED) {
    const RunLabel *kept = state_find_label(turn->state, event->label);
    label = (Label){kept->name, kept->value};
  }
  buffer_add(&turn->decision->labels, &label, sizeof label);
}

void emit(Turn *turn, Event event) {
  event.at = turn->input->now;
  if (turn->redaction.names.size && (event.failure.message.size || event.note || event.value.size))
    redact_words(turn, &event);
  if (!event.path.size) event.path = ABSENT; // the root's
  if (!event.is_quiet) event_encode(&turn->decision->events, &event);
  turn->decision->has_changed = true;
  state_apply(turn->state, &event);
  bool ends = event.type == EVENT_RUN_COMPLETED || event.type == EVENT_RUN_COMPENSATED;
  if (event.type == EVENT_LABELLED || event.type == EVENT_RUN_SLOW) list_label(turn, &event);
  if (event.alert || event.type == EVENT_NOTICE_POSTED || (ends && turn->state->notify.data))
    turn->decision->reports = true;
  if (turn->program->plan.listened >> event.type & 1 && !turn->state->rehearsal)
    call_listener(turn, &event);
}

bool has_come(Turn *turn, int64_t time) {
  if (time <= turn->input->now) return true;
  if (time < turn->decision->wake_at) turn->decision->wake_at = time;
  return false;
}

const Instance *instance_of(const Turn *turn, Place place) {
  return state_find(turn->state, place.path);
}

const Track *track_of(const Turn *turn, Place place, Phase phase) {
  return instance_track(instance_of(turn, place), phase);
}

Place place_of(const Turn *turn, const Instance *instance) {
  return plan_find(&turn->program->plan, instance->path);
}

Place place_of_child(const Turn *turn, Place parent, const Node *child) {
  return (Place){child,
                 child->looped ? path_join(turn->path, parent.path, child->name) : child->path};
}

static void take_turn(Turn *turn) {
  const Plan *plan = &turn->program->plan;
  const DecisionInput *input = turn->input;
  if (input->start) {
    Event start = *input->start;
    if (plan->deadline_ms && !start.stepping) start.wake_at = input->now + plan->deadline_ms;
    emit(turn, start);
  }
  if (input->start && plan->locks) { // its answer is part of the first commit
    ask(turn, (Place){plan->nodes, SLICE("")}, QUESTION_LOCK);
    return;
  }
  if (input->recovering) record_interruptions(turn);
  for (const Attempt *attempt = input->finished; attempt; attempt = attempt->next) {
    blanks_add_all(&turn->redaction.values, attempt->redaction.values);
    record_outcome(turn, attempt);
  }
  for (Message *message = input->messages; message; message = message->next)
    take_message(turn, message);
  do_what_is_due(turn);
}

void decide(Program *program, RunState *state, const DecisionInput *input, Decision *decision) {
  char path[MAX_PATH_BYTES];
  Turn turn = {program, state, input, decision, .path = path, .redaction = {input->redacted}};
  take_turn(&turn);
  redaction_free(&turn.redaction);
}
