// Private to state_apply, whose parts are: the run as a whole (apply.c), the tree of instances
// (apply_tree.c), the tracks of steps (apply_track.c), links to other runs (apply_link.c), and
// steered runs (apply_steering.c).
#pragma once

#include "engine/state.h"

static inline Failure copy_failure(RunState *state, const Failure *failure) {
  Arena *arena = &state->arena;
  return (Failure){failure->kind, arena_copy(arena, failure->code),
                   arena_copy(arena, failure->message)};
}

// apply_tree.c

// The instance at a path, which is made if need be, with those above it.
Instance *reach(RunState *state, Slice path);

void mark_begun(Instance *instance);
void mark_tried(Instance *instance, Phase phase);

// Closes the way forward at an instance and below.
void stop_tree(RunState *state, Instance *instance);

// Takes out the steps that a stepping run has only paused before.
void forget_untried(RunState *state);

void add_visit(RunState *state, Instance *instance, Slice input);

// For the EVENT_NODE_ types, and EVENT_PIVOT_REACHED.
void apply_to_node(RunState *state, const Event *event);

// apply_track.c

void apply_to_step(RunState *state, const Event *event);
void stop_tracks(RunState *state, Instance *instance);
void reopen_track(RunState *state, Track *track);
void drop_track(RunState *state, Track *track);

// apply_link.c

Link *new_link(RunState *state, Slice run);

// For the EVENT_NOTE_ types.
void apply_note(RunState *state, const Event *event);

// apply_steering.c

// False if it is an event like any other, or must also be applied as one.
bool apply_to_steering(RunState *state, const Event *event);
