// Whether a run can move to another version. Its progress is a set of paths, so it can if the new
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

static bool is_under(Slice path, Slice group) {
  return path.size > group.size && path.data[group.size] == '.' &&
         !memcmp(path.data, group.data, group.size);
}

// A pause before a step that has never been attempted does not count.
static bool is_reached(const Check *check, const Node *node) {
  const Instance *instance = state_find(check->turn->state, node->path);
  if (!instance || !instance->children_reached) return instance && !instance_is_untried(instance);
  for (const Instance *later = instance->hh.next; later; later = later->hh.next)
    if (is_under(later->path, node->path) && !later->children_reached &&
        !instance_is_untried(later))
      return true;
  return false;
}

// Compensators go in reverse and confirms in order, so one that is added may have missed its turn.
static bool gains_too_late(const Check *check, const Node *old, const Node *new, Phase phase) {
  const Plan *plan = &check->turn->program->plan;
  if (old->policies[phase].present || !new->policies[phase].present) return false;
  if (phase == PHASE_COMPENSATE && !owes_compensation(check->turn, new)) return false;
  for (const Node *other = plan->nodes + 1; other < plan->nodes + plan->node_count; other++) {
    bool comes_after = phase == PHASE_COMPENSATE ? plan_precedes(other, old, PHASE_ACTION)
                                                 : plan_precedes(old, other, PHASE_ACTION);
    if (comes_after && track_of(check->turn, other, phase)->attempts) return true;
  }
  return false;
}

static bool keeps_functions(const Check *check, const Node *old, const Node *new) {
  if (owes_compensation(check->turn, old) && !new->policies[PHASE_COMPENSATE].present)
    return refuse(check, old->path, "may have to be taken back, and would lose its compensator");
  const Track *confirm = track_of(check->turn, old, PHASE_CONFIRM);
  if (old->policies[PHASE_CONFIRM].present && confirm->stage != STAGE_DONE &&
      !is_stopping(check->turn) && !new->policies[PHASE_CONFIRM].present)
    return refuse(check, old->path, "is still to be confirmed, and would lose its confirm");
  bool probes =
      needs_probe(check->turn, old) || track_of(check->turn, old, PHASE_PROBE)->stage != STAGE_IDLE;
  if (probes && !new->policies[PHASE_PROBE].present)
    return refuse(check, old->path, "is being probed, and would lose its probe");
  if (gains_too_late(check, old, new, PHASE_COMPENSATE))
    return refuse(check, old->path, "would gain a compensator that the rollback has gone past");
  if (gains_too_late(check, old, new, PHASE_CONFIRM))
    return refuse(check, old->path, "would gain a confirm that the run has gone past");
  return true;
}

// Steps come before their groups, so that a refusal names a step where it can.
static bool keeps_reached_nodes(const Check *check) {
  const Plan *plan = &check->turn->program->plan;
  for (size_t i = plan->node_count; i-- > 1;) {
    const Node *old = &plan->nodes[i];
    if (!is_reached(check, old)) continue;
    const Node *new = plan_find(check->target, old->path);
    if (!new) return refuse(check, old->path, "has been attempted, and is gone or has moved");
    if (new->kind != old->kind || new->concurrent != old->concurrent ||
        new->detached != old->detached || !new->signals.data != !old->signals.data)
      return refuse(check, old->path, "has been reached, and would be another kind of step");
    if (new->pivot != old->pivot)
      return refuse(check, old->path,
                    old->pivot ? "has been reached as a pivot, and would no longer be one"
                               : "has been reached, and would become a pivot");
    if (!keeps_functions(check, old, new)) return false;
  }
  return true;
}

// `passed` says that the run has gone on to something after this group.
static bool keeps_order(const Check *check, const Node *group, bool passed) {
  const Node *later = NULL; // the next reached child, as the old plan has it
  for (size_t i = group->child_count; i-- > 0;) {
    const Node *child = group->children[i];
    bool behind = passed || (later && !group->concurrent);
    if (!is_reached(check, child)) {
      if (behind)
        return refuse(check, child->path, "would lie behind the run's position, and never run");
      continue;
    }
    const Node *old = plan_find(&check->turn->program->plan, child->path);
    if (later && !group->concurrent && old->index > later->index)
      return refuse(check, child->path, "has been attempted, and has moved");
    if (!keeps_order(check, child, behind)) return false;
    later = old;
  }
  return true;
}

bool can_migrate(const Turn *turn, const Plan *target, Buffer *why) {
  const Check check = {turn, target, why};
  const RunState *state = turn->state;
  bool at_output = state_find(state, OUTPUT_PATH) != NULL;
  if (at_output && !target->nodes[0].asks)
    return refuse(&check, OUTPUT_PATH, "has been attempted, and is gone");
  bool all_passed = at_output || state->confirming || (state->ended_at && !is_stopping(turn));
  return keeps_reached_nodes(&check) && keeps_order(&check, &target->nodes[0], all_passed);
}
