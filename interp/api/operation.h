// Private to the API: one request on its way through a route's handler.
// Every handler ends, now or later, in exactly one of the functions that reply, which free it.
#pragma once

#include "api/api.h"

#include <event2/keyvalq_struct.h>

typedef struct {
  Api *api;
  ApiRequest *request;
  Buffer argument; // the decoded "*" segment of the route
  struct evkeyvalq query;

  // For handlers that answer later:
  Watch watch;
  StoreRequest store_request;
  Uuid id;
  int64_t after_seq, last_seq;
  Buffer out;
} Operation;

void operation_reply(Operation *operation, int status); // with `out`
void operation_refuse(Operation *operation, int status, const char *code, const char *format, ...)
    PRINTF_LIKE(4, 5);

// For a watch that did not end in WATCH_OK.
void operation_refuse_watch(Operation *operation, WatchResult result, const RunState *state,
                            const char *error);

// Absent if it is missing or empty.
Slice operation_parameter(const Operation *operation, const char *name);

// These leave the value alone if it is not given. They refuse a bad one, and then return false.
bool operation_read_count(Operation *operation, const char *name, int64_t low, int64_t high,
                          int64_t *value);
bool operation_read_wait(Operation *operation); // into `watch`
bool operation_read_id(Operation *operation);   // `argument` into `id`

// The handlers, in start.c and look.c.
void start_deployed(Operation *operation);
void start_from_source(Operation *operation);
void look_at_run(Operation *operation);
void look_at_journal(Operation *operation);
void list_runs(Operation *operation);
void list_sagas(Operation *operation);
void look_at_server(Operation *operation);
void look_at_health(Operation *operation);
