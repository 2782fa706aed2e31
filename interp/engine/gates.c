// See gates.h.
#include "engine/scheduler.h"

#include <stdlib.h>

// Released runs are loaded this many at a time, so that they do not flood the service's queue.
enum { RELEASED_AT_ONCE = 1024 };

typedef struct Gate {
  Buffer service;
  BreakerSettings breaker;
  bool paused, open, trial_due;
  int failures_in_a_row;
  Uuid first_to_fail;
  Timer trial_timer;
  Waker waker;
  UT_hash_handle hh;
} Gate;

static Gate *find_gate(const Gates *gates, Slice service) {
  Gate *gate;
  HASH_FIND(hh, gates->all, service.data, service.size, gate);
  return gate;
}

static void arm_trial(Gate *gate) {
  Clock *clock = gate->waker.engine->options.clock;
  clock->start(clock, &gate->trial_timer, gate->breaker.wait_ms);
}

// It fires again and again, since the run that it wakes may no longer want the service.
static void on_trial_due(Timer *timer) {
  Gate *gate = CONTAINER_OF(timer, Gate, trial_timer);
  gate->trial_due = true;
  arm_trial(gate);
  if (!gate->paused) waker_release(&gate->waker, false);
}

static Gate *obtain_gate(Gates *gates, Slice service) {
  Gate *gate = find_gate(gates, service);
  if (gate) return gate;
  gate = NEW(Gate);
  buffer_add_slice(&gate->service, service);
  gate->trial_timer.fire = on_trial_due;
  waker_init(&gate->waker, CONTAINER_OF(gates, Engine, gates), RELEASED_AT_ONCE);
  gate->waker.page.held_for = buffer_slice(&gate->service);
  HASH_ADD_KEYPTR(hh, gates->all, gate->service.data, service.size, gate);
  return gate;
}

static bool is_shut(const Gate *gate) {
  return gate && (gate->paused || (gate->open && !gate->trial_due));
}

bool gates_are_shut(const Gates *gates, Slice service) {
  return is_shut(find_gate(gates, service));
}

bool gates_are_paused(const Gates *gates, Slice service) {
  const Gate *gate = find_gate(gates, service);
  return gate && gate->paused;
}

bool gates_admit(Gates *gates, Slice service) {
  Gate *gate = find_gate(gates, service);
  if (is_shut(gate)) return false;
  if (gate) gate->trial_due = false;
  return true;
}

static void set_breaker(Gate *gate, bool open) {
  const EngineOptions *options = &gate->waker.engine->options;
  gate->open = open;
  gate->trial_due = false;
  if (open) {
    arm_trial(gate);
  } else {
    options->clock->stop(options->clock, &gate->trial_timer);
    if (!gate->paused) waker_release(&gate->waker, true);
  }
  options->reporter->breaker_changed(options->reporter, buffer_slice(&gate->service), open);
}

bool gates_report(Gates *gates, Slice service, Uuid run, bool answered_well) {
  Reporter *reporter = CONTAINER_OF(gates, Engine, gates)->options.reporter;
  reporter->call_ended(reporter, service, answered_well);
  Gate *gate = find_gate(gates, service);
  if (!gate || !gate->breaker.failures) return false;
  gate->failures_in_a_row = answered_well ? 0 : gate->failures_in_a_row + 1;
  if (gate->failures_in_a_row == 1) gate->first_to_fail = run;
  // One run's failures may be its own fault, and its retries are there to end them.
  bool many = gate->failures_in_a_row >= gate->breaker.failures;
  bool open = many && (gate->open || !uuid_equal(run, gate->first_to_fail));
  if (open != gate->open) set_breaker(gate, open);
  return open;
}

void gates_configure(Gates *gates, BreakerSettings settings) {
  Gate *gate = obtain_gate(gates, settings.service);
  gate->breaker = (BreakerSettings){ABSENT, settings.failures, settings.wait_ms};
  if (gate->open && !settings.failures) set_breaker(gate, false);
}

void gates_pause(Gates *gates, Slice service, bool paused) {
  Gate *gate = obtain_gate(gates, service);
  gate->paused = paused;
  if (!paused && !gate->open) waker_release(&gate->waker, true);
}

void gates_list(const Gates *gates, Buffer *views) {
  for (const Gate *gate = gates->all; gate; gate = gate->hh.next) {
    GateView view = {buffer_slice(&gate->service), gate->paused, gate->open,
                     gate->failures_in_a_row};
    buffer_add(views, &view, sizeof view);
  }
}

void gates_set_pauses(Gates *gates, Slice records) {
  FOR_EACH (const Record, record, records) obtain_gate(gates, record->name);
  for (Gate *gate = gates->all; gate; gate = gate->hh.next) {
    bool paused = false;
    FOR_EACH (const Record, record, records)
      paused |= slice_equal(record->name, buffer_slice(&gate->service));
    if (paused != gate->paused) gates_pause(gates, buffer_slice(&gate->service), paused);
  }
}

void gates_release(Gates *gates) {
  for (Gate *gate = gates->all; gate; gate = gate->hh.next)
    if (!gate->paused && !gate->open) waker_release(&gate->waker, true);
}

static void on_pauses_read(StoreRequest *request) {
  Gates *gates = CONTAINER_OF(request, Gates, request);
  gates_set_pauses(gates, buffer_slice(&request->rows));
  store_request_clear(request);
  gates_release(gates);
}

// The store answers in order, so the pauses are known before any attempt starts.
void gates_start(Gates *gates) {
  const EngineOptions *options = &CONTAINER_OF(gates, Engine, gates)->options;
  for (size_t i = 0; i < options->breaker_count; i++) gates_configure(gates, options->breakers[i]);
  gates->request = (StoreRequest){STORE_RECORDS, .record = {PAUSE_RECORD}, .done = on_pauses_read};
  options->store->submit(options->store, &gates->request);
}

void gates_free(Gates *gates) {
  Clock *clock = CONTAINER_OF(gates, Engine, gates)->options.clock;
  Gate *gate = gates->all;
  HASH_CLEAR(hh, gates->all);
  for (Gate *next; gate; gate = next) {
    next = gate->hh.next;
    clock->stop(clock, &gate->trial_timer);
    waker_free(&gate->waker);
    buffer_free(&gate->service);
    free(gate);
  }
  store_request_clear(&gates->request);
}
