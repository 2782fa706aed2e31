// See plan.h.
#include "engine/plan.h"

static bool contains(const Node *ancestor, const Node *node) {
  while (node && node != ancestor) node = node->parent;
  return node != NULL;
}

bool plan_precedes(const Node *other, const Node *reader, Phase phase) {
  if (!reader->parent) return true; // the output comes after everything
  bool going_back = phase == PHASE_COMPENSATE;
  if (other == reader) return going_back;
  const Node *common = other;
  while (!contains(common, reader)) common = common->parent;
  if (common == other || common->concurrent) return false;
  return going_back || other->index < reader->index;
}
