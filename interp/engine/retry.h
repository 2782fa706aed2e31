// What follows from each kind of failure: retries and their waits, redrives, and alert levels.
#pragma once

#include "engine/plan.h"
#include "engine/state.h"

// `track` does not count the new failure yet.
bool retry_is_left(const Policy *policy, const Track *track, FailureKind kind);

int64_t retry_wait_ms(const Policy *policy, const Track *track, uint64_t random);

// For a track that is about to be parked. 0 leaves it to an operator.
int64_t redrive_wait_ms(const Policy *policy, const Track *track, FailureKind kind,
                        uint64_t random);

AlertLevel alert_level(FailureKind kind);

// Whether it may go away by itself: timeout, error and unavailable.
bool failure_is_passing(FailureKind kind);
