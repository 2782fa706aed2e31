// See sight.h.
#include "engine/sight.h"

static bool precedes(const Node *other, const Node *reader, const Node *common, Phase phase) {
  if (!reader->parent || phase == PHASE_CONFIRM) return true; // these come after every action
  bool going_back = phase == PHASE_COMPENSATE;
  if (common == reader) return going_back || (reader->kind == NODE_MACHINE && other != reader);
  if (common == other || common->concurrent) return false;
  return going_back || other->index < reader->index;
}

static const Instance *descend(const RunState *state, const Node *node, const Instance *instance,
                               const Node *target);

static const Instance *descend_from_visits(const RunState *state, const Node *machine,
                                           const Visit *last, const Node *target) {
  const Node *body = machine->children[0];
  const Visit *visit =
      machine->rounds ? nullptr : visit_latest(last, plan_toward(body, target)->name);
  return visit ? descend(state, body, visit->instance, target) : nullptr;
}

static const Instance *descend(const RunState *state, const Node *node, const Instance *instance,
                               const Node *target) {
  if (!instance || node == target) return instance;
  if (node->kind == NODE_MACHINE)
    return instance->visits ? descend_from_visits(state, node, instance->visits->last, target)
                            : nullptr;
  char space[MAX_PATH_BYTES];
  const Node *child = plan_toward(node, target);
  Slice path = child->looped ? path_join(space, instance->path, child->name) : child->path;
  return descend(state, child, state_find(state, path), target);
}

static const Instance *find_earlier(const RunState *state, Place inside, const Node *other) {
  while (inside.node->parent && inside.node->parent->kind != NODE_MACHINE)
    inside = place_parent(inside);
  const Instance *own = inside.node->parent ? state_find(state, inside.path) : nullptr;
  return own ? descend_from_visits(state, inside.node->parent, own->visit->before, other) : nullptr;
}

static const Instance *locate(const RunState *state, Place reader, Phase phase, const Node *other) {
  Place common = reader.node->parent ? reader : (Place){reader.node, SLICE("")};
  while (!plan_contains(common.node, other)) common = place_parent(common);
  bool is_other_branch =
      common.node != other && common.node != reader.node && plan_picks(common.node);
  if (is_other_branch || !precedes(other, reader.node, common.node, phase))
    return find_earlier(state, common, other);
  if (!other->looped) return state_find(state, other->path);
  return descend(state, common.node, state_find(state, common.path), other);
}

const Instance *sight_find(const RunState *state, Place reader, Phase phase, const Node *other) {
  const Instance *found = other->detached ? nullptr : locate(state, reader, phase, other);
  if (!found || !state->has_caught) return found;
  for (const Instance *scope = found->parent; scope; scope = scope->parent)
    if (scope->caught && !path_is_within(reader.path, scope->path)) return nullptr;
  return found;
}

const Visit *sight_visit(const RunState *state, Place reader, bool rounds, bool asks) {
  if (asks && !rounds && reader.node->kind == NODE_MACHINE && !reader.node->rounds) {
    const Instance *machine = state_find(state, reader.path);
    return machine && machine->visits ? machine->visits->last : nullptr;
  }
  for (Place place = reader; place.node->looped; place = place_parent(place)) {
    const Node *above = place.node->parent;
    if (above->kind == NODE_MACHINE && above->rounds == rounds)
      return state_find(state, place.path)->visit;
  }
  return nullptr;
}
