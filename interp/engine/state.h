// The state of one run: the fold of its journal.
//
// state_apply (apply.c) is the only thing that changes it. It sees no plan, clock or randomness, so
// a journal means the same to every later version of a saga and of Skald.
#pragma once

#include "engine/event.h"

#include <uthash.h>

typedef enum {
  STAGE_IDLE, // not begun, or interrupted
  STAGE_OPEN, // an attempt is under way
  STAGE_BACKOFF,
  STAGE_SLEEPING,
  STAGE_LISTENING, // for a signal
  STAGE_DEFERRED,  // waiting for a callback
  STAGE_HELD,      // waiting for a service that is paused, or whose breaker is open
  STAGE_PAUSED,    // a stepping run stands before its next attempt
  STAGE_DONE,
  STAGE_FAILED, // for good
  STAGE_PARKED, // a dead letter, between tries
  STAGE_COUNT
} Stage;

// What failed attempts have learned about one writing call.
typedef struct CallHistory {
  Uuid id;
  bool was_applied, was_unknown;
  uint32_t key_number; // how often it has been given a new key
  struct CallHistory *next;
} CallHistory;

// The progress of one phase of one step.
typedef struct {
  Stage stage;
  int attempts;
  int64_t wake_at;                  // the end of a backoff, sleep or deferral; a redrive; or 0
  int failures[FAILURE_KIND_COUNT]; // since the start, or an operator's retry
  Failure failure;                  // the latest
  Slice result;
  Slice operator_data; // ctx.operator
  Slice awaited;       // the service that it is held for, or the address that it was deferred to

  CallHistory *calls;
  uint32_t key_number; // of the calls that have no history
  bool interrupted;    // so any of its calls may have been sent
  bool probed;         // since its last attempt

  Slice last_call;    // the key of the call that a callback can settle; unknown after a crash
  Slice refused_call; // the key that a callback last said no to
  struct Callback *callbacks; // those that have come and not been acted on
  bool released;              // a stepping run may make its next attempt
  FailureKind injected;       // the first call of which fails so
  bool detached, skipped;
  bool is_output; // and it has been computed
  bool is_letter; // from being parked until it is settled or an operator retries it
  bool degraded;
  int times_parked;
  int64_t held_since; // or 0
  int64_t parked_at;  // when it became a dead letter
} Track;

typedef struct Callback {
  Slice call, result;
  Failure failure;
  struct Callback *next;
} Callback;

typedef struct Signal {
  Slice name, payload;
  struct Signal *prev, *next; // while it is kept for a wait
  Slice key;
  UT_hash_handle hh; // if it has a key
} Signal;

// A node of the plan that the run has reached. A group is reached with its first child.
typedef struct Instance {
  Slice path;
  size_t children_reached;
  Track *tracks[PHASE_COUNT]; // read with instance_track; a sleep uses the action's
  UT_hash_handle hh;          // iterates in the order reached
} Instance;

typedef enum {
  STATUS_NONE,
  STATUS_RUNNING,
  STATUS_WAITING,
  STATUS_COMPENSATING,
  STATUS_STUCK,
  STATUS_COMPLETED,
  STATUS_COMPENSATED,
} Status;

extern const char *const STATUS_NAMES[];

typedef struct {
  Arena arena; // owns everything that the state points to
  Uuid id;
  int64_t seq; // events applied
  Slice saga, version, key, input, output;
  int64_t created_at, ended_at;
  Failure failure; // why the run is rolling back, if it is
  Slice failed_path;
  Slice secret, notify;
  Slice owed; // as of its first dead letter: the NUL-terminated paths still to be compensated
  int64_t deadline_at; // or 0
  Slice operator_data; // the latest
  bool confirming, stepping;
  Instance *instances;    // by path
  Signal *kept_signals;   // not yet consumed, oldest first
  Signal *signals_by_key; // consumed or not

  // Counts of tracks. Only the first three take in detached steps.
  int open_attempts, detached_unfinished, detached_letters;
  int open_forward; // actions and probes
  int letters;
  int tracks_at[STAGE_COUNT];

  int64_t lists_seq; // the last event that changed its dead letters or its holds
} RunState;

void state_init(RunState *state, Uuid id);
void state_free(RunState *state);
void state_apply(RunState *state, const Event *event);

// Applies a stored journal. False if it is damaged.
bool state_replay(RunState *state, Slice journal);

Instance *state_find(const RunState *state, Slice path);
Status state_status(const RunState *state);

// Nothing is under way but waits for signals.
bool state_only_listens(const RunState *state);

// Ended; or stuck or paused, with nothing else under way but waits for signals.
bool state_is_settled(const RunState *state);

// Settled, and each detached step is done or parked.
bool state_is_quiet(const RunState *state);

// Ended, with no detached step or stray attempt left.
bool state_is_finished(const RunState *state);

// A blank track if there is none, or if the instance is NULL.
const Track *instance_track(const Instance *instance, Phase phase);

// A step that a stepping run has paused before, and never attempted.
bool instance_is_untried(const Instance *instance);

const CallHistory *track_find_call(const Track *track, Uuid id);

// For the call with this key; if that is absent, for any.
const Callback *track_find_callback(const Track *track, Slice call);

// The most that its failed and interrupted attempts may have done.
Effect track_effect(const Track *track);

// Goes through every track that exists, as `instance` and `phase`.
#define FOR_EACH_TRACK(state)                                                                      \
  for (const Instance *instance = (state)->instances; instance; instance = instance->hh.next)      \
    for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++)                                 \
      if (instance->tracks[phase])
