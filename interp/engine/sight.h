// What a function may see of its run: only what is certain to have settled before it, so that what
// it sees never depends on scheduling, or on a crash.
#pragma once

#include "engine/plan.h"
#include "engine/state.h"

// The instance of `other` that a function of `reader` sees, or null.
//
// That is one which precedes it, in its own visit of each machine around it; or else, if the
// innermost of those is not one of rounds, one from its latest earlier visit that had it. Going
// back, a function also sees its own step and those after it. What a scope has rolled back is
// hidden from outside, except the scope itself.
const Instance *sight_find(const RunState *state, Place reader, Phase phase, const Node *other);

// The innermost visit around the reader, of a machine of rounds or of the other kind. A machine
// of the other kind that `asks` its own question gets its last visit. Null if there is none.
const Visit *sight_visit(const RunState *state, Place reader, bool rounds, bool asks);
