// A run as the API shows it, with the fields that are `redacted` masked. See engine/redact.h.
#pragma once

#include "engine/redact.h"

void view_add_run(Buffer *out, const RunState *state, Slice redacted);

// Only its names, its status and its failure.
void view_add_change(Buffer *out, const RunState *state, Slice redacted);

// Those of `events` that are numbered after `after` and up to `last`; the first is `first`.
typedef struct {
  Slice events;
  int64_t first, after, last;
} JournalPart;

// `redaction` has learned what it could from the run.
void view_add_events(Buffer *out, JournalPart part, Redaction *redaction);

// As a member of the object that is open.
void view_add_text(Buffer *out, const char *name, Slice text, Redaction *redaction);
