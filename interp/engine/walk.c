// Walks the plan against the state to find the steps whose turn it is: forward, to confirm, or
// back.
#include "engine/turn.h"

// Of one machine. Each is walked in every decision, so past this many the others wait.
enum { MAX_OWING_VISITS = 100 };

// An ordered group reaches a child only when all before it are done.
static size_t children_reached(const Node *group, const Instance *instance) {
  size_t reached = instance ? instance->children_reached : 0; // the root's may count the output
  return reached < group->child_count ? reached : group->child_count;
}

static Place picked_child(const Turn *turn, Place group, const Instance *instance) {
  return place_of_child(turn, group, plan_child(group.node, instance->picked));
}

// Takes the visits at the head of a phase's queue, as many as may be under way at once.
static Progress walk_visits(Turn *turn, Place place, const Instance *machine, Phase phase) {
  if (!machine || !machine->visits) return SETTLED;
  size_t busy = 0, owing = 0;
  const Visit *visit = machine->visits->queues[phase];
  while (visit && busy < place.node->concurrency && owing < MAX_OWING_VISITS) {
    const Visit *next = visit->next[phase];
    Place body = {place.node->children[0], visit->instance->path};
    Progress progress = phase == PHASE_ACTION ? advance(turn, body) : settle(turn, body, phase);
    if (progress == SETTLED)
      emit(turn, (Event){EVENT_NODE_ENDED, .path = body.path, .phase = phase});
    busy += progress == BLOCKING;
    owing += progress == OWING;
    visit = next;
  }
  return busy || visit ? BLOCKING : owing ? OWING : SETTLED;
}

// Forward

// A question that has failed may be a dead letter.
static Progress ask_if_idle(Turn *turn, Place place, Question question) {
  if (track_of(turn, place, PHASE_ACTION)->stage == STAGE_IDLE) ask(turn, place, question);
  return BLOCKING;
}

static Progress advance_machine(Turn *turn, Place place, const Instance *machine) {
  if (machine && machine->ended[PHASE_ACTION]) return SETTLED;
  if (walk_visits(turn, place, machine, PHASE_ACTION) != SETTLED) return BLOCKING;
  return ask_if_idle(turn, place, QUESTION_OWN);
}

static Progress advance_group(Turn *turn, Place place, const Instance *instance) {
  const Node *group = place.node;
  if (instance && instance->picked.data) return advance(turn, picked_child(turn, place, instance));
  if (plan_picks(group)) return ask_if_idle(turn, place, QUESTION_OWN);
  size_t reached = group->concurrent ? 0 : children_reached(group, instance);
  Progress progress = SETTLED;
  for (size_t i = reached ? reached - 1 : 0; i < group->child_count; i++) {
    progress = worse(progress, advance(turn, place_of_child(turn, place, group->children[i])));
    if (progress == BLOCKING && !group->concurrent) break;
  }
  return progress;
}

static Progress advance_node(Turn *turn, Place place) {
  const Node *node = place.node;
  const Instance *instance = instance_of(turn, place);
  const Track *action = instance_track(instance, PHASE_ACTION);
  if (action->stage == STAGE_DONE || action->detached || (instance && instance->passed))
    return SETTLED;
  if (!instance && node->parent && !has_room(turn, place, 1)) return BLOCKING;
  if (node->guarded && !(instance && instance->begun))
    return ask_if_idle(turn, place, QUESTION_GUARD);
  if (action->is_letter && node->child_count) return BLOCKING; // one of its questions
  if (node->kind == NODE_GROUP) return advance_group(turn, place, instance);
  if (node->kind == NODE_MACHINE) return advance_machine(turn, place, instance);
  if (node->kind == NODE_WAIT) return advance_wait(turn, place);
  if (!node->detached) return pursue(turn, place, PHASE_ACTION);
  // A rehearsal could not take it back.
  emit(turn, (Event){turn->state->rehearsal ? EVENT_NODE_PASSED : EVENT_STEP_DETACHED,
                     .path = place.path});
  return SETTLED;
}

// What follows a scope that has caught a failure goes on once nothing in it is owed.
static Progress absorb(Turn *turn, Place place, const Instance *scope) {
  if (scope->ended[PHASE_COMPENSATE]) return SETTLED;
  if (scope->open_forward || settle(turn, place, PHASE_COMPENSATE) != SETTLED) return BLOCKING;
  emit(turn, (Event){EVENT_NODE_ENDED, .path = place.path, .phase = PHASE_COMPENSATE});
  return SETTLED;
}

Progress advance(Turn *turn, Place place) {
  if (!is_stopping(turn, place) && advance_node(turn, place) == SETTLED) return SETTLED;
  const Instance *scope = turn->state->has_caught ? instance_of(turn, place) : nullptr;
  return scope && scope->caught && !scope->parent->stopped ? absorb(turn, place, scope) : BLOCKING;
}

// Confirming and compensating

// Confirms go in the order of the actions, and compensators in reverse.
static Progress settle_group(Turn *turn, Place place, const Instance *instance, Phase phase) {
  const Node *group = place.node;
  if (instance->picked.data) return settle(turn, picked_child(turn, place, instance), phase);
  size_t count = group->concurrent ? group->child_count : children_reached(group, instance);
  Progress progress = SETTLED;
  for (size_t i = 0; i < count; i++) {
    const Node *child = group->children[phase == PHASE_COMPENSATE ? count - 1 - i : i];
    progress = worse(progress, settle(turn, place_of_child(turn, place, child), phase));
    if (progress == BLOCKING && !group->concurrent) break;
  }
  return progress;
}

Progress settle(Turn *turn, Place place, Phase phase) {
  const Node *node = place.node;
  if (!node->holds[phase]) return SETTLED;
  if (node->kind == NODE_TASK && phase == PHASE_COMPENSATE) return compensate(turn, place);
  const Instance *instance = instance_of(turn, place);
  if (!instance || (phase == PHASE_CONFIRM && instance->stopped)) return SETTLED;
  if (node->kind == NODE_MACHINE) return walk_visits(turn, place, instance, phase);
  if (node->kind == NODE_GROUP) return settle_group(turn, place, instance, phase);
  return owes_confirm(node, instance) ? pursue(turn, place, phase) : SETTLED;
}
