// See retry.h.
#include "engine/retry.h"

enum { LONGEST_BACKOFF_MS = 60 * 1000, LONGEST_REDRIVE_MS = 3600 * 1000 };

static const struct {
  int retries;
  AlertLevel level;
  bool passing;
} KINDS[FAILURE_KIND_COUNT] = {
    [FAILURE_TIMEOUT] = {3, LEVEL_WARN, true},       [FAILURE_ERROR] = {2, LEVEL_ERROR, true},
    [FAILURE_UNAVAILABLE] = {5, LEVEL_ERROR, true},  [FAILURE_CONFLICT] = {1, LEVEL_WARN, false},
    [FAILURE_REJECTED] = {0, LEVEL_CRITICAL, false}, [FAILURE_BUG] = {0, LEVEL_CRITICAL, false},
};

AlertLevel alert_level(FailureKind kind) {
  return KINDS[kind].level;
}

bool failure_is_passing(FailureKind kind) {
  return KINDS[kind].passing;
}

bool retry_is_left(const Policy *policy, const Track *track, FailureKind kind) {
  const int *spent = track->failures;
  if (track->is_letter) return false; // a redrive is one try
  if (KINDS[kind].passing && policy->shared_retries != DEFAULT_RETRIES)
    return spent[FAILURE_TIMEOUT] + spent[FAILURE_ERROR] + spent[FAILURE_UNAVAILABLE] <
           policy->shared_retries;
  int budget = policy->retries[kind];
  return spent[kind] < (budget == DEFAULT_RETRIES ? KINDS[kind].retries : budget);
}

// `first`, doubled `times` times up to a cap, then moved by up to a quarter either way, so that
// runs which failed together do not come back together.
static int64_t doubled_wait(int64_t first, size_t times, int64_t cap, uint64_t random) {
  int64_t wait = first;
  while (times-- > 0 && wait > 0 && wait < cap) wait = wait * 2 < cap ? wait * 2 : cap;
  return wait - wait / 4 + (int64_t)(random % (uint64_t)(wait / 2 + 1));
}

int64_t retry_wait_ms(const Policy *policy, const Track *track, uint64_t random) {
  size_t earlier = 0;
  for (int kind = 0; kind < FAILURE_KIND_COUNT; kind++) earlier += (size_t)track->failures[kind];
  if (policy->wait_count)
    return policy->waits_ms[earlier < policy->wait_count ? earlier : policy->wait_count - 1];
  return doubled_wait(policy->first_wait_ms, earlier, LONGEST_BACKOFF_MS, random);
}

int64_t redrive_wait_ms(const Policy *policy, const Track *track, FailureKind kind,
                        uint64_t random) {
  if (!policy->redrive_ms || !(KINDS[kind].passing || track->detached)) return 0;
  return doubled_wait(policy->redrive_ms, (size_t)track->times_parked, LONGEST_REDRIVE_MS, random);
}
