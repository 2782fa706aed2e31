// The contract between the engine and whatever keeps its runs.
//
// A store knows each run as a row (saga, business key, status, wake time) and a journal of opaque,
// numbered events. Its only write is the append. Every request is answered later, on the thread
// that submitted it, and the request and all that it points to stay untouched until then.
#pragma once

#include "base/clock.h"
#include "base/uuid.h"

#define WAKE_AT_RECOVERY 0 // the wake time of a run with an attempt open

typedef enum {
  STORE_OK,        // for an append: committed and synced
  STORE_CONFLICT,  // the run is not at the expected sequence number; nothing was written
  STORE_KEY_TAKEN, // another run of the saga holds the business key; nothing was written
  STORE_UNKNOWN,   // it failed; an append may or may not be there after a restart
} StoreResult;

typedef struct {
  Uuid id;
  int64_t from_seq, to_seq; // events before and after; from 0 creates the run
  Slice events;
  const char *status;
  int64_t wake_at;          // or WAKE_AT_RECOVERY, or NEVER
  bool row_changed;         // false promises that status and wake_at are as last written
  Slice saga, version, key; // read only when the run is created
  Slice source;             // the version's bundle, unless it is known to be stored
  Uuid key_holder;          // the answer, with STORE_KEY_TAKEN
} StoreAppend;

typedef struct {
  Uuid id;
  int64_t from_seq; // how many events precede `events`
  Buffer events;
  Buffer source;
} StoredRun;

typedef struct {
  Uuid id;
  int64_t after_seq; // events up to this one may be left out
  bool with_source;
  bool found; // the answer
  StoredRun run;
} StoreLoad;

// Newest first. A page also ends early once its journals are large.
typedef struct {
  Slice saga, status, key; // each absent for "any"
  const Uuid *older_than;
  size_t limit;
  StoredRun *runs; // the answer
  size_t count;
  bool more;
} StoreList;

typedef struct {
  int64_t at;
  Uuid id;
} Wake;

// The earliest wakes that sort after a given one.
typedef struct {
  Wake after;
  Wake wakes[256]; // the answer
  size_t count;
} StoreWakes;

typedef struct StoreRequest {
  enum { STORE_APPEND, STORE_LOAD, STORE_LIST, STORE_WAKES } kind;
  union {
    StoreAppend append;
    StoreLoad load;
    StoreList list;
    StoreWakes *wakes;
  };
  void (*done)(struct StoreRequest *);
  StoreResult result;
  Buffer error; // why, with STORE_UNKNOWN
  struct StoreRequest *prev, *next;
} StoreRequest;

typedef struct Store {
  void (*submit)(struct Store *, StoreRequest *);
} Store;

// Frees what the store has put into an answered request.
void store_request_clear(StoreRequest *request);
