// What of a run and its events is masked. See base/redaction.h.
//
// Whatever scripts can see is stored whole, and masked when it is shown. Where a value is known
// only from a call, or from another run, the event that has it names it in `blanks`.
#pragma once

#include "base/redaction.h"
#include "engine/state.h"

// From its input, its latest steps, and the visits around the step at `path`, if any.
void redaction_learn_run(Redaction *redaction, const RunState *state, Slice path);
void redaction_learn_event(Redaction *redaction, const Event *event);

// These point their argument to copies in `arena`.
void redact_before_storing(Redaction *redaction, Event *event, Arena *arena);
void redact_event(Redaction *redaction, Event *event, Arena *arena);
void redact_failure(Redaction *redaction, Failure *failure, Arena *arena);
