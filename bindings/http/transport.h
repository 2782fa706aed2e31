// The contract between scripts and whatever carries their calls to participants.
// Calls name a service; its address and its secrets stay inside the transport.
#pragma once

#include "base/clock.h"
#include "base/uuid.h"
#include "engine/vocabulary.h"

// Which call of which step it is. The phase is PHASE_NONE for mail, and for a call by hand.
typedef struct {
  Uuid run, key;
  Slice parent_step, step; // the first, only in a child
  Phase phase;
  int attempt, number; // each from 1
  bool writes;
  bool is_private;    // it fetches a credential, so nothing of it may be recorded
  Slice own_key;      // the script's, if it has given one
  Slice target, body; // as they were before the service's `prepare`
} CallOrigin;

typedef struct {
  FaultKind kind;
  int times;        // that a duplicate arrives; 0 for the default
  int64_t delay_ms; // of a slow call; likewise
} Fault;

typedef struct HttpCall {
  Slice service;
  const char *method;
  Slice target;   // path and query, escaped, to follow the service's base URL
  Buffer headers; // NUL-terminated "Name: value" entries; one may have several lines
  Slice body;
  int64_t timeout_ms; // time in the queue counts
  void (*done)(struct HttpCall *);
  CallOrigin origin;
  Fault fault;                // see faults.h
  bool is_second_send;        // after a 401
  bool may_be_prepared_again; // so its caller, and not the transport, should send it a second time

  // The answer:
  int sends;       // 0 proves that it never left; above 1, a connection died under it
  int status;      // 0 if there is no whole reply
  bool unreadable; // without a status: something came, but not a reply that can be used
  Buffer error;    // without a status: why
  Buffer reply_headers, reply_body;
  int64_t retry_after_ms;
  bool must_be_prepared_again; // its OAuth token was refused, and the next will be a new one

  // The transport's:
  void *carrier;
  struct Mishap *mishap;
  struct Bearer *bearer;
  Timer timer;
  int64_t deadline;
  struct HttpCall *prev, *next;
} HttpCall;

static inline void http_call_free(HttpCall *call) {
  buffer_free(&call->headers);
  buffer_free(&call->error);
  buffer_free(&call->reply_headers);
  buffer_free(&call->reply_body);
}

typedef struct Transport Transport;
struct Transport {
  bool (*knows)(Transport *, Slice service);
  void (*send)(Transport *, HttpCall *);   // `done` comes later, never from inside this
  void (*cancel)(Transport *, HttpCall *); // `done` never comes
};

typedef struct {
  Slice service;
  int64_t in_flight, queued; // calls
} ServiceLoad;
