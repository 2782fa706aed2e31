// The run's state machine. All policy is here, and nothing else: no I/O, clock or randomness.
//
// decide first records what has happened (record.c, answers.c, messages.c), then walks the plan to
// see what is due (walk.c). The walk depends on the state alone, so a start, an outcome, a timer
// and a recovery all take the same path.
#pragma once

#include "engine/message.h"
#include "engine/runner.h"
#include "store/store.h"

// How slow runs are found. A script's labels cannot have this name.
#define SLOW_LABEL ((Label){SLICE("="), SLICE("slow")})

typedef struct {
  int64_t now;
  uint64_t random;
  const Event *start;      // the first event of a new run
  bool recovering;         // attempts that the state has as open are lost
  bool halting;            // open no attempt
  const Attempt *finished; // a list
  Message *messages;       // a list; each is given its fate
  const Gates *gates;      // only read
  Slice callback_address;
  bool address_is_brief; // it ends with its process, so a step deferred to another one is asked
                         // again
  bool has_turn;         // the run is first in the queue for its lock
  size_t max_steps;
  int64_t max_depth; // of children
  SignalCheck *check_signal;
  int64_t slow_ms; // a run that takes longer is flagged; 0 for none
  Slice redacted;  // see Redaction
} DecisionInput;

typedef struct {
  Place place; // a listener's has only a path, since a migration may come before it is run
  Phase phase;
  Question question;
  Phase viewpoint; // of a question
  Slice event;
} Task;

typedef struct {
  Buffer events;        // encoded; already applied to the state
  Buffer attempts;      // Tasks to start once the events are committed, and not before
  Buffer questions;     // Tasks to answer at once, before deciding again
  int64_t wake_at;      // when to decide again though nothing has happened, or NEVER
  bool has_changed;     // so the run's row must be stored, even with no events
  Program *migrated_to; // its tasks are of this version's plan
  bool reports;  // an event has an alert or a notice, or ends a run whose caller is to be told
  Buffer labels; // the Labels that it has gained
} Decision;

// Adds to the buffers of `decision`, so that several decisions can share a commit.
void decide(Program *program, RunState *state, const DecisionInput *input, Decision *decision);
