// See plan.h.
#include "engine/plan.h"

Place place_parent(Place place) {
  return (Place){place.node->parent, path_parent(place.path)};
}

Place plan_find(const Plan *plan, Slice path) {
  if (path_has_no_node(path)) return (Place){plan->nodes, path};
  Buffer pattern = {};
  if (path.size && memchr(path.data, '[', path.size)) path_add_pattern(&pattern, path);
  Slice wanted = pattern.data ? buffer_slice(&pattern) : path;
  const Node *node;
  HASH_FIND(hh, plan->by_path, wanted.data, wanted.size, node);
  buffer_free(&pattern);
  return (Place){node, path};
}

const Node *plan_child(const Node *group, Slice name) {
  for (size_t i = 0; i < group->child_count; i++)
    if (slice_equal(group->children[i]->name, name)) return group->children[i];
  return nullptr;
}

bool plan_picks(const Node *group) {
  if (group->kind != NODE_GROUP || !group->parent) return false;
  return group->asks || (group->parent->kind == NODE_MACHINE && !group->parent->rounds);
}

bool plan_contains(const Node *ancestor, const Node *node) {
  while (node && node != ancestor) node = node->parent;
  return node != nullptr;
}

const Node *plan_toward(const Node *ancestor, const Node *node) {
  while (node->parent != ancestor) node = node->parent;
  return node;
}

void plan_free(Plan *plan) {
  HASH_CLEAR(hh, plan->by_path);
  arena_free(&plan->arena);
}

bool plan_is_steered(const Plan *plan) {
  return plan->nodes[0].children[0]->steers;
}
