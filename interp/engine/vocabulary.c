// See vocabulary.h.
#include "engine/vocabulary.h"

const char *const PHASE_NAMES[PHASE_COUNT + 1] = {"", "action", "compensate", "confirm", "probe"};

const char *const FAILURE_KIND_NAMES[FAILURE_KIND_COUNT + 1] = {
    "", "timeout", "error", "unavailable", "conflict", "rejected", "bug", "deadline", "cancelled"};

const char *const EFFECT_NAMES[EFFECT_COUNT + 1] = {"", "none", "applied", "unknown"};

const char *const LEVEL_NAMES[LEVEL_COUNT + 1] = {"", "WARN", "ERROR", "CRITICAL"};

const char *const NOTE_NAMES[NOTE_KIND_COUNT + 1] = {
    "",     "start",     "pivot_allowed", "confirm", "roll_back", "retry", "pivot_asked",
    "done", "confirmed", "rolled_back",   "stuck",   "unstuck"};

const char *const FAULT_NAMES[FAULT_KIND_COUNT + 1] = {
    "",    "timeout",    "error",     "unavailable", "conflict", "rejected",
    "bug", "reply_lost", "duplicate", "late",        "slow"};

int number_of_name(const char *const names[], Slice name) {
  for (int i = 0; names[i]; i++)
    if (slice_equal(slice_of(names[i]), name)) return i;
  return 0;
}
