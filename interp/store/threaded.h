// The store on a database, kept off the event loop by threads. One writes, and loads single runs in
// order with its writes. Another takes lists, so that a slow one delays no commit. A shared store
// has a third for its pulses.
//
// Group commit: whatever is submitted during a turn of the loop, or while the thread is busy,
// becomes its next batch.
#pragma once

#include "base/loop.h"
#include "store/store.h"

typedef struct {
  const char *where; // see database_open
  const char *name;  // for the log, with no password
  bool may_create;
  int64_t lease_ms;                                   // a shared store's first
  void (*on_fatal)(void *context, const char *error); // once; see database_fatal_error
  void *context;
} StoreOptions;

// Null on failure: `busy` says that another process owns the file, else `error` has the cause.
// A shared store sets the loop's clock by its own.
Store *threaded_store_open(Loop *loop, StoreOptions options, bool *busy, Buffer *error);

// Only when no request is unanswered, and the loop is not running.
void threaded_store_close(Store *store);
