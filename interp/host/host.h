// A host is a whole running Skald: the store, the services, the engine and the API, on one event
// loop with a thread of its own. `serve` and the commands that open a file themselves all use one.
#pragma once

#include "api/api.h"
#include "http/services.h"

typedef struct Host Host;

// All that these point to outlives the host, but for the services and secrets, which are copied.
typedef struct {
  const char *database;      // an absolute path, or a URL
  const char *database_name; // with no password
  bool may_create;
  bool takes_guests;            // other commands reach it through the socket "<database>-socket"
  int listener, hooks_listener; // TCP sockets, or -1. The second takes only hooks and callbacks
  const char *token, *client_token;
  ApiSettings api;
  const ServiceSettings *services;
  size_t service_count;
  Secrets secrets;
} HostSettings;

// Null on failure: `busy` says that another process owns the database, else `error` has the cause.
Host *host_open(const HostSettings *settings, bool *busy, Buffer *error);

void host_start(Host *host);

// Lets other processes in. Until then they wait, so that they find the sagas deployed.
void host_open_doors(Host *host);

// Takes the services, secrets, alerts and facts of new settings, from any other thread.
void host_reconfigure(Host *host, const HostSettings *settings);

// Runs an operation, from any other thread, and waits for its status and body.
int host_request(Host *host, ApiRequest request, Buffer *body);

// A host that serves raises SIGHUP when it is asked to reload.

// Drains and frees it. If the store has failed for good, the host raises SIGTERM, and this puts the
// cause in `failure`.
void host_close(Host *host, Buffer *failure);
