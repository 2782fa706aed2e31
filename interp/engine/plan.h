// A plan is the declared shape of one version of a saga: a tree of nodes, which never changes.
// The functions inside it stay with the script runner, which knows each node by its index.
#pragma once

#include "engine/vocabulary.h"

enum { DEFAULT_RETRIES = -1 };

// How one phase of a step is tried.
typedef struct {
  bool present; // the step has a function for this phase
  int64_t timeout_ms;
  int shared_retries;              // one budget for timeout, error and unavailable together
  int retries[FAILURE_KIND_COUNT]; // else one for each kind; either may be DEFAULT_RETRIES
  int64_t first_wait_ms;           // doubled for each retry, unless `waits_ms` lists them
  const int64_t *waits_ms;
  size_t wait_count;
  int64_t callback_timeout_ms;

  // Once it is a dead letter:
  int64_t redrive_ms;                // the first wait before a new try; 0 leaves it to an operator
  bool degrades[FAILURE_KIND_COUNT]; // the steps behind it go on
} Policy;

typedef enum { NODE_TASK, NODE_WAIT, NODE_GROUP } NodeKind;

typedef struct Node {
  NodeKind kind;
  int index;  // in Plan.nodes, which is in the order of the script
  Slice path; // names from the root, joined by dots; empty for the root
  const struct Node *parent;
  bool asks; // the script is asked for a wait's duration, or for the root's output

  Policy policies[PHASE_COUNT]; // task
  bool pivot, detached;         // task
  int64_t duration_ms;          // wait; for signals, 0 is for ever
  Slice signals;   // wait: the NUL-terminated names of those that end it; absent for a sleep
  bool concurrent; // group
  const struct Node **children; // group; never empty
  size_t child_count;
} Node;

typedef struct {
  Arena arena;
  Node *nodes; // the first is the root, an ordered group
  size_t node_count;
  int64_t deadline_ms;  // 0 for none
  bool confirms;        // some step does
  const Node **special; // the pivots and the detached steps
  size_t special_count;
} Plan;

// The output function has no node of its own. Where it needs a path, it has this one.
#define OUTPUT_PATH SLICE("output")

// The path under which a node's progress is kept.
static inline Slice node_path(const Node *node) {
  return node->parent ? node->path : OUTPUT_PATH;
}

// By node_path. NULL if there is none.
const Node *plan_find(const Plan *plan, Slice path);

// Whether a function of `reader` may see the result of `other`: only if `other` is certain to have
// settled first, so that what it sees never depends on scheduling.
bool plan_precedes(const Node *other, const Node *reader, Phase phase);
