// See plan_reader.h. The description is a JSON array of nodes, each parent before its children.
#include "script/plan_reader.h"

#include "base/fields.h"
#include "engine/event.h"

static const char *const NODE_KIND_NAMES[] = {[NODE_TASK] = "task",
                                              [NODE_WAIT] = "wait",
                                              [NODE_GROUP] = "group",
                                              [NODE_MACHINE] = "machine",
                                              nullptr};

static size_t length_of(json_object *array) {
  return array ? json_object_array_length(array) : 0;
}

static int retries_from(json_object *count) {
  return json_object_is_type(count, json_type_int) ? json_object_get_int(count) : DEFAULT_RETRIES;
}

static void read_kinds(bool kinds[FAILURE_KIND_COUNT], json_object *set) {
  for (int kind = FAILURE_TIMEOUT; kind < FAILURE_KIND_COUNT; kind++)
    kinds[kind] = integer_member(set, FAILURE_KIND_NAMES[kind]);
}

static void read_policy(Plan *plan, Policy *policy, json_object *description) {
  json_object *retries = member(description, "retries"), *waits = member(description, "waits");
  *policy = (Policy){.present = description != nullptr,
                     .timeout_ms = integer_member(description, "timeout"),
                     .shared_retries = retries_from(retries),
                     .first_wait_ms = integer_member(description, "first_wait"),
                     .wait_count = length_of(waits),
                     .callback_timeout_ms = integer_member(description, "callback_timeout"),
                     .redrive_ms = integer_member(description, "redrive")};
  for (int kind = FAILURE_TIMEOUT; kind < FAILURE_KIND_COUNT; kind++)
    policy->retries[kind] = retries_from(member(retries, FAILURE_KIND_NAMES[kind]));
  read_kinds(policy->degrades, member(description, "degrade"));
  int64_t *waits_ms = arena_allocate(&plan->arena, policy->wait_count * sizeof *waits_ms);
  for (size_t i = 0; i < policy->wait_count; i++)
    waits_ms[i] = json_object_get_int64(json_object_array_get_idx(waits, i));
  policy->waits_ms = waits_ms;
}

static void read_node(Plan *plan, Node *node, json_object *description) {
  node->kind = (NodeKind)number_of_name(NODE_KIND_NAMES, text_member(description, "kind"));
  node->path = arena_copy(&plan->arena, text_member(description, "path"));
  node->name = arena_copy(&plan->arena, text_member(description, "name"));
  node->looped = memchr(node->path.data, '[', node->path.size) != nullptr;
  node->asks = integer_member(description, "asks");
  node->guarded = integer_member(description, "guarded");
  read_kinds(node->catches, member(description, "catches"));
  node->saga = arena_copy(&plan->arena, text_member(description, "saga"));
  node->bars_pivots = integer_member(description, "bars_pivots");
  node->concurrency = (size_t)integer_member(description, "concurrency");
  node->rounds = integer_member(description, "rounds");
  node->steers = integer_member(description, "steers");
  node->concurrent = integer_member(description, "concurrent");
  node->pivot = integer_member(description, "pivot");
  node->detached = integer_member(description, "detach");
  node->duration_ms = integer_member(description, "duration");
  node->remembered = arena_copy(&plan->arena, text_member(description, "remembered"));
  node->signals = arena_copy(&plan->arena, text_member(description, "signals"));
  for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++)
    read_policy(plan, &node->policies[phase], member(description, PHASE_NAMES[phase]));

  HASH_ADD_KEYPTR(hh, plan->by_path, node->path.data, node->path.size, node);
  if (node->pivot) plan->pivots[plan->pivot_count++] = node;

  json_object *children = member(description, "children");
  node->child_count = length_of(children);
  node->children = arena_allocate(&plan->arena, node->child_count * sizeof(Node *));
  for (size_t i = 0; i < node->child_count; i++) {
    Node *child = &plan->nodes[json_object_get_int(json_object_array_get_idx(children, i))];
    child->parent = node;
    node->children[i] = child;
  }
}

static void read_root(Plan *plan, json_object *description) {
  static_assert(EVENT_TYPE_COUNT <= 64, "Plan.listened has a bit for each type");
  plan->deadline_ms = integer_member(description, "deadline");
  plan->locks = integer_member(description, "locks");
  for (int type = EVENT_NONE + 1; type < EVENT_TYPE_COUNT; type++)
    if (integer_member(member(description, "listened"), EVENT_NAMES[type]))
      plan->listened |= (uint64_t)1 << type;
}

static void note_holdings(Plan *plan) {
  for (size_t i = plan->node_count; i-- > 0;) {
    Node *node = &plan->nodes[i];
    for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++) {
      node->holds[phase] |= node->policies[phase].present;
      if (node->parent) plan->nodes[node->parent->index].holds[phase] |= node->holds[phase];
    }
  }
}

void plan_read(Plan *plan, const char *description) {
  json_object *nodes = must(json_tokener_parse(description));
  plan->node_count = length_of(nodes);
  plan->nodes = arena_allocate(&plan->arena, plan->node_count * sizeof(Node));
  plan->pivots = arena_allocate(&plan->arena, plan->node_count * sizeof(Node *));
  read_root(plan, json_object_array_get_idx(nodes, 0));
  for (size_t i = 0; i < plan->node_count; i++) {
    plan->nodes[i].index = (int)i;
    read_node(plan, &plan->nodes[i], json_object_array_get_idx(nodes, i));
  }
  note_holdings(plan);
  json_object_put(nodes);
}
