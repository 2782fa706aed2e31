// The contract between the engine and whatever keeps its runs.
//
// A store knows each run as a row (saga, business key, status, wake time) and a journal of opaque,
// numbered events. A run changes only by an append, which also carries what must be found without
// reading journals: dead letters, held calls, labels, its place in the queue for a lock, and
// outgoing mail. Every request is answered later, on the thread that submitted it, and the request
// and all that it points to stay untouched until then.
//
// Several processes, its nodes, may share a store. Each holds a lease, and writes nothing without
// it. A run is owned by a node only while that is busy with it; any node may append to one that has
// no owner, and the first to do so wins. The runs of a node whose lease has run out lose their
// owner.
#pragma once

#include "base/clock.h"
#include "base/histogram.h"
#include "base/uuid.h"

static constexpr int64_t WAKE_AT_RECOVERY = 0; // the wake time of a run with an attempt open

// Names one lease of one node, and is never used again. Later ones are greater. 0 is none, which is
// all there is in a store that is not shared.
typedef int64_t Epoch;

typedef enum {
  STORE_OK,        // for an append: committed and synced
  STORE_CONFLICT,  // the run has another sequence number or owner; nothing was written
  STORE_KEY_TAKEN, // another run of the saga holds the business key; nothing was written
  STORE_UNKNOWN,   // it failed; an append may or may not be there after a restart
} StoreResult;

// A dead letter; or, in a filter, what one must match, with absent for "any".
typedef struct {
  Uuid run;
  Slice saga, step, phase, kind, code, message;
  int64_t parked_at;  // in a filter: no later than this
  int64_t redrive_at; // 0 for never
  int64_t count;      // of a cause
  Slice pattern;      // of a step in a loop: its path without numbers, which is its cause's
} Letter;

typedef enum { MAIL_ALERT, MAIL_NOTICE } MailKind;

// An entry of the outbox. Posting a key that is there replaces its body and adds 1 to its count.
typedef struct {
  MailKind kind;
  Slice key, service, body;
  int64_t count, tries, due_at;
  int64_t logged; // of `count`
  Slice target;   // a path and query under the service's address, if any
} Mail;

// The queue for a lock, in order of arrival. Its first run is the holder. An append that puts a run
// first, or finds it there while it is still queued, gives it the wake time WAKE_AT_RECOVERY.
typedef struct {
  Slice value;
  int64_t level;  // each is a queue of its own
  bool is_wanted; // an append joins the queue or stays in it; else it leaves
  bool is_taken;  // and the run knows that it is the holder
  bool is_held;   // the answer, with `holder`
  Uuid holder;
} StoreLock;

typedef struct {
  Slice name, value;
} Label;

typedef struct {
  Uuid id;
  int64_t from_seq, to_seq; // events before and after; from 0 creates the run
  Slice events;             // with none, only the status and the wake time are stored
  const char *status;
  int64_t wake_at;     // or WAKE_AT_RECOVERY, or NEVER
  int64_t finished_at; // when it ended, once nothing at all is left for it to do; else 0
  bool row_changed;    // false promises that those three and the version are as last written
  Slice parent;        // the 16 bytes of a new child's parent's id
  Slice saga, version, key;
  Slice source;       // the version's bundle, unless it is known to be stored
  Slice letters;      // the Letters that have changed; one with no kind is gone
  bool holds_changed; // then these replace what the run had:
  Slice holds;        // NUL-terminated names of the services that it is held for
  Slice mail;         // Mails to post
  Slice labels;       // Labels to add
  StoreLock lock;     // if it has a value
  bool is_alone;      // no other run is busy, so nothing would be held up by waiting for it
  Epoch owner;        // as it was last read or written
  bool keeps;         // this node is to own it now; else none is
  Epoch kept_by;      // the answer
  Uuid key_holder;    // the answer, with STORE_KEY_TAKEN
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
  bool found;      // the answer
  int64_t wake_at; // 0 if it has none
  int64_t seq;
  Epoch owner;
  StoredRun run;
} StoreLoad;

// Newest first. A page also ends early once its journals are large.
typedef struct {
  Slice saga, status, key; // each absent for "any"
  const Uuid *older_than;
  size_t limit;
  Uuid from;       // the least id
  Label label;     // if it has a name
  StoredRun *runs; // the answer
  size_t count;
  bool more;
} StoreList;

typedef struct {
  int64_t at;
  Uuid id;
} Wake;

// The earliest wakes of this node's share that sort after a given one; or, with `held_for`, the
// runs that are held for that service, each with the time 0.
typedef struct {
  Slice held_for;
  bool only_newest; // of the held
  Wake after;
  Wake wakes[256]; // the answer
  size_t count;
} StoreWakes;

// Oldest run first. With `by_cause`, one for each saga, step, phase, kind and code, the most first.
typedef struct {
  Letter filter;
  Uuid after_run;
  Slice after_step;
  bool by_cause;
  size_t limit;
} StoreLetters;

// How many runs of a saga have a status.
typedef struct {
  Slice saga, status;
  int64_t count;
} Tally;

// One small batch of a sweep through the runs, oldest first, which removes those that finished
// before a time. A child stays as long as its parent, which could still roll it back.
typedef struct {
  int64_t before;
  Uuid after; // where the sweep has come to; the answer moves it on
  bool more;  // the rest of the answer
  int64_t removed;
} StorePrune;

// A named value that belongs to no run. Putting an absent value deletes it.
typedef struct {
  Slice kind, name, value;
} Record;

// A stored version. In a query, `id` picks one, with its source; else `saga` with `current` picks
// that one, with its source; else `saga` picks its versions that are deployed or in use, latest
// first; else it is the current version of every saga, and the last one of each that is retired.
typedef struct {
  Slice id, saga, source;
  int64_t deployed_at; // when it was last deployed, or 0
  bool current;
  Slice file,
      file_version;   // of a current one: its saga's script in the served folder, as last seen
  Slice replaced;     // the version that was current when this one was deployed
  int64_t live_runs;  // counted only among a saga's versions
  const Uuid *of_run; // in a query: the current version of this run's saga, with its source
} StoredVersion;

// The servers among the nodes divide the waking of runs between them.
typedef struct {
  Epoch epoch;
  int64_t share, shares; // which of how many; 0 of 0 for none
} Membership;

typedef enum { ROLE_COMMAND, ROLE_STARTING, ROLE_SERVING, ROLE_DRAINING } NodeRole;

typedef struct {
  Epoch epoch;
  NodeRole role;
  int64_t seen; // the generation that it has caught up with
  int64_t expires_at;
  char name[96];
} Peer;

Peer peer_of_this_process(); // with its name

// A run as a node that does not own it has last seen it.
typedef struct {
  Uuid id;
  int64_t seq;
  Epoch owner;
} Sighting;

// Bytes from one node to another, which gets them at most once. If it is gone before that, they
// come back.
typedef struct {
  Epoch peer;
  Slice body;
  bool has_come_back;
} Relay;

// A node's regular visit to a shared store. Its `rows` are the Relays for it.
typedef struct {
  int64_t lease_ms;
  Peer self;
  bool renews;     // its lease, or takes a new one, and stores `self`
  bool reaps;      // ends the leases that have run out
  bool leaves;     // ends its own, and does nothing else
  Buffer followed; // Sightings

  // The answer, on the store's clock:
  Membership membership;
  int64_t now;
  int64_t generation; // goes up with every deploy and record
  int64_t wake_at;    // the earliest of its share, or NEVER
  int64_t mail_at;    // likewise, of mail that no node is delivering
  Buffer peers;       // in the order of their epochs, with itself
  Buffer changed;     // the ids of those followed that are no longer as seen
} StorePulse;

void store_pulse_free(StorePulse *pulse);

typedef enum {
  STORE_APPEND,
  STORE_DEPLOY,  // version: stores it and makes it current. Absent or 0 fields keep their values,
                 // and an absent id retires the saga
  STORE_POST,    // mail
  STORE_RESOLVE, // mail: takes its count off, and sets the other numbers. With NEVER, drops it
                 // unless more has come
  STORE_PUT,     // record
  STORE_PRUNE,
  STORE_LOAD, // from here on they only read
  STORE_WAKES,
  STORE_LOCK,    // lock: who holds it
  STORE_MAIL,    // the earliest Mails of mail.kind, up to mail.count. Those that are due at
                 // mail.due_at are this node's to deliver
  STORE_RECORDS, // the Records of record.kind
  STORE_LIST,    // from here on they may be slow
  STORE_LETTERS,
  STORE_VERSIONS,
  STORE_TALLIES, // those above 0, in the order of their sagas
  STORE_PULSE,   // these two are for a shared store, and wait for none of the others
  STORE_RELAY,   // with STORE_CONFLICT if the peer is gone
} StoreRequestKind;

typedef struct StoreRequest {
  StoreRequestKind kind;
  union {
    StoreAppend append;
    StoreLoad load;
    StoreLock lock;
    StoreList list;
    StoreWakes *wakes;
    StoreLetters letters;
    StorePrune prune;
    Mail mail;
    Record record;
    StoredVersion version;
    StorePulse *pulse;
    Relay relay;
  };
  Buffer rows;  // the answer, where it is Letters, Mails, Records, Tallies or StoredVersions
  Arena *texts; // what those point to
  void (*done)(struct StoreRequest *);
  StoreResult result;
  Buffer error; // why, with STORE_UNKNOWN
  struct StoreRequest *prev, *next;
} StoreRequest;

typedef struct Store {
  void (*submit)(struct Store *, StoreRequest *);
  Histogram commits; // how long each has taken
  size_t unanswered; // requests
  bool is_cut_off;   // all that was last asked of its writer has failed
  Membership node;   // as of the latest pulse
} Store;

static inline bool store_is_shared(const Store *store) {
  return store->node.epoch != 0;
}

static inline bool store_request_writes(const StoreRequest *request) {
  return request->kind < STORE_LOAD;
}

// For stores: the first request of a list that writes, or null.
const StoreRequest *store_first_write(const StoreRequest *requests);

// For stores: a copy that lives as long as the request's rows.
Slice store_request_keep(StoreRequest *request, Slice text);

// Frees what the store has put into an answered request.
void store_request_clear(StoreRequest *request);
