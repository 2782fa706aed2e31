// Journal events, and their stored form.
//
// An event is its type, then the fields that it has as (tag, value), then a 0. Types, tags and
// numbers are LEB128; text and JSON are a length and the bytes. Payloads are never parsed here.
// Type numbers and tags are on disk: add at the end, never reorder.
#pragma once

#include "base/uuid.h"
#include "engine/vocabulary.h"

typedef enum {
  EVENT_NONE,
  EVENT_RUN_STARTED, // saga, version, key, input, secret; service to notify; wake_at, the deadline
  EVENT_ATTEMPT_STARTED,     // path, phase, attempt
  EVENT_ATTEMPT_SUCCEEDED,   // path, phase, result; while stepping, the detail
  EVENT_ATTEMPT_FAILED,      // path, phase, the failure, effect, calls; wake_at if it is retried
  EVENT_ATTEMPT_INTERRUPTED, // path, phase: it was open when its engine stopped
  EVENT_LOGGED,              // path, phase, message
  EVENT_SLEEP_STARTED,       // path, wake_at
  EVENT_SLEEP_ENDED,         // path
  EVENT_ROLLBACK_STARTED,    // path, the failure
  EVENT_STEP_PARKED,         // path, phase, the failure, degraded, owed; wake_at if it is redriven
  EVENT_RUN_COMPLETED,       // output
  EVENT_RUN_COMPENSATED,
  EVENT_ATTEMPT_DEFERRED,  // path, phase, effect, calls, address; wake_at, when it is overdue
  EVENT_ATTEMPT_HELD,      // path, phase, service, effect, calls; a failure if it was sent
  EVENT_CALLBACK_RECEIVED, // path, phase, and a result or a failure
  EVENT_CALLBACK_IGNORED,  // the same, for one that came late or twice
  EVENT_STEP_DETACHED,     // path
  EVENT_OUTPUT_COMPUTED,   // path, result: only if the run does not end with it
  EVENT_STEP_RETRIED,      // path, phase, by, reason, data
  EVENT_STEP_SKIPPED,      // the same
  EVENT_CANCEL_REQUESTED,  // by, reason, data
  EVENT_RUN_MIGRATED,      // version, by, reason
  EVENT_STEP_PAUSED,       // path, phase: a stepping run stands before this attempt
  EVENT_STEP_RELEASED,     // path, phase, by; the kind that its first call is to fail with
  EVENT_STEPPING_ENDED,    // by
  EVENT_SIGNAL_RECEIVED,   // signal, key, input
  EVENT_WAIT_STARTED,      // path; wake_at, when it times out
  EVENT_SIGNAL_CONSUMED,   // path, signal, result: the oldest of that name that was kept
  EVENT_TYPE_COUNT
} EventType;

typedef struct {
  FailureKind kind;
  Slice code, message;
  Slice detail; // JSON: the request and reply, or a traceback
} Failure;

// What an attempt that did not succeed learned about one of its writing calls. `calls` is an array
// of these. With EFFECT_NONE and no new key, it says that an unknown call did nothing after all.
typedef struct {
  Uuid id;
  uint8_t effect;  // an Effect
  uint8_t new_key; // 1 if the call is to be sent under a new key from now on
} CallNote;

// A field that is 0 or absent is not stored.
typedef struct {
  EventType type;
  int64_t at;
  Slice path;
  Phase phase;
  int64_t attempt;
  Failure failure;
  Effect effect;
  Slice calls;
  int64_t wake_at;
  Slice saga, version, key;
  Slice input, result, output; // JSON
  Slice call; // the key of an attempt's last call that left, or of the call that a callback is for
  Slice service;
  Slice address; // where callbacks were asked for
  Slice secret;  // behind the run's callback URLs; never shown
  Slice by, reason;
  Slice data; // JSON
  AlertLevel alert;
  int64_t degraded, stepping;
  Slice owed;   // NUL-terminated paths, for those who look at a run without its plan
  Slice signal; // its name
} Event;

void event_encode(Buffer *journal, const Event *event);

// Takes the next event off `journal`; it points into the same bytes. False at the end, and also at
// damaged bytes, which are left in `journal`.
bool event_decode(Slice *journal, Event *event);

// Adds the event's members to an open JSON object.
void event_add_json(Buffer *out, const Event *event);
