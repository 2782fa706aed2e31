// Time, timers and chance, behind one interface so that the engine can run on virtual time.
// Times and durations are whole milliseconds; times count from the Unix epoch.
#pragma once

#include "base/bytes.h"

static constexpr int64_t NEVER = INT64_MAX;

// Embedded in its owner, who sets `fire` and stops the timer before freeing it.
typedef struct Timer {
  void (*fire)(struct Timer *);
  void *handle; // the clock's; null unless the timer is running
} Timer;

typedef struct Clock Clock;
struct Clock {
  int64_t (*now)(Clock *);    // for whatever is stored: the wall clock, but it does not go back
  int64_t (*wall)(Clock *);   // as it is, for signatures
  int64_t (*steady)(Clock *); // never jumps, for timeouts
  uint64_t (*random)(Clock *);
  void (*start)(Clock *, Timer *, int64_t delay_ms); // restarts a running timer
  void (*stop)(Clock *, Timer *);                    // harmless on one that is not running
};

// Reads "250ms", "30s", "1.5m", "2h", "7d" or a bare number of seconds, up to 100 years.
bool duration_parse(const char *text, int64_t *milliseconds);

typedef struct {
  char text[64];
} TimeText;

// RFC 3339 in UTC, with milliseconds.
TimeText time_format(int64_t unix_ms);

// Reads RFC 3339 in any zone, or a date as its first moment in UTC.
bool time_parse(const char *text, int64_t *unix_ms);

int64_t wall_clock_ms();
int64_t steady_clock_ms();
double steady_clock_seconds();
