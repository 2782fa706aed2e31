// See plan_reader.h. The description is a JSON array of nodes, each parent before its children.
#include "script/plan_reader.h"

#include "base/fields.h"

static const char *const NODE_KIND_NAMES[] = {
    [NODE_TASK] = "task", [NODE_WAIT] = "wait", [NODE_GROUP] = "group", NULL};

static size_t length_of(json_object *array) {
  return array ? json_object_array_length(array) : 0;
}

static int retries_from(json_object *count) {
  return json_object_is_type(count, json_type_int) ? json_object_get_int(count) : DEFAULT_RETRIES;
}

static void read_policy(Plan *plan, Policy *policy, json_object *description) {
  json_object *retries = member(description, "retries"), *waits = member(description, "waits");
  *policy = (Policy){.present = description != NULL,
                     .timeout_ms = integer_member(description, "timeout"),
                     .shared_retries = retries_from(retries),
                     .first_wait_ms = integer_member(description, "first_wait"),
                     .wait_count = length_of(waits),
                     .callback_timeout_ms = integer_member(description, "callback_timeout"),
                     .redrive_ms = integer_member(description, "redrive")};
  for (int kind = FAILURE_TIMEOUT; kind < FAILURE_KIND_COUNT; kind++) {
    policy->retries[kind] = retries_from(member(retries, FAILURE_KIND_NAMES[kind]));
    policy->degrades[kind] =
        integer_member(member(description, "degrade"), FAILURE_KIND_NAMES[kind]);
  }
  int64_t *waits_ms = arena_allocate(&plan->arena, policy->wait_count * sizeof *waits_ms);
  for (size_t i = 0; i < policy->wait_count; i++)
    waits_ms[i] = json_object_get_int64(json_object_array_get_idx(waits, i));
  policy->waits_ms = waits_ms;
}

static void read_node(Plan *plan, Node *node, json_object *description) {
  node->kind = (NodeKind)number_of_name(NODE_KIND_NAMES, text_member(description, "kind"));
  node->path = arena_copy(&plan->arena, text_member(description, "path"));
  node->asks = integer_member(description, "asks");
  node->concurrent = integer_member(description, "concurrent");
  node->pivot = integer_member(description, "pivot");
  node->detached = integer_member(description, "detach");
  node->duration_ms = integer_member(description, "duration");
  node->signals = arena_copy(&plan->arena, text_member(description, "signals"));
  for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++)
    read_policy(plan, &node->policies[phase], member(description, PHASE_NAMES[phase]));

  plan->confirms |= node->policies[PHASE_CONFIRM].present;
  if (node->pivot || node->detached) plan->special[plan->special_count++] = node;

  json_object *children = member(description, "children");
  node->child_count = length_of(children);
  node->children = arena_allocate(&plan->arena, node->child_count * sizeof(Node *));
  for (size_t i = 0; i < node->child_count; i++) {
    Node *child = &plan->nodes[json_object_get_int(json_object_array_get_idx(children, i))];
    child->parent = node;
    node->children[i] = child;
  }
}

void plan_read(Plan *plan, const char *description) {
  json_object *nodes = must(json_tokener_parse(description));
  plan->node_count = length_of(nodes);
  plan->nodes = arena_allocate(&plan->arena, plan->node_count * sizeof(Node));
  plan->special = arena_allocate(&plan->arena, plan->node_count * sizeof(Node *));
  plan->deadline_ms = integer_member(json_object_array_get_idx(nodes, 0), "deadline");
  for (size_t i = 0; i < plan->node_count; i++) {
    plan->nodes[i].index = (int)i;
    read_node(plan, &plan->nodes[i], json_object_array_get_idx(nodes, i));
  }
  json_object_put(nodes);
}
