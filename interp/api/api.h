// Every operation, as one table of routes with JSON in and out. The HTTP server, the command line
// and the simulator are all clients of api_handle; nothing here knows about sockets.
#pragma once

#include "engine/engine.h"
#include "script/library.h"

typedef struct {
  Engine *engine;
  Store *store;
  Library *library;
  Slice facts; // the JSON of GET /v1/server
  bool draining;
} Api;

typedef struct ApiRequest {
  const char *method;
  const char *target; // path and query
  const char *idempotency_key;
  Slice body;
  bool may_deploy; // it came with the token, through the Unix socket, or from this process
  // Called once, perhaps at once. A status from 400 comes with a problem (RFC 9457).
  void (*reply)(struct ApiRequest *, int status, Slice body);
} ApiRequest;

// What `request` points to need only last until this returns.
void api_handle(Api *api, ApiRequest *request);
