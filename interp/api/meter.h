// What a server has counted since it started, for /metrics and the console's charts. It counts only
// what is committed, and has no timer: a slot of a chart is begun by whatever first falls into it.
#pragma once

#include "base/histogram.h"
#include "engine/engine.h"

enum { CHART_SLOTS = 120, CHART_SLOT_MS = 5000, WINDOW_SLOTS = 60 };

// A count for each of the latest stretches of time.
typedef struct {
  int64_t latest; // the number of that stretch, from the epoch
  int64_t counts[CHART_SLOTS];
} Series;

int64_t series_count(const Series *series, int64_t slot);

typedef struct StepMeter {
  Slice path; // with no numbers in its brackets
  Histogram attempts[PHASE_COUNT];
  int64_t retries[PHASE_COUNT], failures[FAILURE_KIND_COUNT];
  UT_hash_handle hh;
} StepMeter;

typedef enum { UNDO_SUCCEEDED, UNDO_FAILED, UNDO_SKIPPED, UNDO_OUTCOMES } UndoOutcome;

typedef struct SagaMeter {
  Slice name;
  int64_t started, slow;
  Histogram completed, compensated;
  int64_t compensations[UNDO_OUTCOMES];
  StepMeter *steps;
  UT_hash_handle hh;
} SagaMeter;

typedef struct ServiceMeter {
  Slice name;
  int64_t answered, failed;
  Series calls, failures;
  UT_hash_handle hh;
} ServiceMeter;

typedef struct {
  double share;      // of compensations, that may fail without an alert
  int64_t window_ms; // 0 for no alert
} AlarmSettings;

typedef struct {
  Clock *clock;
  Arena arena;
  SagaMeter *sagas;
  ServiceMeter *services;
  size_t step_count;
  int64_t reloads, failed_reloads;

  Series started, completed, compensated, parked;
  struct {
    int64_t slot;
    Histogram runs;
  } latencies[CHART_SLOTS];

  AlarmSettings alarm;
  Series undone, not_undone; // in sixtieths of its window
  int64_t alarm_is_quiet_until;
} Meter;

Meter *meter_new(Clock *clock);
void meter_free(Meter *meter);
void meter_set_alarm(Meter *meter, AlarmSettings alarm);

typedef struct {
  int64_t failed, all;
} FailingShare;

// Its answer is 0 of 0, except once in a window when too many compensations have failed.
FailingShare meter_count_event(Meter *meter, const RunState *state, const Event *event);

void meter_count_call(Meter *meter, Slice service, bool answered_well);
