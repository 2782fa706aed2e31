// The state of one run: the fold of its journal.
//
// state_apply is the only thing that changes it. It sees no plan, clock or randomness, so a journal
// means the same to every later version of a saga and of Skald.
#pragma once

#include "engine/event.h"

#include <uthash.h>

typedef enum {
  STAGE_IDLE, // not begun, or interrupted
  STAGE_OPEN, // an attempt is under way
  STAGE_BACKOFF,
  STAGE_SLEEPING,
  STAGE_DONE,
  STAGE_FAILED, // for good
  STAGE_PARKED, // a dead letter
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
  int64_t wake_at; // the end of a backoff or sleep
  int attempts;
  int failures[FAILURE_KIND_COUNT];
  bool touched;     // some writing call of a failed or interrupted attempt may have had an effect
  bool interrupted; // so any of its calls may have been sent
  CallHistory *calls;
  Failure failure; // the latest
  Slice result;
} Track;

// A node of the plan that the run has reached. A group is reached with its first child.
typedef struct Instance {
  Slice path;
  size_t children_reached;
  Track tracks[PHASE_COUNT - 1]; // read with instance_track; a sleep uses the action's
  UT_hash_handle hh;             // iterates in the order reached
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
  Instance *instances;        // by path
  int tracks_at[STAGE_COUNT]; // how many tracks are at each stage but the first
  int open_actions;
} RunState;

void state_init(RunState *state, Uuid id);
void state_free(RunState *state);
void state_apply(RunState *state, const Event *event);

// Applies a stored journal. False if it is damaged.
bool state_replay(RunState *state, Slice journal);

Instance *state_find(const RunState *state, Slice path);
Status state_status(const RunState *state);

// Ended, or stuck with nothing else under way.
bool state_is_settled(const RunState *state);

// A blank track for an instance that is NULL.
const Track *instance_track(const Instance *instance, Phase phase);

const CallHistory *track_find_call(const Track *track, Uuid id);
