// The store on a SQLite file, kept off the event loop by two threads. One writes, and loads single
// runs in order with its writes. The other takes lists, so that a slow one delays no commit.
//
// Group commit: whatever is submitted during a turn of the loop, or while the thread is busy,
// becomes its next batch.
#pragma once

#include "base/loop.h"
#include "store/store.h"

typedef struct {
  const char *path;
  bool may_create;
  void (*on_fatal)(void *context, const char *error); // once; see database_fatal_error
  void *context;
} SqliteStoreOptions;

// NULL on failure: `busy` says that another process owns the file, else `error` has the cause.
Store *sqlite_store_open(Loop *loop, SqliteStoreOptions options, bool *busy, Buffer *error);

// Only when no request is unanswered, and the loop is not running.
void sqlite_store_close(Store *store);
