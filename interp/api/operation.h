// Private to the API: one request on its way through a route's handler.
// Every handler ends, now or later, in exactly one of the functions that reply, which free it.
#pragma once

#include "api/api.h"

#include "base/fields.h"

#include <event2/keyvalq_struct.h>

typedef struct Operation {
  Api *api;
  ApiRequest *request;
  Buffer argument, further[2]; // the decoded "*" segments of the route
  struct evkeyvalq query;

  // For handlers that answer later:
  Watch watch;
  bool starts; // so a run that has not ended is a 202
  StoreRequest store_request;
  Uuid id;
  int64_t after_seq, last_seq;
  json_object *fields; // of the body
  Message message;
  Buffer key;  // a start's or a signal's, or a replay's in the store
  Buffer path; // a callback's
  Buffer out;
  Redaction redaction;

  // For operation_compile:
  Chore chore;
  Slice bundle;
  Version *version;
  Buffer error;
  void (*compiled)(struct Operation *);
  bool takes_broken_script; // `compiled` is then called with no version

  // For catch_up.c:
  Buffer wanted_versions; // NUL-terminated ids
  Slice versions_left;    // the end of that

  // For nodes.c:
  void (*resume)(struct Operation *);
  int status;
  int64_t generation, replies_by;
  ApiRequest relayed;

  HttpCall call;
  struct Operation *prev, *next; // in one of the API's lists
} Operation;

void operation_reply(Operation *operation, int status); // with `out`
[[gnu::format(printf, 4, 5)]]
void operation_refuse(Operation *operation, int status, const char *code, const char *format, ...);

// As a watch's `done`: replies with the run, or with why there is none.
void operation_reply_with_run(Watch *watch, WatchResult result, const RunState *state,
                              const char *error);

// Hands a message to the run `id`. The watch's `done` gets the answer.
void operation_deliver(Operation *operation, Message message);

// `done` can get the operation with operation_answered.
void operation_submit(Operation *operation, StoreRequest request);

// The operation of a store request that succeeded. Refuses it otherwise, and returns null.
Operation *operation_answered(StoreRequest *request);

// For a watch that did not end in WATCH_OK.
void operation_refuse_watch(Operation *operation, WatchResult result, const RunState *state,
                            const char *error);

// Absent if it is missing or empty.
Slice operation_parameter(const Operation *operation, const char *name);

// These leave the value alone if it is not given. They refuse a bad one, and then return false.
bool operation_read_count(Operation *operation, const char *name, int64_t low, int64_t high,
                          int64_t *value);
bool operation_read_wait(Operation *operation); // into `watch`
bool operation_read_key(Operation *operation);  // Idempotency-Key into `key`
bool operation_read_id(Operation *operation);   // `argument` into `id`

bool operation_read_position(Operation *operation, Uuid *after); // a page's, in `after`

// Into `fields`, as the function `reader` of stdlib/skald/sandbox/bodies.lua gives them.
bool operation_read_body(Operation *operation, const char *reader);

// Compiles a bundle off the loop, into `version`, and goes on with `then`. Refuses a broken one.
void operation_compile(Operation *operation, Slice bundle, void (*then)(Operation *));

// The one version that a request found. Refuses its operation if there is none, and returns null.
const StoredVersion *operation_found_version(StoreRequest *request);

bool operation_may_operate(Operation *operation); // false, and refused, with the client token

// False, and refused, unless the caller may run code on the server.
bool operation_may_deploy(Operation *operation);

// False, and refused, in a command that has opened the database itself.
bool operation_has_server(Operation *operation);

// For a change that every server should know of before the caller does. It waits a little for them.
void operation_reply_once_known(Operation *operation, int status);

// True, and then dealt with, if its request or its parameter `node` names another node.
bool operation_goes_to_its_node(Operation *operation);

// For what only one node knows. It is answered by the first that can, else as the last one refuses.
// False if there is none to ask.
bool operation_asks_next_server(Operation *operation);

void reloads_turn_away(Api *api);
void calls_abandon(Api *api);

// The handlers.
void start_deployed(Operation *operation);
void start_from_source(Operation *operation);
void look_at_run(Operation *operation);
void look_at_journal(Operation *operation);
void look_at_lock(Operation *operation);
void list_runs(Operation *operation);
void list_sagas(Operation *operation);
void look_at_server(Operation *operation);
void look_at_health(Operation *operation);
void take_callback(Operation *operation);
void take_webhook(Operation *operation);
void load_hook(Operation *operation);
void unload_hook(Operation *operation);
void signal_run(Operation *operation);
void signal_run_by_key(Operation *operation);
void cancel_run(Operation *operation);
void compensate_run(Operation *operation);
void retry_run(Operation *operation);
void skip_step(Operation *operation);
void pause_service(Operation *operation);
void resume_service(Operation *operation);
void list_services(Operation *operation);
void list_letters(Operation *operation);
void start_replay(Operation *operation);
void look_at_replay(Operation *operation);
void stop_replay(Operation *operation);
void migrate_run(Operation *operation);
void step_run(Operation *operation);
void continue_run(Operation *operation);
void deploy_saga(Operation *operation);
void retire_saga(Operation *operation);
void roll_saga_back(Operation *operation);
void list_versions(Operation *operation);
void look_at_version(Operation *operation);
void look_at_shape(Operation *operation);
void ask_for_reload(Operation *operation);
void begin_reload(Operation *operation);
void end_reload(Operation *operation);
void call_service(Operation *operation);
void look_at_faults(Operation *operation);
void set_faults(Operation *operation);
void release_late_calls(Operation *operation);
void count_reload(Operation *operation);
void look_at_metrics(Operation *operation);
void look_at_overview(Operation *operation);
void list_changes(Operation *operation);
void prune_runs(Operation *operation);
void settle_redaction(Operation *operation);
void catch_up(Operation *operation);
void list_nodes(Operation *operation);
