// What reaches a run from outside: a participant's callback, a signal, an operator's action, or a
// note from its parent or child.
#pragma once

#include "engine/runner.h"

typedef enum {
  MESSAGE_CALLBACK,
  MESSAGE_CANCEL,
  MESSAGE_RETRY,
  MESSAGE_SKIP,
  MESSAGE_MIGRATE,
  MESSAGE_STEP,
  MESSAGE_CONTINUE,
  MESSAGE_SIGNAL,
  MESSAGE_COMPENSATE,
  MESSAGE_NOTE,
} MessageKind;

typedef struct Message {
  MessageKind kind;
  Slice path; // for an operator, optional

  Phase phase; // a callback's, with `key`, `proof`, and `result`, `failure` or other news as `data`
  Uuid key;
  Slice proof;
  Slice result;
  Failure failure;

  Slice by, reason;   // an operator's
  Slice data;         // JSON
  Program *target;    // if any, the run is first moved to this version, once no attempt is open
  bool dry_run;       // only say whether it could be
  FaultKind injected; // for a step
  bool has_migrated;  // and it waits for the run to pause anew

  Slice signal, signal_key; // its name, and its key if any; the payload is `data`
  Lateness lateness;        // of one from a hook, whose name is `by`

  const Event *note; // as it is to be journaled

  // The answer:
  enum { MESSAGE_PENDING, MESSAGE_TAKEN, MESSAGE_IGNORED, MESSAGE_REFUSED } fate;
  Buffer refusal; // why
  enum {
    MESSAGE_IS_SOUND,
    MESSAGE_REUSES_KEY,
    MESSAGE_IS_BAD
  } fault; // if the run's state is not to blame
  struct Message *next;
} Message;

// What a callback must show to speak for one call, by its key, of one phase of one step. Only the
// run's secret gives it.
UuidText callback_proof(const RunState *state, Slice path, Phase phase, Uuid key);
