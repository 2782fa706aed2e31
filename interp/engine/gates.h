// A gate for each service, which a pause or a breaker can shut.
//
// An attempt that meets a shut gate ends as held. That spends no retry, and its run is a row in the
// store until the gate opens. A breaker opens after many failures in a row, of more than one run.
// It then lets one call through now and then, from each held run in turn, and closes at the first
// that is answered. Pauses are stored; breakers start closed.
#pragma once

#include "store/store.h"

typedef struct Gates Gates;

#define PAUSE_RECORD SLICE("pause") // the kind of the store's record for a paused service

typedef struct {
  Slice service;
  int failures;    // in a row, to open the breaker; 0 for no breaker
  int64_t wait_ms; // between trial calls
} BreakerSettings;

// Whether a call would be held now.
bool gates_are_shut(const Gates *gates, Slice service);

bool gates_are_paused(const Gates *gates, Slice service);

// Lets one call pass, or says that it must be held. One that passes must be reported.
bool gates_admit(Gates *gates, Slice service);

// True if the breaker is open, so that this failure is the outage's and not the run's.
bool gates_report(Gates *gates, Slice service, Uuid run, bool answered_well);

void gates_configure(Gates *gates, BreakerSettings settings);

// Takes effect in memory; the caller has stored the record.
void gates_pause(Gates *gates, Slice service, bool paused);

void gates_set_pauses(Gates *gates, Slice records); // all the Records that there are

// Wakes the runs that another process has held, where this one's gate is not shut.
void gates_release(Gates *gates);

typedef struct {
  Slice service;
  bool paused, breaker_open;
  int failures_in_a_row;
} GateView;

// Adds a GateView for each gate.
void gates_list(const Gates *gates, Buffer *views);
