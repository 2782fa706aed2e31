// The engine: drives runs over a clock, a store and a script runner, all on one thread.
//
// The store is the truth. The engine holds only the runs that are busy or watched; the others are
// rows with a wake time. It reports nothing and starts no attempt until the store has committed it.
#pragma once

#include "engine/runner.h"
#include "store/store.h"

typedef struct Engine Engine;

typedef struct {
  Clock *clock;
  Store *store;
  Runner *runner;
  bool drives_all; // else only the runs that it starts or is asked to wait for
  size_t max_active_runs;
  void (*on_commit)(const RunState *state, Slice events); // optional
} EngineOptions;

typedef enum {
  WATCH_OK,
  WATCH_NOT_FOUND,
  WATCH_KEY_REUSED, // the business key belongs to a run with another input
  WATCH_FULL,       // too many active runs; nothing was stored
  WATCH_DRAINING,   // nothing was stored
  WATCH_FAILED,     // the store failed; a start may or may not have been stored
} WatchResult;

// A request for one look at a run's committed state. `done` is called once, perhaps at once.
typedef struct Watch {
  int64_t wait_ms;   // hold the answer this long, unless the run settles
  int64_t until_seq; // if not 0, or its journal is this long
  // `state` comes with WATCH_OK and WATCH_KEY_REUSED, `error` with WATCH_FAILED.
  void (*done)(struct Watch *, WatchResult, const RunState *state, const char *error);

  // The engine's:
  struct Run *run;
  Timer timer;
  Buffer expected_input;
  struct Watch *prev, *next;
} Watch;

// With `drives_all`, recovery begins at once.
Engine *engine_new(EngineOptions options);

// Stops dead, as a crash would: open attempts are abandoned and watches are answered with
// WATCH_FAILED. The store must not answer any request afterwards.
void engine_free(Engine *engine);

// Starts a run, or finds the one that has this business key and input. `input` is canonical JSON.
// Takes over the caller's reference to `program`.
void engine_start(Engine *engine, Program *program, Slice key, Slice input, Watch *watch);

// Treats a run as the one that holds a start's business key, as engine_start would.
void engine_rejoin(Engine *engine, Uuid id, Slice input, Watch *watch);

void engine_watch(Engine *engine, Uuid id, Watch *watch);

typedef enum {
  ENGINE_RUNNING,
  ENGINE_DRAINING, // takes no new run and wakes no parked one
  ENGINE_HALTING,  // and opens no attempt
  ENGINE_DEAD,     // does nothing more, whatever the store answers
} EngineMode;

void engine_set_mode(Engine *engine, EngineMode mode);

// Whether a run has an attempt open or is waiting for the store.
bool engine_is_busy(const Engine *engine);
