// The contract between the engine and whatever runs a saga's functions.
#pragma once

#include "base/redaction.h"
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

// What a script is asked, as against a step's functions. A question makes no calls.
typedef enum {
  QUESTION_NONE,
  QUESTION_OWN,   // see Node.asks
  QUESTION_GUARD, // any answer means yes
  QUESTION_LOCK,
  QUESTION_LISTENER, // it is only told of an event
  QUESTION_PREVIEW,  // for what a paused function will see, as JSON
} Question;

// What one call of a script's function came to.
typedef struct {
  FailureKind kind; // FAILURE_NONE for success, unless one of the next three is set
  bool deferred;    // its last call was answered with "later"
  bool pending;     // it is to be asked again
  int64_t every_ms; // after this long, unless 0
  Buffer signal;    // or at this one
  Buffer held_for;  // a service whose gate is shut. With `kind`, the call was sent and failed
  // JSON, or absent. A wait answers with milliseconds, a group with a child's name, and a machine
  // with NUL-terminated entries: its own result, then the child and input of each new visit. For
  // one that steers, see steering.c.
  Buffer result;
  Buffer code, message, detail;
  int64_t retry_after_ms; // the least wait that the participant asked for
  Buffer logs;            // NUL-terminated lines
  Buffer labels;          // NUL-terminated entries: the name and value of each
  Buffer notices; // a listener's, as NUL-terminated entries: service, target and body of each
} Outcome;

static inline Failure outcome_failure(const Outcome *outcome) {
  return (Failure){outcome->kind, buffer_slice(&outcome->code), buffer_slice(&outcome->message),
                   buffer_slice(&outcome->detail)};
}

// One call of one of a node's functions: a phase's, or else a question.
typedef struct Attempt {
  Program *program;
  const RunState *state; // may grow meanwhile, by what other branches do
  int64_t state_number;  // no other state in this engine has had it
  Place place;
  Phase phase;
  Question question;
  Phase viewpoint; // it sees the run as a function of this phase does
  Slice event;     // a listener's, as JSON
  Note *note;      // instead of all those: it is the delivery of this note. See engine.h, Messenger
  Ledger ledger;
  Gates *gates;
  Slice callback_address; // the base of the URL that participants can reach
  Redaction redaction;    // the runner has it learn from each request and reply
  Outcome outcome;
  void (*finished)(struct Attempt *); // the runner calls it once `outcome` is filled in
  void *runner_data;
  struct Attempt *prev, *next;
} Attempt;

// Adds to `problem` if the saga never waits for this signal, or does not take this payload.
typedef void SignalCheck(Program *, Slice name, Slice payload, Buffer *problem);

typedef struct Runner Runner;
struct Runner {
  // Takes a reference. With `source` absent, null with no error means that the source is needed.
  Program *(*acquire)(Runner *, Slice version, Slice source, Buffer *error);
  void (*retain)(Runner *, Program *);
  void (*release)(Runner *, Program *);

  SignalCheck *check_signal;
  // A question is finished before this returns; any other attempt may be.
  void (*start)(Runner *, Attempt *);

  // Drops an unfinished attempt, as a crash would.
  void (*abandon)(Runner *, Attempt *);
};
