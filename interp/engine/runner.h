// The contract between the engine and whatever runs a saga's functions.
#pragma once

#include "engine/gates.h"
#include "engine/ledger.h"
#include "engine/plan.h"

// One version of one saga, ready to run.
typedef struct {
  Slice saga, version;
  Slice source; // the bundle that the version is the hash of
  Plan plan;
  Slice unusable; // why it can make no calls here, if it cannot; its runs then open no attempt
  bool reported_unusable;
  bool stored; // the store is known to have `source`
} Program;

// What one call of a script's function came to.
typedef struct {
  FailureKind kind; // FAILURE_NONE for success, unless one of the next two is set
  bool deferred;    // its last call was answered with "later"
  Buffer held_for;  // a service whose gate is shut. With `kind`, the call was sent and failed
  Buffer result;    // JSON, or absent; for a wait's duration, milliseconds
  Buffer code, message, detail;
  int64_t retry_after_ms; // the least wait that the participant asked for
  Buffer logs;            // NUL-terminated lines
} Outcome;

// One call of one of a node's functions. With PHASE_NONE it is a question, which makes no calls.
typedef struct Attempt {
  Program *program;
  const RunState *state; // may grow meanwhile, by what other branches do
  const Node *node;
  Phase phase;
  Ledger ledger;
  Gates *gates;
  Slice callback_address; // the base of the URL that participants can reach
  Outcome outcome;
  void (*finished)(struct Attempt *); // the runner calls it once `outcome` is filled in
  void *runner_data;
  struct Attempt *prev, *next;
} Attempt;

// Adds to `problem` if the saga never waits for this signal, or does not take this payload.
typedef void SignalCheck(Program *, Slice name, Slice payload, Buffer *problem);

typedef struct Runner Runner;
struct Runner {
  // Takes a reference. With `source` absent, NULL with no error means that the source is needed.
  Program *(*acquire)(Runner *, Slice version, Slice source, Buffer *error);
  void (*retain)(Runner *, Program *);
  void (*release)(Runner *, Program *);

  SignalCheck *check_signal;
  // A question is finished before this returns; any other attempt may be.
  void (*start)(Runner *, Attempt *);

  // Drops an unfinished attempt, as a crash would.
  void (*abandon)(Runner *, Attempt *);
};
