// What of a run and its events is masked. See base/redaction.h.
//
// Payloads are stored whole, since scripts need them, and masked when they are shown. Free text is
// masked before it is stored, and again when it is shown, for names that have been added since.
#pragma once

#include "base/redaction.h"
#include "engine/state.h"

// From its input, its latest steps, and the visits around the step at `path`, if any.
void redaction_learn_run(Redaction *redaction, const RunState *state, Slice path);
void redaction_learn_event(Redaction *redaction, const Event *event);

// These point their argument to copies in `arena`.
void redact_failure(Redaction *redaction, Failure *failure, Arena *arena);
void redact_free_text(Redaction *redaction, Event *event, Arena *arena);
void redact_event(Redaction *redaction, Event *event, Arena *arena);
