// What reaches a run from outside: a participant's callback, or an operator's action.
#pragma once

#include "engine/state.h"

typedef enum { MESSAGE_CALLBACK, MESSAGE_CANCEL, MESSAGE_RETRY, MESSAGE_SKIP } MessageKind;

typedef struct Message {
  MessageKind kind;
  Slice path; // for an operator, optional

  Phase phase; // a callback's, with `key`, `proof` and either `result` or `failure`
  Uuid key;
  Slice proof;
  Slice result;
  Failure failure;

  Slice by, reason; // an operator's
  Slice data;       // JSON

  // The answer:
  enum { MESSAGE_PENDING, MESSAGE_TAKEN, MESSAGE_IGNORED, MESSAGE_REFUSED } fate;
  Buffer refusal; // why
  struct Message *next;
} Message;

// What a callback must show to speak for one call, by its key, of one phase of one step. Only the
// run's secret gives it.
UuidText callback_proof(const RunState *state, Slice path, Phase phase, Uuid key);
