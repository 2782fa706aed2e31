// See plan.h.
#include "engine/plan.h"

static bool contains(const Node *ancestor, const Node *node) {
  while (node && node != ancestor) node = node->parent;
  return node != NULL;
}

bool plan_precedes(const Node *other, const Node *reader, Phase phase) {
  if (other->detached) return false;
  if (!reader->parent || phase == PHASE_CONFIRM) return true; // these come after every action
  bool going_back = phase == PHASE_COMPENSATE;
  if (other == reader) return going_back;
  const Node *common = other;
  while (!contains(common, reader)) common = common->parent;
  if (common == other || common->concurrent) return false;
  return going_back || other->index < reader->index;
}

const Node *plan_find(const Plan *plan, Slice path) {
  for (size_t i = plan->node_count; i-- > 0;)
    if (slice_equal(node_path(&plan->nodes[i]), path)) return &plan->nodes[i];
  return NULL;
}
