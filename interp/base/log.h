// The log, on standard error: one inert line for each entry, as text or as JSON.
#pragma once

#include "base/bytes.h"

// What an entry is about. In JSON each part that is present is a field.
typedef struct {
  Slice alert, saga, run, step;
} LogSubject;

[[gnu::format(printf, 3, 4)]]
void log_about(const char *level, LogSubject subject, const char *format, ...);

#define log_line(level, ...) log_about(level, (LogSubject){}, __VA_ARGS__)

void log_use_json(bool wanted);

// How many lines have been logged, so that a prompt can tell when to draw itself again.
unsigned log_count();
