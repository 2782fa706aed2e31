// See meter.h.
#include "api/meter.h"

#include <stdlib.h>

// Further steps share one series for each saga, so that a scrape stays small.
enum { MOST_STEPS = 2000 };

int64_t series_count(const Series *series, int64_t slot) {
  bool is_kept = slot <= series->latest && slot > series->latest - CHART_SLOTS;
  return is_kept ? series->counts[slot % CHART_SLOTS] : 0;
}

static void series_add(Series *series, int64_t slot) {
  if (slot < series->latest - CHART_SLOTS || slot > series->latest + CHART_SLOTS)
    *series = (Series){slot};
  while (series->latest < slot) series->counts[++series->latest % CHART_SLOTS] = 0;
  series->counts[slot % CHART_SLOTS]++;
}

Meter *meter_new(Clock *clock) {
  Meter *meter = NEW(Meter);
  meter->clock = clock;
  arena_init(&meter->arena);
  return meter;
}

void meter_free(Meter *meter) {
  if (!meter) return;
  for (SagaMeter *saga = meter->sagas; saga; saga = saga->hh.next) HASH_CLEAR(hh, saga->steps);
  HASH_CLEAR(hh, meter->sagas);
  HASH_CLEAR(hh, meter->services);
  arena_free(&meter->arena);
  free(meter);
}

void meter_set_alarm(Meter *meter, AlarmSettings alarm) {
  meter->alarm = alarm;
}

static SagaMeter *obtain_saga(Meter *meter, Slice name) {
  SagaMeter *saga;
  HASH_FIND(hh, meter->sagas, name.data, name.size, saga);
  if (saga) return saga;
  saga = arena_allocate(&meter->arena, sizeof *saga);
  saga->name = arena_copy(&meter->arena, name);
  HASH_ADD_KEYPTR(hh, meter->sagas, saga->name.data, name.size, saga);
  return saga;
}

static StepMeter *obtain_step(Meter *meter, SagaMeter *saga, Slice pattern) {
  StepMeter *step;
  HASH_FIND(hh, saga->steps, pattern.data, pattern.size, step);
  if (step) return step;
  if (pattern.size && meter->step_count >= MOST_STEPS) return obtain_step(meter, saga, SLICE(""));
  meter->step_count++;
  step = arena_allocate(&meter->arena, sizeof *step);
  step->path = arena_copy(&meter->arena, pattern);
  HASH_ADD_KEYPTR(hh, saga->steps, step->path.data, pattern.size, step);
  return step;
}

static void count_attempt(Meter *meter, const RunState *state, const Event *event) {
  const Track *track = instance_track(state_find(state, event->path), event->phase);
  if (!track->opened_at) return; // such as a wait that has timed out
  Buffer pattern = {};
  if (memchr(event->path.data, '[', event->path.size)) path_add_pattern(&pattern, event->path);
  StepMeter *step = obtain_step(meter, obtain_saga(meter, state->saga),
                                pattern.data ? buffer_slice(&pattern) : event->path);
  buffer_free(&pattern);
  if (event->type == EVENT_ATTEMPT_STARTED) {
    step->retries[event->phase] += track->failure.kind != FAILURE_NONE;
    return;
  }
  histogram_add(&step->attempts[event->phase], (double)track->took_ms / 1000);
  step->failures[event->failure.kind]++;
}

static void count_end(Meter *meter, const RunState *state, const Event *event) {
  SagaMeter *saga = obtain_saga(meter, state->saga);
  bool is_completed = event->type == EVENT_RUN_COMPLETED;
  double seconds = (double)(event->at - state->created_at) / 1000;
  int64_t slot = event->at / CHART_SLOT_MS;
  histogram_add(is_completed ? &saga->completed : &saga->compensated, seconds);
  series_add(is_completed ? &meter->completed : &meter->compensated, slot);
  Histogram *latency = &meter->latencies[slot % CHART_SLOTS].runs;
  if (meter->latencies[slot % CHART_SLOTS].slot != slot) *latency = (Histogram){};
  meter->latencies[slot % CHART_SLOTS].slot = slot;
  histogram_add(latency, (double)state->busy_ms / 1000);
}

static FailingShare check_alarm(Meter *meter, int64_t now, bool has_failed) {
  int64_t slot = now / (meter->alarm.window_ms / WINDOW_SLOTS + 1);
  series_add(has_failed ? &meter->not_undone : &meter->undone, slot);
  if (!has_failed || now < meter->alarm_is_quiet_until) return (FailingShare){};
  FailingShare share = {};
  for (int64_t each = slot - WINDOW_SLOTS + 1; each <= slot; each++) {
    share.failed += series_count(&meter->not_undone, each);
    share.all += series_count(&meter->not_undone, each) + series_count(&meter->undone, each);
  }
  if ((double)share.failed <= meter->alarm.share * (double)share.all) return (FailingShare){};
  meter->alarm_is_quiet_until = now + meter->alarm.window_ms;
  return share;
}

// A compensation has failed when it has no retry left.
static FailingShare count_compensation(Meter *meter, const RunState *state, const Event *event) {
  UndoOutcome outcome = event->type == EVENT_ATTEMPT_SUCCEEDED ? UNDO_SUCCEEDED
                        : event->type == EVENT_STEP_SKIPPED    ? UNDO_SKIPPED
                                                               : UNDO_FAILED;
  if (event->phase != PHASE_COMPENSATE || event->wake_at) return (FailingShare){};
  obtain_saga(meter, state->saga)->compensations[outcome]++;
  if (!meter->alarm.window_ms || outcome == UNDO_SKIPPED) return (FailingShare){};
  return check_alarm(meter, event->at, outcome == UNDO_FAILED);
}

FailingShare meter_count_event(Meter *meter, const RunState *state, const Event *event) {
  switch (event->type) {
  case EVENT_RUN_STARTED:
    obtain_saga(meter, state->saga)->started++;
    series_add(&meter->started, event->at / CHART_SLOT_MS);
    break;
  case EVENT_RUN_COMPLETED:
  case EVENT_RUN_COMPENSATED: count_end(meter, state, event); break;
  case EVENT_RUN_SLOW: obtain_saga(meter, state->saga)->slow++; break;
  case EVENT_STEP_PARKED: series_add(&meter->parked, event->at / CHART_SLOT_MS); break;
  case EVENT_ATTEMPT_STARTED:
    if (event->attempt > 1) count_attempt(meter, state, event);
    break;
  case EVENT_ATTEMPT_SUCCEEDED:
  case EVENT_ATTEMPT_FAILED: count_attempt(meter, state, event); [[fallthrough]];
  case EVENT_STEP_OVERRULED:
  case EVENT_STEP_SKIPPED: return count_compensation(meter, state, event);
  default: break;
  }
  return (FailingShare){};
}

void meter_count_call(Meter *meter, Slice name, bool answered_well) {
  ServiceMeter *service;
  HASH_FIND(hh, meter->services, name.data, name.size, service);
  if (!service) {
    service = arena_allocate(&meter->arena, sizeof *service);
    service->name = arena_copy(&meter->arena, name);
    HASH_ADD_KEYPTR(hh, meter->services, service->name.data, name.size, service);
  }
  int64_t slot = meter->clock->now(meter->clock) / CHART_SLOT_MS;
  ++*(answered_well ? &service->answered : &service->failed);
  series_add(&service->calls, slot);
  if (!answered_well) series_add(&service->failures, slot);
}
