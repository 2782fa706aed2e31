// W3C Trace Context. Skald exports no spans, so it passes a caller's headers on as they are, and
// participants' spans hang under the caller's.
#pragma once

#include "base/uuid.h"

// The headers traceparent and tracestate. Each may be absent.
typedef struct {
  Slice parent, state;
} Trace;

// Keeps what is valid of a caller's headers, each of which may be null.
Trace trace_read(const char *parent, const char *state);

Slice trace_id_of(Trace trace); // absent if it has no parent

typedef struct {
  char text[56];
} TraceText;

// The traceparent of a run that was given none: the run is the trace.
TraceText trace_of_run(Uuid run, Uuid span);
