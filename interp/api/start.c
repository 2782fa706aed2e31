// The operations that start a run. Nothing is stored until the key and the input have passed.
#include "api/operation.h"
#include "api/view.h"
#include "base/text.h"

#include <json-c/json.h>
#include <stdlib.h>

enum { MAX_KEY_BYTES = 255 };

// A start that its saga would now refuse. It may repeat one that an earlier version took.
typedef struct {
  Operation *operation;
  Buffer saga, key, input;
  const char *code;
  Buffer detail;
  StoreRequest lookup;
} Refusal;

static void on_started(Watch *watch, WatchResult result, const RunState *state, const char *error) {
  Operation *operation = CONTAINER_OF(watch, Operation, watch);
  if (result != WATCH_OK) {
    operation_refuse_watch(operation, result, state, error);
    return;
  }
  view_add_run(&operation->out, state);
  operation_reply(operation, state->ended_at ? 200 : 202);
}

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

static void refusal_free(Refusal *refusal) {
  store_request_clear(&refusal->lookup);
  Buffer *owned[] = {&refusal->saga, &refusal->key, &refusal->input, &refusal->detail};
  for (size_t i = 0; i < COUNT_OF(owned); i++) buffer_free(owned[i]);
  free(refusal);
}

static void on_key_looked_up(StoreRequest *lookup) {
  Refusal *refusal = CONTAINER_OF(lookup, Refusal, lookup);
  Operation *operation = refusal->operation;
  if (lookup->result != STORE_OK)
    operation_refuse_watch(operation, WATCH_FAILED, NULL, lookup->error.data);
  else if (lookup->list.count == 0)
    operation_refuse(operation, 422, refusal->code, "%s", refusal->detail.data);
  else
    engine_rejoin(operation->api->engine, lookup->list.runs[0].id, buffer_slice(&refusal->input),
                  &operation->watch);
  refusal_free(refusal);
}

// A caller who is told "refused" will believe that nothing was started, so look first.
static void refuse_unless_repeated(Operation *operation, Slice saga, Slice key, Slice input,
                                   const char *code, const char *detail) {
  if (!key.data) {
    operation_refuse(operation, 422, code, "%s", detail);
    return;
  }
  Refusal *refusal = NEW(Refusal);
  *refusal = (Refusal){operation, .code = code};
  buffer_add_slice(&refusal->saga, saga);
  buffer_add_slice(&refusal->key, key);
  buffer_add_slice(&refusal->input, input);
  buffer_add_text(&refusal->detail, detail);
  StoreList list = {buffer_slice(&refusal->saga), .key = buffer_slice(&refusal->key), .limit = 1};
  refusal->lookup = (StoreRequest){STORE_LIST, .list = list, .done = on_key_looked_up};
  operation->api->store->submit(operation->api->store, &refusal->lookup);
}

// Takes over the reference to `version`.
static void start(Operation *operation, Version *version, Slice text) {
  enum { INPUT, PROBLEM, PARTS }; // canonical JSON if it is JSON at all; what is wrong with it
  Buffer key = {0}, parts[PARTS] = {0};
  const char *header = operation->request->idempotency_key;
  Slice saga = version->program.saga;
  operation->watch.done = on_started;
  if (header && !unquote_key(header, &key)) {
    operation_refuse(operation, 400, "bad_key",
                     "a business key is 1 to %d bytes of UTF-8 with no control characters",
                     MAX_KEY_BYTES);
  } else if (!sandbox_call(version->sandbox, "check_input", &text, 1, parts, PARTS)) {
    operation_refuse(operation, 413, "too_large", "cannot take this input: %s", parts[0].data);
  } else if (!parts[INPUT].data) {
    operation_refuse(operation, 400, "bad_json", "%s", parts[PROBLEM].data);
  } else if (parts[PROBLEM].data) {
    refuse_unless_repeated(operation, saga, buffer_slice(&key), buffer_slice(&parts[INPUT]),
                           "bad_input", parts[PROBLEM].data);
  } else if (!version_check_services(version, &parts[PROBLEM])) {
    refuse_unless_repeated(operation, saga, buffer_slice(&key), buffer_slice(&parts[INPUT]),
                           "unknown_service", parts[PROBLEM].data);
  } else {
    engine_start(operation->api->engine, &version->program, buffer_slice(&key),
                 buffer_slice(&parts[INPUT]), &operation->watch);
    version = NULL;
  }
  if (version) version_release(version);
  buffer_free(&key);
  for (size_t i = 0; i < PARTS; i++) buffer_free(&parts[i]);
}

void start_deployed(Operation *operation) {
  if (!operation_read_wait(operation)) return;
  Version *version = library_current(operation->api->library, buffer_slice(&operation->argument));
  if (version)
    start(operation, version, operation->request->body);
  else
    operation_refuse(operation, 404, "unknown_saga",
                     "there is no saga '%s'; GET /v1/sagas lists them", operation->argument.data);
}

static Slice string_member(json_object *object, const char *name) {
  json_object *member = json_object_object_get(object, name);
  if (!json_object_is_type(member, json_type_string)) return ABSENT;
  return (Slice){json_object_get_string(member), (size_t)json_object_get_string_len(member)};
}

// The body is {"source": a bundle, "input": JSON}, both as strings.
void start_from_source(Operation *operation) {
  if (!operation_read_wait(operation)) return;
  Slice text = operation->request->body;
  json_tokener *tokener = must(json_tokener_new());
  json_object *body = json_tokener_parse_ex(tokener, text.data ? text.data : "", (int)text.size);
  Slice source = string_member(body, "source"), input = string_member(body, "input");
  Buffer error = {0};
  Version *version = source.data ? library_load(operation->api->library, source, &error) : NULL;
  if (version)
    start(operation, version, input);
  else if (error.data)
    operation_refuse(operation, 422, "bad_script", "%s", error.data);
  else
    operation_refuse(operation, 400, "bad_json", "the body must be JSON with a string 'source'");
  buffer_free(&error);
  json_object_put(body);
  json_tokener_free(tokener);
}
