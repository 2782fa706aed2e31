// The enumerations that journals store. Their numbers are on disk: add at the end, never reorder.
#pragma once

#include "base/bytes.h"

// Which of a step's functions an attempt runs.
typedef enum {
  PHASE_NONE,
  PHASE_ACTION,
  PHASE_COMPENSATE,
  PHASE_CONFIRM,
  PHASE_PROBE,
  PHASE_COUNT
} Phase;

typedef enum {
  FAILURE_NONE,
  FAILURE_TIMEOUT,
  FAILURE_ERROR,
  FAILURE_UNAVAILABLE,
  FAILURE_CONFLICT,
  FAILURE_REJECTED,
  FAILURE_BUG,
  FAILURE_DEADLINE, // these two are only ever a run's
  FAILURE_CANCELLED,
  FAILURE_KIND_COUNT
} FailureKind;

// What a call, or an attempt as a whole, may have changed at its participant.
typedef enum { EFFECT_UNSTATED, EFFECT_NONE, EFFECT_APPLIED, EFFECT_UNKNOWN, EFFECT_COUNT } Effect;

typedef enum { LEVEL_NONE, LEVEL_WARN, LEVEL_ERROR, LEVEL_CRITICAL, LEVEL_COUNT } AlertLevel;

// What can be made to go wrong with a call. The first six fail it with the kind of the same name
// and number, and it never arrives.
typedef enum {
  FAULT_NONE,
  FAULT_TIMEOUT,
  FAULT_ERROR,
  FAULT_UNAVAILABLE,
  FAULT_CONFLICT,
  FAULT_REJECTED,
  FAULT_BUG,
  FAULT_REPLY_LOST,
  FAULT_DUPLICATE,
  FAULT_LATE, // it times out, and arrives when it is let go
  FAULT_SLOW,
  FAULT_KIND_COUNT
} FaultKind;

#define INJECTED_CODE "injected"
#define INJECTED_MESSAGE "made to fail on purpose"

// What a run and its child tell each other.
typedef enum {
  NOTE_NONE,
  NOTE_START, // from the parent
  NOTE_PIVOT_ALLOWED,
  NOTE_CONFIRM,
  NOTE_ROLL_BACK,
  NOTE_RETRY,
  NOTE_PIVOT_ASKED, // from the child
  NOTE_DONE,
  NOTE_CONFIRMED,
  NOTE_ROLLED_BACK,
  NOTE_STUCK,
  NOTE_UNSTUCK,
  NOTE_KIND_COUNT
} NoteKind;

static inline bool note_is_for_child(NoteKind kind) {
  return kind < NOTE_PIVOT_ASKED;
}

// The public names, by number. Each list has "" for 0 and ends with null.
extern const char *const PHASE_NAMES[];
extern const char *const FAILURE_KIND_NAMES[];
extern const char *const EFFECT_NAMES[];
extern const char *const LEVEL_NAMES[];
extern const char *const NOTE_NAMES[];
extern const char *const FAULT_NAMES[];

// The position of `name` in such a list, or 0.
int number_of_name(const char *const names[], Slice name);
