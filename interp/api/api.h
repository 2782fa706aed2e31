// Every operation, as one table of routes with JSON in and out. The HTTP server, the command line
// and the simulator are all clients of api_handle; nothing here knows about sockets.
#pragma once

#include "api/reporter.h"
#include "api/sweeper.h"
#include "base/loop.h"
#include "http/faults.h"
#include "script/library.h"

#define REDACT_RECORD SLICE("redact") // the kind of the store's record of the names

// All that these point to outlives the API.
typedef struct {
  Limits limits;
  bool serves;     // it drives every run, and takes up what an earlier process left unfinished
  bool logs_lines; // those of scripts
  bool silent;     // it logs no alert
  Slice facts;     // the JSON of GET /v1/server
  Slice profiles;  // JSON: by service, the URL and secrets that `prepare` and hooks may see
  Slice grants;    // an array of GrantSettings
  Slice callback_address;
  Slice alert_service;
  int64_t alert_window_ms;
  bool measures;   // it has a meter and a feed
  int64_t slow_ms; // see DecisionInput
  AlarmSettings alarm;
  int64_t retention_ms;
  int64_t lease_ms;                // in a shared store; 0 sends no pulses
  Slice redacted;                  // see Redaction. If absent, they stay as they are
  const BreakerSettings *breakers; // one for each service
  size_t breaker_count;
} ApiSettings;

// Work that is too slow for the loop.
typedef struct Chore {
  void (*work)(struct Chore *); // on another thread
  void (*done)(struct Chore *); // back on the loop
  Errand errand;
  void *owner;
} Chore;

// What the API needs of whoever hosts it.
typedef struct Surroundings {
  Clock *clock;
  Store *store;
  Faults *faults; // around the transport
  void (*offload)(struct Surroundings *, Chore *);
  void (*request_reload)(struct Surroundings *);            // null if there is no folder to reload
  void (*list_loads)(struct Surroundings *, Buffer *loads); // adds ServiceLoads; may be null
} Surroundings;

// An engine with all that stands around it.
typedef struct {
  ApiSettings settings;
  Surroundings *surroundings;
  Clock *clock;
  Store *store;
  Library *library;
  Engine *engine;
  Outbox outbox;
  Meter *meter; // or null
  Feed feed;
  Sweeper sweeper;
  Arena redactions; // every list of names that there has been, since an attempt may point to it
  Messenger messenger;
  Transport loopback; // the couriers'
  struct Hook *hooks;
  EngineMode mode;
  Sandbox *body_reader; // made when it is first needed
  struct Replay *replays;
  size_t chores;           // that are out
  struct Operation *calls; // to services, by hand
  struct Operation *reloads_asked, *reloads_begun;
  struct Cluster *cluster;        // or null
  struct OpenQuestion *questions; // to other nodes
  int64_t questions_asked;
} Api;

Api *api_new(Surroundings *surroundings, const ApiSettings *settings);

// Takes all but the limits and the addresses of new settings, after the transport has its new
// services.
void api_reconfigure(Api *api, const ApiSettings *settings);

void api_redact(Api *api, Slice names);

void api_set_mode(Api *api, EngineMode mode); // only ever onward

// Whether an attempt is open or mail is on its way.
bool api_is_busy(const Api *api);

// Stops dead, as a crash would. The store must not answer any request afterwards.
void api_stop(Api *api);
void api_free(Api *api); // stops it, if need be

// Starts a stopped one again, with the sagas' Lua states as they were, or with none.
void api_restart(Api *api, bool keeps_sagas);

typedef struct ApiRequest {
  const char *method;
  const char *target; // path and query
  const char *idempotency_key;
  Slice body;
  const char *caller; // who an operator's action is journaled as, unless its body says
  bool is_local;      // it came from this process
  bool may_deploy;    // it came with the token, or through the Unix socket
  // Called once, perhaps at once. A status from 400 comes with a problem (RFC 9457).
  void (*reply)(struct ApiRequest *, int status, Slice body);
  const char *reply_type; // set before `reply`, if the body is not the usual JSON
  Slice head;             // a line for each header; only a hook needs them
  Slice hook;             // its name, in a request that a hook has made
  Lateness lateness;      // likewise
  bool is_client;         // it came with the client token
  Trace trace;
  Epoch node;      // if not 0, the node that is to answer it
  bool is_relayed; // another node has passed it on, so it goes no further
} ApiRequest;

#define HOOKS_PREFIX "/hooks/"
#define CALLBACKS_PREFIX "/v1/callbacks/"

// The request, and what it points to, must last until its reply.
void api_handle(Api *api, ApiRequest *request);
