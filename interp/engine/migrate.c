// Whether a run can move to another version. Its progress is a tree of paths, so it can if the new
// plan has those in the same places, still has the functions that are owed, and has put nothing new
// where the run has already been.
#include "engine/turn.h"

typedef struct {
  const Turn *turn;
  const Plan *target;
  Buffer *why;
} Check;

static bool refuse(const Check *check, Slice path, const char *what) {
  buffer_printf(check->why, "step '%.*s' %s", SLICE_ARGS(path), what);
  return false;
}

// A pause before a step that has never been attempted does not count.
static bool is_reached(const Instance *instance) {
  if (!instance || !instance->children) return instance && !instance_is_untried(instance);
  if (instance->picked.data || instance->visit) return true;
  for (const Instance *child = instance->children; child; child = child->next)
    if (is_reached(child)) return true;
  return false;
}

// Compensators go in reverse and confirms in order, so one that is added may have missed its turn.
static bool has_missed_turn(Place place, const Instance *instance, Phase phase) {
  if (instance->ended[phase]) return true;
  const Instance *parent = instance->parent;
  if (!parent || (phase == PHASE_COMPENSATE && !parent->stopped)) return false;
  const Node *group = place.node->parent;
  if (group->kind == NODE_GROUP && !group->concurrent) {
    const Instance *from = phase == PHASE_COMPENSATE ? parent->children : instance->next;
    for (const Instance *other = from; other && other != instance; other = other->next)
      if (other->tried[phase] && !other->caught) return true;
  }
  return has_missed_turn(place_parent(place), parent, phase);
}

static bool gains_too_late(Place old, const Node *new, const Instance *step, Phase phase) {
  bool owes = phase == PHASE_COMPENSATE ? owes_compensation(new, step) : owes_confirm(new, step);
  return owes && !old.node->policies[phase].present && has_missed_turn(old, step, phase);
}

static bool keeps_functions(const Check *check, Place old, const Node *new, const Instance *step) {
  if (owes_compensation(old.node, step) && !new->policies[PHASE_COMPENSATE].present)
    return refuse(check, old.path, "may have to be taken back, and would lose its compensator");
  if (owes_confirm(old.node, step) && !new->policies[PHASE_CONFIRM].present)
    return refuse(check, old.path, "is still to be confirmed, and would lose its confirm");
  bool probes =
      needs_probe(old.node, step) || instance_track(step, PHASE_PROBE)->stage != STAGE_IDLE;
  if (probes && !new->policies[PHASE_PROBE].present)
    return refuse(check, old.path, "is being probed, and would lose its probe");
  if (gains_too_late(old, new, step, PHASE_COMPENSATE))
    return refuse(check, old.path, "would gain a compensator that the rollback has gone past");
  if (gains_too_late(old, new, step, PHASE_CONFIRM))
    return refuse(check, old.path, "would gain a confirm that the run has gone past");
  return true;
}

static bool is_same_kind(const Node *a, const Node *b) {
  return a->kind == b->kind && a->concurrent == b->concurrent && a->detached == b->detached &&
         a->rounds == b->rounds && a->steers == b->steers && plan_picks(a) == plan_picks(b) &&
         !a->signals.data == !b->signals.data && !a->saga.data == !b->saga.data;
}

// What a machine has stored, such as an itinerary, may name any of them.
static bool keeps_children(const Check *check, Place old, const Node *new) {
  const Node *body = old.node->children[0];
  for (size_t i = 0; i < body->child_count; i++)
    if (!plan_child(new->children[0], body->children[i]->name))
      return refuse(check, body->children[i]->path, "may still be visited, and is gone");
  return true;
}

// Steps come before their groups, so that a refusal names a step where it can.
static bool keeps_reached_nodes(const Check *check, const Instance *instance) {
  if (!is_reached(instance) || path_has_no_node(instance->path)) return true;
  for (const Instance *child = instance->children; child;) {
    child = child->prev;
    if (!keeps_reached_nodes(check, child)) return false;
    if (child == instance->children) break;
  }
  Place old = place_of(check->turn, instance);
  const Node *new = plan_find(check->target, old.path).node;
  if (!new) return refuse(check, old.path, "has been attempted, and is gone or has moved");
  if (!is_same_kind(new, old.node))
    return refuse(check, old.path, "has been reached, and would be another kind of step");
  if (instance->picked.data && !plan_child(new, instance->picked))
    return refuse(check, old.path, "has picked a step that is gone");
  if (new->kind == NODE_MACHINE && !new->rounds && !instance->ended[PHASE_ACTION] &&
      !instance->stopped && !keeps_children(check, old, new))
    return false;
  if (new->pivot != old.node->pivot)
    return refuse(check, old.path,
                  old.node->pivot ? "has been reached as a pivot, and would no longer be one"
                                  : "has been reached, and would become a pivot");
  if (new->bars_pivots && !old.node->bars_pivots && instance->child && !instance->child->undone)
    return refuse(check, old.path,
                  "has a child that is free to pass a pivot, and would be optional");
  return keeps_functions(check, old, new, instance);
}

static bool keeps_order(const Check *check, const Instance *instance, bool passed);

static bool keeps_order_of_children(const Check *check, Place group, bool passed) {
  const Turn *turn = check->turn;
  const Node *later = nullptr; // the next reached child, as the old plan has it
  bool is_ordered = !group.node->concurrent;
  for (size_t i = group.node->child_count; i-- > 0;) {
    Place child = place_of_child(turn, group, group.node->children[i]);
    const Instance *instance = instance_of(turn, child);
    bool behind = passed || (later && is_ordered);
    if (!is_reached(instance)) {
      if (behind)
        return refuse(check, child.path, "would lie behind the run's position, and never run");
      continue;
    }
    const Node *old = place_of(turn, instance).node;
    if (later && is_ordered && old->index > later->index)
      return refuse(check, child.path, "has been attempted, and has moved");
    if (!keeps_order(check, instance, behind)) return false;
    later = old;
  }
  return true;
}

// `passed` says that the run has gone on to something after this instance.
static bool keeps_order(const Check *check, const Instance *instance, bool passed) {
  Place place = plan_find(check->target, instance->path);
  bool was_cut_short =
      instance->caught || instance->passed || instance_track(instance, PHASE_ACTION)->skipped;
  if (instance->visit) passed = instance->ended[PHASE_ACTION];
  if (place.node->kind == NODE_GROUP && !plan_picks(place.node))
    return keeps_order_of_children(check, place, passed && !was_cut_short);
  for (const Instance *child = instance->children; child; child = child->next)
    if (is_reached(child) && !keeps_order(check, child, passed && !was_cut_short)) return false;
  return true;
}

static bool has_entry(Slice entries, Slice wanted) {
  for (Slice entry; slice_next_entry(&entries, &entry);)
    if (slice_equal(entry, wanted)) return true;
  return false;
}

static bool keeps_steering(const Check *check, const Node *old) {
  if (!plan_is_steered(check->target))
    return refuse(check, old->path, "steers the run, and would no longer do so");
  for (Slice entries = old->remembered, entry; slice_next_entry(&entries, &entry);) {
    if (has_entry(check->target->nodes[0].children[0]->remembered, entry)) continue;
    refuse(check, old->path, "may still need ");
    buffer_printf(check->why, "%.*s, which is gone", SLICE_ARGS(entry));
    return false;
  }
  return true;
}

bool can_migrate(const Turn *turn, const Plan *target, Buffer *why) {
  const Check check = {turn, target, why};
  const RunState *state = turn->state;
  bool at_output = state_find(state, OUTPUT_PATH) != nullptr;
  if (at_output && !target->nodes[0].asks)
    return refuse(&check, OUTPUT_PATH, "has been attempted, and is gone");
  if (state->parent && state->parent->done && !at_output && target->nodes[0].asks &&
      !state->ended_at)
    return refuse(&check, OUTPUT_PATH, "would lie behind the run's position, and never run");
  if (state->lineage.bars_pivots && target->pivot_count)
    return refuse(&check, target->pivots[0]->path,
                  "would be a pivot, which this child cannot have");
  if (state->steering && !keeps_steering(&check, turn->program->plan.nodes[0].children[0]))
    return false;
  bool is_done = state->ended_at || (state->parent && state->parent->done);
  bool all_passed = at_output || state->confirming || (is_done && !state->failure.kind);
  return !state->instances || (keeps_reached_nodes(&check, state->instances) &&
                               keeps_order(&check, state->instances, all_passed));
}
