// The engine: drives runs over a clock, a store and a script runner, all on one thread.
//
// The store is the truth. The engine holds only the runs that are busy or watched; the others are
// rows with a wake time. It reports nothing and starts no attempt until the store has committed it.
#pragma once

#include "engine/message.h"
#include "engine/runner.h"
#include "store/store.h"

typedef struct Engine Engine;

typedef struct {
  const RunState *state;
  Slice events, mail;
  bool has_new_status;
} Commit;

// Whoever tells the outside world of what runs and services do.
typedef struct Reporter Reporter;
struct Reporter {
  // Adds the Mails to be committed with these events. Their texts go into the state's arena.
  void (*compose)(Reporter *, RunState *state, Slice events, Buffer *mail);
  void (*committed)(Reporter *, const Commit *);
  void (*call_ended)(Reporter *, Slice service, bool answered_well);
  void (*breaker_changed)(Reporter *, Slice service, bool open);
};

// Whoever takes a note to the run at the other end of its link, and starts that run if the note
// says so. It finishes the attempt on a later turn of the loop: with `deferred` if it is to be
// tried again, or with a failure if the child cannot be started.
typedef struct Messenger Messenger;
struct Watch;
struct Messenger {
  void (*deliver)(Messenger *, Attempt *);
  void (*abandon)(Messenger *, Attempt *);

  // Has the node that owns a run decide a watch's message. On a later turn of the loop it fails the
  // watch, or gives it to engine_watch again, with the message's fate if it has one.
  void (*forward)(Messenger *, struct Watch *, Uuid run, Epoch owner);
};

typedef struct {
  Clock *clock;
  Store *store;
  Runner *runner;
  bool drives_all; // else only the runs that it starts or is asked to wait for
  size_t max_active_runs, max_active_bytes, max_steps;
  int64_t max_depth; // of children
  Messenger *messenger;
  Reporter *reporter;
  Slice callback_address;
  const BreakerSettings *breakers;
  size_t breaker_count;
  int64_t slow_ms; // see DecisionInput
  Slice redacted;  // likewise; it outlives the engine
} EngineOptions;

typedef enum {
  WATCH_OK,
  WATCH_NOT_FOUND,
  WATCH_KEY_REUSED, // the business key belongs to a run with another input
  WATCH_REFUSED,    // the run's state forbids the message
  WATCH_DRAINING,   // nothing was stored
  WATCH_FAILED,     // the store failed; a start or message may or may not have been stored
} WatchResult;

// A request for one look at a run's committed state. `done` is called once, perhaps at once.
typedef struct Watch {
  int64_t wait_ms;   // hold the answer this long, unless the run settles
  int64_t until_seq; // if not 0, or its journal is this long
  Message *message;  // if any, it is delivered and committed first
  // `state` comes with WATCH_OK and WATCH_KEY_REUSED, `error` with WATCH_REFUSED and WATCH_FAILED.
  // With WATCH_OK, an `error` says why the run cannot go on in this engine.
  void (*done)(struct Watch *, WatchResult, const RunState *state, const char *error);

  // The engine's:
  struct Run *run;
  Timer timer;
  Buffer expected_input;
  bool message_is_stored;
  bool is_newer; // than what is known of its run, which another node may have changed
  struct Watch *prev, *next;
} Watch;

// With `drives_all`, recovery begins at once.
Engine *engine_new(EngineOptions options);

// Stops dead, as a crash would: open attempts are abandoned and watches are answered with
// WATCH_FAILED. The store must not answer any request afterwards.
void engine_free(Engine *engine);

typedef struct {
  Slice key;
  Slice input;    // canonical JSON
  Slice notify;   // a service to tell of the run's end
  bool stepping;  // it pauses before each attempt, and has no deadline
  bool rehearsal; // see Event
  Trace trace;
} Start;

// The limit that keeps new runs out now, by its name, or null.
const char *engine_limit_reached(const Engine *engine);

// Starts a run, or finds the one that has this business key and input.
// Takes over the caller's reference to `program`.
void engine_start(Engine *engine, Program *program, Start start, Watch *watch);

// Starts the child that a START note names, which must not be in the store. No limit on active runs
// applies, since its parent could wait for ever. False, with nothing done, if someone is looking
// for that run at this moment. Otherwise it takes over the reference to `program`.
bool engine_start_child(Engine *engine, Program *program, Uuid id, const Event *note, Watch *watch);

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

size_t engine_active_runs(const Engine *engine); // in memory

// Changes those options.
void engine_reconfigure(Engine *engine, int64_t slow_ms, Slice redacted);

Gates *engine_gates(Engine *engine);

// Looks again at the runs that could not go on, after services have been added.
void engine_recover(Engine *engine);

// For a node of a shared store:

// Adds a Sighting of each run that someone is waiting for, and that another node could change.
void engine_list_followed(const Engine *engine, Buffer *sightings);
void engine_look_again(Engine *engine, Uuid id);

void engine_expect(Engine *engine, int64_t wake_at); // of a run that another node has parked

// Drops the open attempts, since other nodes may be taking their runs over.
void engine_lose_lease(Engine *engine);

// Whether other nodes can go on with its runs. Draining, it then opens no attempt.
void engine_set_hand_over(Engine *engine, bool hands_over);
