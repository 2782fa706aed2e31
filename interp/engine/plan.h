// A plan is the declared shape of one version of a saga: a tree of nodes, which never changes.
// The functions inside it stay with the script runner, which knows each node by its index.
#pragma once

#include "engine/path.h"
#include "engine/vocabulary.h"

#include <uthash.h>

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

// A machine has one child, a group, and visits it as often as its question says.
typedef enum { NODE_TASK, NODE_WAIT, NODE_GROUP, NODE_MACHINE } NodeKind;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields are grouped by meaning
typedef struct Node {
  NodeKind kind;
  int index;   // in Plan.nodes, which is in the order of the script
  Slice name;  // empty for the root, and for a machine's group
  Slice path;  // as a pattern, with no numbers in its brackets
  bool looped; // it is inside a machine, so each of its instances has a path of its own
  const struct Node *parent;

  // The script is asked for a wait's duration, a task's input for its saga, the one child that a
  // group runs, a machine's next visits, or the root's output.
  bool asks;
  bool guarded;                     // it is first asked whether to run the node at all
  bool catches[FAILURE_KIND_COUNT]; // these failures roll back this node alone
  bool holds[PHASE_COUNT];          // it, or a node under it, has a function for this phase

  Policy policies[PHASE_COUNT]; // task
  bool pivot, detached;         // task
  Slice saga;                   // task: if present, its work is a run of this saga
  bool bars_pivots;             // task: something that can still fail stands around or beside it
  int64_t duration_ms;          // wait; for signals, 0 is for ever
  Slice signals;      // wait: the NUL-terminated names of those that end it; absent for a sleep
  bool concurrent;    // group
  size_t concurrency; // machine: how many visits may be under way
  bool rounds;        // machine: its visits see nothing of each other
  bool steers;        // machine: it is the root's only child. See steering.c
  Slice remembered;   // steered machine: NUL-terminated, what its memory may refer to
  const struct Node **children; // never empty for a group or machine, but for a steered one's
  size_t child_count;
  UT_hash_handle hh;
} Node;

typedef struct {
  Arena arena;
  Node *nodes; // the first is the root, an ordered group
  size_t node_count;
  Node *by_path;
  int64_t deadline_ms; // 0 for none
  bool locks;          // the script is asked for a lock's value
  uint64_t listened;   // a bit for each type of event that the script is told of
  const Node **pivots;
  size_t pivot_count;
} Plan;

// One instance of a node, which the run need not have reached.
typedef struct {
  const Node *node;
  Slice path;
} Place;

// These have no node of their own, and their place is the root with this path: the output function,
// and a second wait for the run's lock.
#define OUTPUT_PATH SLICE("output")
#define LOCK_PATH SLICE("[lock]")

static inline bool path_has_no_node(Slice path) {
  return slice_equal(path, OUTPUT_PATH) || slice_equal(path, LOCK_PATH);
}

Place place_parent(Place place); // not of the root

// The place's node is null if the plan has none for that path.
Place plan_find(const Plan *plan, Slice path);

// Null if the group has no child of that name.
const Node *plan_child(const Node *group, Slice name);

// Whether a group runs one of its children, and not all.
bool plan_picks(const Node *group);

bool plan_is_steered(const Plan *plan);

bool plan_contains(const Node *ancestor, const Node *node);

// The child of `ancestor` on the way down to `node`.
const Node *plan_toward(const Node *ancestor, const Node *node);

void plan_free(Plan *plan);
