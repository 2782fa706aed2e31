// What events do to the tree of instances: its branches, visits and scopes. See fold.h.
#include "engine/fold.h"

#include <utlist.h>

void mark_begun(Instance *instance) {
  for (; instance && !instance->begun; instance = instance->parent) instance->begun = true;
}

void mark_tried(Instance *instance, Phase phase) {
  for (; instance && !instance->tried[phase]; instance = instance->parent) {
    instance->tried[phase] = true;
    if (instance->caught) return;
  }
}

Instance *reach(RunState *state, Slice path) {
  Instance *instance = state_find(state, path);
  if (instance) return instance;
  Instance *parent = path.size ? reach(state, path_parent(path)) : nullptr;
  instance = arena_allocate(&state->arena, sizeof *instance);
  instance->path = arena_copy(&state->arena, path);
  instance->parent = parent;
  instance->reached_seq = state->seq;
  instance->stopped = parent ? parent->stopped : state->failure.kind != FAILURE_NONE;
  if (!parent || parent->children_reached++) state->steps++;
  if (parent) DL_APPEND(parent->children, instance);
  HASH_ADD_KEYPTR(hh, state->instances, instance->path.data, path.size, instance);
  return instance;
}

// Takes an instance out of the tree, with the groups that were reached only through it.
static void forget(RunState *state, Instance *instance) {
  Instance *parent = instance->parent;
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it misreads uthash
  HASH_DEL(state->instances, instance);
  if (!parent || --parent->children_reached) state->steps--;
  if (!parent) return;
  DL_DELETE(parent->children, instance);
  if (!parent->children && !parent->picked.data && !parent->visit) forget(state, parent);
}

void forget_untried(RunState *state) {
  FOR_EACH_LIVE(track, state) {
    Instance *instance = track->instance;
    if (track->phase != PHASE_ACTION || !instance_is_untried(instance)) continue;
    drop_track(state, instance->tracks[PHASE_ACTION]);
    forget(state, instance);
  }
}

// Visits

// A copy of the list of the visit before, with this one in the place of its like.
static void list_latest(RunState *state, Visit *visit) {
  const Visit *before = visit->before;
  size_t count = before ? before->latest_count : 0;
  visit->latest = arena_allocate(&state->arena, (count + 1) * sizeof(Visit *));
  visit->latest[visit->latest_count++] = visit;
  for (size_t i = 0; i < count; i++)
    if (!slice_equal(before->latest[i]->instance->picked, visit->instance->picked))
      visit->latest[visit->latest_count++] = before->latest[i];
}

void add_visit(RunState *state, Instance *instance, Slice input) {
  Instance *machine = instance->parent;
  if (!machine->visits) machine->visits = arena_allocate(&state->arena, sizeof(Visits));
  Visits *visits = machine->visits;
  Visit *visit = instance->visit = arena_allocate(&state->arena, sizeof *visit);
  *visit = (Visit){instance, (int)machine->children_reached, arena_copy(&state->arena, input),
                   visits->last};
  if (instance->picked.data) list_latest(state, visit);
  visits->last = visit;
  DL_APPEND2(visits->queues[PHASE_ACTION], visit, prev[PHASE_ACTION], next[PHASE_ACTION]);
}

static void queue_to_undo(Visits *visits, Visit *visit) {
  DL_PREPEND2(visits->queues[PHASE_COMPENSATE], visit, prev[PHASE_COMPENSATE],
              next[PHASE_COMPENSATE]);
}

static void end_visit(Visits *visits, Visit *visit, Phase phase) {
  DL_DELETE2(visits->queues[phase], visit, prev[phase], next[phase]);
  if (phase != PHASE_ACTION) return;
  queue_to_undo(visits, visit);
  DL_APPEND2(visits->queues[PHASE_CONFIRM], visit, prev[PHASE_CONFIRM], next[PHASE_CONFIRM]);
}

// Those that were under way are undone first, and those that never began are dropped.
static void stop_visits(Visits *visits) {
  for (Visit *visit = visits->queues[PHASE_ACTION]; visit; visit = visit->next[PHASE_ACTION])
    if (visit->instance->children) queue_to_undo(visits, visit);
  visits->queues[PHASE_ACTION] = nullptr;
}

// Scopes

void stop_tree(RunState *state, Instance *instance) {
  if (!instance || instance->stopped) return;
  instance->stopped = true;
  stop_tracks(state, instance);
  if (instance->visits) stop_visits(instance->visits);
  for (Instance *child = instance->children; child; child = child->next) stop_tree(state, child);
}

static void catch_failure(RunState *state, Instance *scope, const Event *event) {
  scope->caught = arena_allocate(&state->arena, sizeof(Failure));
  *scope->caught = copy_failure(state, &event->failure);
  scope->caught_at = arena_copy(&state->arena, event->path);
  state->has_caught = true;
  stop_tree(state, scope);
}

static void end_node(RunState *state, Instance *instance, const Event *event) {
  if (instance->ended[event->phase]) return;
  instance->ended[event->phase] = true;
  if (instance->visit) end_visit(instance->parent->visits, instance->visit, event->phase);
  if (event->result.data) instance->result = arena_copy(&state->arena, event->result);
}

void apply_to_node(RunState *state, const Event *event) {
  Instance *instance = reach(state, event->type == EVENT_NODE_FAILED ? event->scope : event->path);
  mark_begun(instance);
  switch (event->type) {
  case EVENT_NODE_PASSED: instance->passed = true; break;
  case EVENT_NODE_ROUTED:
    instance->picked = arena_copy(&state->arena, event->child);
    if (path_is_visit(instance->path)) add_visit(state, instance, event->input);
    break;
  case EVENT_NODE_ENDED: end_node(state, instance, event); break;
  case EVENT_NODE_FAILED: catch_failure(state, instance, event); break;
  case EVENT_PIVOT_REACHED:
    instance->is_pivot = true;
    instance->pivot_before = state->latest_pivot;
    state->latest_pivot = instance;
    break;
  default: break;
  }
}
