// The real transport: named services, reached over HTTP with libcurl.
//
// Each service has its own connections and its own bounded queue, so a slow one delays only its
// own calls. A call that leaves the queue unsent is reported as never sent.
#pragma once

#include "base/loop.h"
#include "http/transfer.h"

typedef struct {
  Slice name;
  Endpoint endpoint;
  int64_t timeout_ms; // for one call; 0 leaves it to the step
  size_t concurrency, queue_limit;
} ServiceSettings;

// Lists of NUL-terminated texts that are blanked out of replies, since those can be journaled.
typedef struct {
  Slice credentials; // out of every reply
  Slice others; // these may be ordinary data too, so only out of replies that are not a success
} Secrets;

// `wire` may be null: see pool.h.
Transport *services_new(Loop *loop, Loop *wire);

// Adds a service, or changes it for the calls that start from now on. The settings are copied.
void services_set(Transport *transport, const ServiceSettings *settings);

// Adds to the secrets. Old ones stay, since a reply to an old call can still have them.
void services_add_secrets(Transport *transport, Secrets secrets);

// Adds a ServiceLoad for each.
void services_list_loads(Transport *transport, Buffer *loads);

// Only once every call is done or cancelled, and the loops have stopped.
void services_free(Transport *transport);
