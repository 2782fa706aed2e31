// A clock whose time moves only when it is told to, and whose chance comes from a seed.
#pragma once

#include "base/clock.h"

typedef struct {
  Clock clock;
  int64_t now;
  int64_t skew; // how far the wall clock has jumped ahead of that
  unsigned short random_state[3];
  struct Alarm *alarms; // by time; among equals, in the order that they were set
} VirtualClock;

void virtual_clock_init(VirtualClock *clock, int64_t now, uint64_t seed);

// Moves to the first timer and fires it, unless it lies after `limit`.
bool virtual_clock_step(VirtualClock *clock, int64_t limit);
