// Journal events, and their stored form.
//
// An event is its type, then the fields that it has as (tag, value), then a 0. Types, tags and
// numbers are LEB128; text and JSON are a length and the bytes. Payloads are never parsed here.
// Type numbers and tags are on disk: add at the end, never reorder.
#pragma once

#include "base/trace.h"
#include "base/uuid.h"
#include "engine/vocabulary.h"

typedef enum {
  EVENT_NONE,
  // saga, version, key, input, secret; service to notify; wake_at, the deadline. A child's also has
  // its parent's run and path, and the lineage
  EVENT_RUN_STARTED,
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
  EVENT_STEP_PAUSED,     // path, phase: a stepping run stands before this attempt; result, its ctx
  EVENT_STEP_RELEASED,   // path, phase, by; the fault of its first call, or in format 1 its kind
  EVENT_STEPPING_ENDED,  // by
  EVENT_SIGNAL_RECEIVED, // signal, key, input; from a hook, by and the Lateness
  EVENT_WAIT_STARTED,    // path; wake_at, when it times out
  EVENT_SIGNAL_CONSUMED, // path, signal, result: the oldest of that name that was kept
  EVENT_NODE_ENTERED,    // path: its guard said yes
  EVENT_NODE_PASSED,     // path: it is not run at all
  EVENT_NODE_ROUTED,     // path of a group or a new visit; the child that it picks, a visit's input
  EVENT_NODE_ENDED,  // path, phase: a visit, a machine with its result, or the rollback of a scope
  EVENT_NODE_FAILED, // path, the failure, and the scope that alone is rolled back
  EVENT_PIVOT_REACHED,  // path: only where the plan cannot say it, in a loop or in a child
  EVENT_NOTE_SENT,      // run, note, number, and what that note has; for a child, path and phase
  EVENT_NOTE_DELIVERED, // run: the oldest note for it is in its journal
  EVENT_NOTE_RECEIVED,  // as it was sent, with the sender's run
  EVENT_COMPENSATE_REQUESTED, // by, reason, data
  EVENT_LOCK_REQUESTED,       // lock
  EVENT_LOCK_TAKEN,
  EVENT_NOTICE_POSTED,   // service, address; the body as its input
  EVENT_LISTENER_FAILED, // path, the failure
  EVENT_ATTEMPT_PENDING, // path, phase, effect, calls, every_ms, signal; wake_at, when it is
                         // overdue
  EVENT_STEP_NUDGED,  // path, phase, input: news for a pending step; a signal's name and its seq as
                      // number
  EVENT_SIGNAL_LATE,  // signal, key, by, alert: what it was for has been rolled back
  EVENT_NODE_STEERED, // path: `steer` has had the oldest news. result, what it saves; output,
                      // details
  EVENT_VISIT_ORDERED,  // path, phase, input, wake_at; child, if the visit is new
  EVENT_STEP_OVERRULED, // path, phase, effect, failure: `steer` takes a success for a failure
  EVENT_LABELLED,       // path, label, value
  EVENT_RUN_SLOW,       // alert, and a message: it has taken too long, its declared waits aside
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

// What a child inherits from the runs above it.
typedef struct {
  int64_t depth;
  int64_t bars_pivots;
  Slice locks; // their NUL-terminated values
  Trace trace; // a root run has its caller's, if any
} Lineage;

// What is done about a hook's signal that turns out to be late.
typedef struct {
  int64_t alerts;
  Slice step;          // the path that it is for, if the hook has said
  Slice target, input; // a request to this engine's own API, which starts a run; or absent
} Lateness;

#define OWN_API SLICE("/") // as the service of a notice. No real one has a slash in its name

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
  Slice scope, child, lock;
  Slice run; // the id of the run at the other end of a link
  NoteKind note;
  int64_t number;      // of a note, among those from its sender to that run
  int64_t unconfirmed; // a child is done, and has steps to confirm
  Lineage lineage;
  FaultKind fault;
  int64_t rehearsal; // no detached step or listener runs, and the root run is rolled back where it
                     // would pass a point of no return, or complete
  int64_t every_ms;
  Lateness lateness;
  Slice label, value;
  Slice blanks;  // NUL-terminated values in its words that are to be masked: see redact.h
  bool is_quiet; // it is applied and never stored: see pending.c
} Event;

// The public names, by type. It has "" for 0 and ends with null.
extern const char *const EVENT_NAMES[];

void event_encode(Buffer *journal, const Event *event);

// Takes the next event off `journal`; it points into the same bytes. False at the end, and also at
// damaged bytes, which are left in `journal`.
bool event_decode(Slice *journal, Event *event);

// Adds the event as a JSON object, with its number in the journal.
void event_add_entry(Buffer *out, const Event *event, int64_t seq);
