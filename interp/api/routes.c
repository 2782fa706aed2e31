// The table of operations, and how a request finds its row. See api.h.
#include "api/operation.h"

#include <event2/http.h>
#include <stdlib.h>
#include <sys/queue.h>

typedef struct {
  const char *method, *pattern; // "*" stands for one segment
  void (*handle)(Operation *);
  const char *parameters[10];
  bool deploys;  // it runs code that the caller sends, or tells how the server is set up
  bool internal; // it is there only for this process
  bool takes_any_query;
  bool is_for_clients; // as every GET is that does not deploy
} Route;

static const Route ROUTES[] = {
    {"POST",
     "/v1/sagas/*/runs",
     start_deployed,
     {"wait", "notify", "stepping", "rehearsal"},
     .is_for_clients = true},
    {"GET", "/v1/runs/*", look_at_run, {"wait"}},
    {"GET", "/v1/runs/*/journal", look_at_journal, {"after", "wait"}},
    {"GET",
     "/v1/runs",
     list_runs,
     {"saga", "status", "key", "label", "slow", "since", "until", "after", "limit"}},
    {"GET", "/v1/changes", list_changes, {"after", "node"}},
    {"POST",
     "/v1/runs",
     start_from_source,
     {"wait", "notify", "stepping", "rehearsal"},
     .deploys = true},
    {"POST", CALLBACKS_PREFIX "*", take_callback, .takes_any_query = true},
    {"POST", HOOKS_PREFIX "*", take_webhook, .takes_any_query = true},
    {"POST", "/v1/runs/*/signals/*", signal_run, {"wait"}, .is_for_clients = true},
    {"POST", "/v1/sagas/*/runs/*/signals/*", signal_run_by_key, {"wait"}, .is_for_clients = true},
    {"POST", "/v1/runs/*/cancel", cancel_run, {"wait"}},
    {"POST", "/v1/runs/*/compensate", compensate_run, {"wait"}},
    {"POST", "/v1/runs/*/retry", retry_run, {"wait"}},
    {"POST", "/v1/runs/*/skip", skip_step, {"wait"}},
    {"GET", "/v1/dead-letters", list_letters, {"saga", "step", "kind", "code", "after", "limit"}},
    {"POST", "/v1/dead-letters/replay", start_replay, {"wait"}},
    {"GET", "/v1/dead-letters/replay/*", look_at_replay},
    {"DELETE", "/v1/dead-letters/replay/*", stop_replay},
    {"GET", "/v1/runs/*/lock", look_at_lock},
    {"GET", "/v1/services", list_services},
    {"POST", "/v1/services/*/pause", pause_service},
    {"POST", "/v1/services/*/resume", resume_service},
    {"POST", "/v1/services/*/call", call_service, .deploys = true},
    {"POST", "/v1/runs/*/migrate", migrate_run, {"wait"}},
    {"POST", "/v1/runs/*/step", step_run, {"wait"}},
    {"POST", "/v1/runs/*/continue", continue_run, {"wait"}},
    {"GET", "/v1/sagas", list_sagas, {"retired"}},
    {"PUT", "/v1/sagas/*", deploy_saga, {"file"}, .deploys = true},
    {"DELETE", "/v1/sagas/*", retire_saga, .deploys = true},
    {"POST", "/v1/sagas/*/rollback", roll_saga_back, .deploys = true},
    {"GET", "/v1/sagas/*/versions", list_versions},
    {"GET", "/v1/versions/*", look_at_version},
    {"GET", "/v1/versions/*/graph", look_at_shape},
    {"POST", "/v1/reload", ask_for_reload},
    {"POST", "/v1/reload/begin", begin_reload, .internal = true},
    {"POST", "/v1/reload/end", end_reload, {"status"}, .internal = true},
    {"PUT", "/v1/hooks/*", load_hook, .internal = true},
    {"DELETE", "/v1/hooks/*", unload_hook, .internal = true},
    {"GET", "/v1/faults", look_at_faults, .internal = true},
    {"PUT", "/v1/faults", set_faults, .internal = true},
    {"POST", "/v1/faults/release", release_late_calls, .internal = true},
    {"GET", "/v1/server", look_at_server, .deploys = true},
    {"POST", "/v1/reload/count", count_reload, {"failed"}, .internal = true},
    {"PUT", "/v1/redact", settle_redaction, .internal = true},
    {"POST", "/v1/prune", prune_runs, {"older_than", "after"}},
    {"GET", "/v1/overview", look_at_overview, {"node"}},
    {"GET", "/v1/nodes", list_nodes},
    {"POST", "/v1/catch-up", catch_up, .internal = true},
    {"GET", "/metrics", look_at_metrics},
    {"GET", "/healthz", look_at_health},
};

enum { MAX_ARGUMENTS = 3 };

static bool matches(const char *pattern, const char *target, Slice *argument) {
  for (; *pattern; pattern++) {
    if (*pattern == '*') {
      *argument = (Slice){target, strcspn(target, "/?")};
      target += argument++->size;
    } else if (*pattern != *target++) {
      return false;
    }
  }
  return *target == '\0' || *target == '?';
}

static void decode_argument(Buffer *argument, Slice escaped) {
  buffer_add_slice(argument, escaped);
  Slice decoded;
  char *text = must(evhttp_uridecode(argument->data, 0, &decoded.size));
  decoded.data = text;
  buffer_truncate(argument, 0);
  buffer_add_slice(argument, decoded);
  free(text);
}

static bool takes_parameter(const Route *route, const char *name) {
  for (const char *const *known = route->parameters; *known; known++)
    if (strcmp(*known, name) == 0) return true;
  return false;
}

// A misspelt filter is refused, because ignoring it would answer a different question.
static bool read_query(Operation *operation, const Route *route) {
  const char *query = strchr(operation->request->target, '?');
  if (query && (strstr(query, "%00") || evhttp_parse_query_str(query + 1, &operation->query))) {
    operation_refuse(operation, 400, "bad_parameter", "the query is not a list of name=value");
    return false;
  }
  const struct evkeyval *parameter;
  TAILQ_FOREACH (parameter, &operation->query, next) {
    if (takes_parameter(route, parameter->key)) continue;
    operation_refuse(operation, 400, "bad_parameter", "this route has no parameter '%s'",
                     parameter->key);
    return false;
  }
  return true;
}

static void follow(Operation *operation, const Route *route, const Slice *arguments) {
  bool operates = route->deploys || !(route->is_for_clients || strcmp(route->method, "GET") == 0);
  if (operates && !operation_may_operate(operation)) return;
  if (route->deploys && !operation_may_deploy(operation)) return;
  const char *target = operation->request->target;
  if (memmem(target, strcspn(target, "?"), "%00", 3)) { // it would cut an argument short
    operation_refuse(operation, 404, "unknown_route", "no path has %%00 in it");
    return;
  }
  decode_argument(&operation->argument, arguments[0]);
  for (size_t i = 1; i < MAX_ARGUMENTS && arguments[i].data; i++)
    decode_argument(&operation->further[i - 1], arguments[i]);
  if (!route->takes_any_query && !read_query(operation, route)) return;
  if (!operation_goes_to_its_node(operation)) route->handle(operation);
}

void api_handle(Api *api, ApiRequest *request) {
  Operation *operation = NEW(Operation);
  operation->api = api;
  operation->request = request;
  operation->redaction.names = api->outbox.redacted;
  TAILQ_INIT(&operation->query);
  const char *other_method = nullptr;
  for (const Route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++) {
    Slice arguments[MAX_ARGUMENTS] = {};
    if (route->internal && !request->is_local) continue;
    if (!matches(route->pattern, request->target, arguments)) continue;
    if (strcmp(route->method, request->method) == 0) {
      follow(operation, route, arguments);
      return;
    }
    other_method = route->method;
  }
  Slice path = {request->target, strcspn(request->target, "?")};
  if (other_method)
    operation_refuse(operation, 405, "wrong_method", "%.*s takes %s, not %s", SLICE_ARGS(path),
                     other_method, request->method);
  else
    operation_refuse(operation, 404, "unknown_route", "there is no route %.*s", SLICE_ARGS(path));
}
