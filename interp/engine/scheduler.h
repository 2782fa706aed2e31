// Private to the engine: what engine.c, run.c, watch.c and waker.c share.
#pragma once

#include "engine/decide.h"
#include "engine/engine.h"

enum { STORE_RETRY_MS = 1000 };

// At most one store request is out for a run, and it decides nothing meanwhile. So its state is
// exactly the committed one whenever it is RUN_READY.
typedef enum {
  RUN_STALE, // its state is not to be trusted; load it once its attempts have finished
  RUN_LOADING,
  RUN_READY,
  RUN_COMMITTING,
} RunStage;

typedef struct Run {
  Engine *engine;
  RunState state;
  Program *program; // NULL until the run is driven
  RunStage stage;
  bool driven;        // else it is only looked at
  bool recovering;    // nothing has been decided since it was loaded
  bool pumping;       // run_pump is on the stack
  int64_t not_before; // after a store failure, when to try again, on the steady clock
  const Event *start; // of a new run, until its first decision
  Attempt *open, *finished;
  Watch *watches;
  Decision decision;
  StoreRequest request;
  Status stored_status;
  int64_t stored_wake_at;
  Timer timer;
  UT_hash_handle hh;
} Run;

// Loads parked runs as their wake times come, and everything unfinished at start.
typedef struct {
  Timer timer;
  int64_t next_at; // no parked run wakes earlier, leaving aside those that a sweep has yet to reach
  bool sweeping;
  StoreRequest request;
  StoreWakes page;
} Waker;

struct Engine {
  EngineOptions options;
  EngineMode mode;
  Run *runs; // by id
  Uuid last_id;
  Waker waker;
};

// run.c

// The run in memory; a stale one is put there if need be.
Run *run_obtain(Engine *engine, Uuid id);

// Does whatever the run can do now. It may be freed by the time this returns.
void run_pump(Run *run);

void run_abandon(Run *run);

// watch.c

void watch_attach(Watch *watch, Run *run);

// Hands the watches of a start to the run that holds its business key.
void watches_redirect(Run *from, Run *to);

void watches_fail(Run *run, WatchResult result, const char *error);

// Answers those that need wait no longer, and has the run driven for those that do.
void watches_review(Run *run);

// waker.c

void waker_start(Engine *engine);
void waker_expect(Engine *engine, int64_t wake_at);
