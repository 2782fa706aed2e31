// Every operation, as one table of routes with JSON in and out. The HTTP server, the command line
// and the simulator are all clients of api_handle; nothing here knows about sockets.
#pragma once

#include "api/reporter.h"
#include "script/library.h"

// All that these point to outlives the API.
typedef struct {
  Limits limits;
  bool serves; // it drives every run, and takes up what an earlier process left unfinished
  bool silent; // it logs no alert and no line of a script
  Slice facts; // the JSON of GET /v1/server
  Slice callback_address;
  Slice alert_service;
  int64_t alert_window_ms;
  const BreakerSettings *breakers; // one for each service
  size_t breaker_count;
} ApiSettings;

// An engine with all that stands around it.
typedef struct {
  ApiSettings settings;
  Clock *clock;
  Store *store;
  Library *library;
  Engine *engine;
  Outbox outbox;
  EngineMode mode;
  Sandbox *body_reader; // made when it is first needed
  struct Replay *replays;
  StoreRequest recall; // of stored replays
} Api;

Api *api_new(Clock *clock, Store *store, Transport *transport, const ApiSettings *settings);
void api_set_mode(Api *api, EngineMode mode); // only ever onward

// Whether an attempt is open or mail is on its way.
bool api_is_busy(const Api *api);

// The store must not answer any request afterwards.
void api_free(Api *api);

typedef struct ApiRequest {
  const char *method;
  const char *target; // path and query
  const char *idempotency_key;
  Slice body;
  const char *caller; // who an operator's action is journaled as, unless its body says
  bool may_deploy;    // it came with the token, through the Unix socket, or from this process
  // Called once, perhaps at once. A status from 400 comes with a problem (RFC 9457).
  void (*reply)(struct ApiRequest *, int status, Slice body);
} ApiRequest;

// What `request` points to need only last until this returns.
void api_handle(Api *api, ApiRequest *request);
