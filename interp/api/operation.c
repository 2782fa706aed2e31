// See operation.h.
#include "api/operation.h"
#include "base/text.h"

#include "api/problem.h"
#include "api/view.h"

#include <event2/http.h>
#include <stdlib.h>

enum { LONGEST_WAIT_MS = 3600 * 1000 };

void operation_reply(Operation *operation, int status) {
  if (!operation->request->reply_type) buffer_add_char(&operation->out, '\n');
  operation->request->reply(operation->request, status, buffer_slice(&operation->out));
  evhttp_clear_headers(&operation->query);
  store_request_clear(&operation->store_request);
  if (operation->version) version_release(operation->version);
  http_call_free(&operation->call);
  buffer_free(&operation->error);
  json_object_put(operation->fields);
  buffer_free(&operation->message.refusal);
  buffer_free(&operation->key);
  buffer_free(&operation->path);
  buffer_free(&operation->wanted_versions);
  buffer_free(&operation->argument);
  for (size_t i = 0; i < COUNT_OF(operation->further); i++) buffer_free(&operation->further[i]);
  buffer_free(&operation->out);
  redaction_free(&operation->redaction);
  free(operation);
}

void operation_refuse(Operation *operation, int status, const char *code, const char *format, ...) {
  Buffer detail = {};
  va_list arguments;
  va_start(arguments, format);
  buffer_vprintf(&detail, format, arguments);
  va_end(arguments);
  buffer_truncate(&operation->out, 0);
  Arena arena;
  arena_init(&arena);
  redaction_learn(&operation->redaction, operation->request->body); // which the detail may quote
  problem_write(&operation->out, status, code,
                redaction_of_text(&operation->redaction, buffer_slice(&detail), &arena).data);
  arena_free(&arena);
  buffer_free(&detail);
  operation_reply(operation, status);
}

void operation_refuse_watch(Operation *operation, WatchResult result, const RunState *state,
                            const char *error) {
  if (result == WATCH_NOT_FOUND)
    operation_refuse(operation, 404, "unknown_run", "there is no run %s",
                     uuid_format(operation->id).text);
  else if (result == WATCH_KEY_REUSED)
    operation_refuse(operation, 422, "key_reused",
                     "the key '%s' belongs to run %s, which has a different input", state->key.data,
                     uuid_format(state->id).text);
  else if (result == WATCH_REFUSED)
    operation_refuse(operation, 409, "wrong_state", "%s", error);
  else if (result == WATCH_DRAINING)
    operation_refuse(operation, 503, "draining", "the server is shutting down");
  else
    operation_refuse(operation, 503, "engine_failure", "%s", error);
}

void operation_reply_with_run(Watch *watch, WatchResult result, const RunState *state,
                              const char *error) {
  Operation *operation = CONTAINER_OF(watch, Operation, watch);
  if (result != WATCH_OK) {
    operation_refuse_watch(operation, result, state, error);
    return;
  }
  view_add_run(&operation->out, state, operation->redaction.names);
  operation_reply(operation, operation->starts && !state->ended_at ? 202 : 200);
}

void operation_deliver(Operation *operation, Message message) {
  operation->message = message;
  operation->watch.message = &operation->message;
  engine_watch(operation->api->engine, operation->id, &operation->watch);
}

void operation_submit(Operation *operation, StoreRequest request) {
  store_request_clear(&operation->store_request);
  operation->store_request = request;
  operation->api->store->submit(operation->api->store, &operation->store_request);
}

Operation *operation_answered(StoreRequest *request) {
  Operation *operation = CONTAINER_OF(request, Operation, store_request);
  if (request->result == STORE_OK) return operation;
  operation_refuse_watch(operation, WATCH_FAILED, nullptr, request->error.data);
  return nullptr;
}

enum { MAX_KEY_BYTES = 255 };

// The header is bare, or a quoted string with backslash escapes (RFC 8941).
static bool unquote_key(const char *header, Buffer *key) {
  size_t size = strlen(header);
  bool quoted = size >= 2 && header[0] == '"' && header[size - 1] == '"';
  buffer_add_text(key, "");
  for (size_t i = quoted; i < size - quoted; i++) {
    if (quoted && header[i] == '\\' && (header[i + 1] == '"' || header[i + 1] == '\\')) i++;
    if ((unsigned char)header[i] < ' ') return false;
    buffer_add_char(key, header[i]);
  }
  return key->size > 0 && key->size <= MAX_KEY_BYTES && text_is_utf8(buffer_slice(key));
}

bool operation_read_key(Operation *operation) {
  const char *header = operation->request->idempotency_key;
  if (!header || unquote_key(header, &operation->key)) return true;
  operation_refuse(operation, 400, "bad_key",
                   "a key is 1 to %d bytes of UTF-8 with no control characters", MAX_KEY_BYTES);
  return false;
}

bool operation_read_body(Operation *operation, const char *reader) {
  Api *api = operation->api;
  if (!api->body_reader)
    api->body_reader = sandbox_new("skald.sandbox.bodies", &api->settings.limits, nullptr);
  Buffer result = {};
  Slice arguments[] = {operation->request->body, slice_of(operation->request->caller)};
  bool read = sandbox_call(api->body_reader, reader, arguments, COUNT_OF(arguments), &result, 1);
  if (read)
    operation->fields = json_tokener_parse(result.data);
  else
    operation_refuse(operation, 400, "bad_body", "%s", result.data);
  buffer_free(&result);
  return read;
}

bool operation_may_operate(Operation *operation) {
  if (!operation->request->is_client) return true;
  operation_refuse(operation, 403, "forbidden",
                   "the client token can only start, signal and read; this needs the full one");
  return false;
}

bool operation_may_deploy(Operation *operation) {
  if (operation->request->may_deploy || operation->request->is_local) return true;
  operation_refuse(operation, 403, "forbidden",
                   "this needs the server's token (start it with SKALD_TOKEN) or its Unix socket");
  return false;
}

bool operation_has_server(Operation *operation) {
  if (operation->api->meter) return true;
  operation_refuse(operation, 409, "wrong_state", "this needs a running server");
  return false;
}

static void compile(Chore *chore) {
  Operation *operation = CONTAINER_OF(chore, Operation, chore);
  operation->version = version_compile(&operation->api->settings.limits, operation->bundle,
                                       wall_clock_ms(), &operation->error);
}

static void on_compiled(Chore *chore) {
  Operation *operation = CONTAINER_OF(chore, Operation, chore);
  Api *api = operation->api;
  api->chores--;
  if (operation->version) operation->version = library_adopt(api->library, operation->version);
  if (operation->version || operation->takes_broken_script)
    operation->compiled(operation);
  else
    operation_refuse(operation, 422, "bad_script", "%s", operation->error.data);
}

void operation_compile(Operation *operation, Slice bundle, void (*then)(Operation *)) {
  Api *api = operation->api;
  operation->version = library_find_bundle(api->library, bundle);
  if (operation->version) {
    then(operation);
    return;
  }
  operation->bundle = bundle;
  operation->compiled = then;
  operation->chore = (Chore){compile, on_compiled};
  api->chores++;
  api->surroundings->offload(api->surroundings, &operation->chore);
}

Slice operation_parameter(const Operation *operation, const char *name) {
  Slice value = slice_of(evhttp_find_header(&operation->query, name));
  return value.size ? value : ABSENT;
}

bool operation_read_count(Operation *operation, const char *name, int64_t low, int64_t high,
                          int64_t *value) {
  const char *text = operation_parameter(operation, name).data;
  if (!text) return true;
  char *end;
  *value = strtoll(text, &end, 10);
  if (!*end && *value >= low && *value <= high) return true;
  operation_refuse(operation, 400, "bad_parameter",
                   "%s must be a whole number from %lld to %lld, not '%s'", name, (long long)low,
                   (long long)high, text);
  return false;
}

bool operation_read_wait(Operation *operation) {
  const char *text = operation_parameter(operation, "wait").data;
  int64_t *wait_ms = &operation->watch.wait_ms;
  if (!text || (duration_parse(text, wait_ms) && *wait_ms <= LONGEST_WAIT_MS)) return true;
  operation_refuse(operation, 400, "bad_parameter",
                   "wait must be a duration such as 500ms or 30s, up to 1h, not '%s'", text);
  return false;
}

bool operation_read_id(Operation *operation) {
  if (uuid_parse(buffer_slice(&operation->argument), &operation->id)) return true;
  operation_refuse(operation, 404, "unknown_run", "there is no run '%s': an id is a UUID",
                   operation->argument.data);
  return false;
}

bool operation_read_position(Operation *operation, Uuid *after) {
  Slice text = operation_parameter(operation, "after");
  if (!text.data || uuid_parse(text, after)) return true;
  operation_refuse(operation, 400, "bad_parameter", "after must be a run's id, not '%s'",
                   text.data);
  return false;
}
