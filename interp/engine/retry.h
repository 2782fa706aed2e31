// Whether a failed attempt is tried again, and how soon.
#pragma once

#include "engine/plan.h"
#include "engine/state.h"

// `track` does not count the new failure yet.
bool retry_is_left(const Policy *policy, const Track *track, FailureKind kind);

int64_t retry_wait_ms(const Policy *policy, const Track *track, uint64_t random);
