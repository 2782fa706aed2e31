// Private to the engine: what its scheduling files share.
#pragma once

#include "engine/decide.h"
#include "engine/engine.h"

enum { STORE_RETRY_MS = 1000 };

// A run with less than this to wait stays in memory, which is cheaper than loading it again.
enum { PARK_AFTER_MS = 1000 };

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
  Program *program; // null until the run is driven
  RunStage stage;
  bool driven;          // else it is only looked at
  bool on_trial;        // it is driven only for a message, and sends nothing unless that is taken
  bool migrated;        // since its last commit
  bool recovering;      // nothing has been decided since it was loaded
  bool pumping;         // run_pump is on the stack
  bool asks_for_turn;   // the store is to be asked who holds its lock
  bool has_turn;        // it does itself
  bool drives_children; // an engine that does not drive all has woken them
  bool is_doubted;      // another node may have changed it
  bool is_forfeit;      // its lease has run out, so it is stale
  size_t bytes;         // of its journal
  Epoch owner;          // as it was last read or written
  int64_t state_number; // see Attempt
  int64_t leaves_at;    // a large run stays in memory until then, on the steady clock
  int64_t notes_wait_until; // after a delivery has failed, likewise
  int64_t not_before;       // after a store failure, when to try again, on the steady clock
  const Event *start;       // of a new run, until its first decision
  Attempt *open, *finished;
  Watch *watches;
  Decision decision;
  StoreRequest request;
  Status stored_status, reported_status;
  int64_t stored_wake_at, stored_finished_at;
  Uuid parent;                 // for its first append
  Buffer letters, holds, mail; // of the append that is out
  struct Waker *waker;         // the one that loaded it, if any
  Timer timer;
  UT_hash_handle hh;
} Run;

// Loads parked runs as their time comes, or as their gate opens.
typedef struct Waker {
  Engine *engine;
  Timer timer;
  int64_t next_at; // no parked run wakes earlier, leaving aside those that a sweep has yet to reach
  bool sweeping;
  bool whole, next_is_whole;      // else a sweep wakes one run, for a breaker's trial
  size_t resident, most_resident; // runs that it has loaded. New ones cannot take this room
  size_t bytes;                   // of their journals
  StoreRequest request;
  StoreWakes page;
} Waker;

struct Gates {
  struct Gate *all; // by service
  StoreRequest request;
};

struct Engine {
  EngineOptions options;
  EngineMode mode;
  bool hands_over;
  Run *runs;    // by id
  size_t bytes; // of their journals
  Uuid last_id;
  int64_t states_made;
  Waker waker;
  Gates gates;
};

// run.c

Run *run_find(const Engine *engine, Uuid id); // in memory

// The run in memory; a stale one is put there if need be.
Run *run_obtain(Engine *engine, Uuid id);

// Does whatever the run can do now. It may be freed by the time this returns.
void run_pump(Run *run);

// Has a run driven, wherever it is.
void run_wake(Engine *engine, Uuid id);

void run_abandon(Run *run);

void run_weigh(Run *run, size_t bytes); // of its journal now

// ownership.c

bool run_is_kept(const Run *run);    // by this node
bool run_is_foreign(const Run *run); // another node owns it, so this one only looks
bool run_is_worth_keeping(const Run *run);

// Unless it is kept, it is compared with the store before it answers the watches that come now.
void run_doubt(Run *run);
void run_stop_doubting(Run *run); // as a load or commit is sent, whose answer will tell

bool engine_is_halting(const Engine *engine);

// attempts.c

// Only while `pumping`, so that one which finishes at once decides nothing yet.
void run_start_tasks(Run *run, Buffer *tasks);

// The oldest note of each link, unless it is on its way.
void run_send_notes(Run *run);

void run_abandon_deliveries(Run *run);
void run_abandon_attempts(Run *run);
void attempts_free(Attempt **list);

// watch.c

void watch_attach(Watch *watch, Run *run);

// Hands the watches of a start to the run that holds its business key.
void watches_redirect(Run *from, Run *to);

void watches_fail(Run *run, WatchResult result, const char *error);

// After a failed commit: fails those whose messages it carried.
void watches_fail_delivered(Run *run, const char *error);

// After a conflict: those messages are to be decided on again.
void watches_take_back_delivered(Run *run);

// Hands those with a message to the messenger, for the run's owner.
void watches_forward(Run *run);

// The messages that have not been decided on, as a list.
Message *watches_collect_messages(Run *run);

// Answers those that need wait no longer, and has the run driven for those that do.
void watches_review(Run *run);

// commit.c

// Hands what has been decided since `from_seq` to the store.
void run_commit(Run *run, int64_t from_seq);
void run_load(Run *run, bool with_source);
void run_compare_with_store(Run *run);
void run_ask_for_turn(Run *run);

// Asks the runner for the run's version. It may need `source` first.
void run_find_program(Run *run, Slice source);

// waker.c

void waker_init(Waker *waker, Engine *engine, size_t most_resident);
void waker_free(Waker *waker);
void waker_expect(Waker *waker, int64_t wake_at);

// For a gate: wakes all the runs that are held for it, or only the next.
void waker_release(Waker *waker, bool all);

// gates.c

void gates_start(Gates *gates);
void gates_free(Gates *gates);
