// The operations that start a run. Nothing is stored until the key and the input have passed.
#include "api/operation.h"
#include "base/text.h"

#include <stdlib.h>

// A start that cannot be taken now. It may repeat one that was taken before its saga changed.
typedef struct {
  Operation *operation;
  int status;
  const char *code;
  Buffer detail;
  Buffer saga, input;
  StoreRequest lookup;
} Refusal;

// Prepares the operation's watch, and reads the business key.
static bool begin_start(Operation *operation) {
  bool is_trial = operation_parameter(operation, "stepping").data ||
                  operation_parameter(operation, "rehearsal").data;
  if (is_trial && !operation_may_operate(operation)) return false;
  operation->starts = true;
  operation->watch.done = operation_reply_with_run;
  return operation_read_key(operation) && operation_read_wait(operation);
}

static void conclude_refusal(StoreRequest *lookup) {
  Refusal *refusal = CONTAINER_OF(lookup, Refusal, lookup);
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF
  Operation *operation = refusal->operation;
  if (lookup->result != STORE_OK)
    operation_refuse_watch(operation, WATCH_FAILED, nullptr, lookup->error.data);
  else if (lookup->list.count == 0)
    operation_refuse(operation, refusal->status, refusal->code, "%s", refusal->detail.data);
  else
    engine_rejoin(operation->api->engine, lookup->list.runs[0].id, buffer_slice(&refusal->input),
                  &operation->watch);
  store_request_clear(lookup);
  buffer_free(&refusal->saga);
  buffer_free(&refusal->input);
  buffer_free(&refusal->detail);
  free(refusal);
}

// A caller who is told "refused" will believe that nothing was started, so look first.
static void refuse_unless_repeated(Operation *operation, Slice saga, Slice input, int status,
                                   const char *code, const char *detail) {
  Refusal *refusal = NEW(Refusal);
  *refusal = (Refusal){operation, status, code};
  buffer_add_slice(&refusal->saga, saga);
  buffer_add_slice(&refusal->input, input);
  buffer_add_text(&refusal->detail, detail);
  StoreList list = {buffer_slice(&refusal->saga), .key = buffer_slice(&operation->key), .limit = 1};
  refusal->lookup = (StoreRequest){STORE_LIST, .list = list, .done = conclude_refusal};
  if (list.key.data)
    operation->api->store->submit(operation->api->store, &refusal->lookup);
  else
    conclude_refusal(&refusal->lookup);
}

// Better to refuse the start than to roll back from the child's step.
static bool lacks_child(const Version *version, Buffer *problem) {
  for (Slice children = version->children, name; slice_next_entry(&children, &name);) {
    Version *child = library_current(version->library, name);
    if (child) {
      version_release(child);
      continue;
    }
    buffer_printf(problem,
                  "saga '%s' starts the saga '%s', which is neither deployed nor beside its script",
                  version->program.saga.data, name.data);
    return true;
  }
  return false;
}

// Takes over the reference to `version`.
static void start(Operation *operation, Version *version, Slice text) {
  enum { INPUT, PROBLEM, PARTS }; // canonical JSON if it is JSON at all; what is wrong with it
  Buffer parts[PARTS] = {};
  Program *program = &version->program;
  Transport *transport = version->library->transport;
  bool checked = sandbox_call(version->sandbox, "check_input", &text, 1, parts, PARTS);
  Start wanted = {buffer_slice(&operation->key),
                  buffer_slice(&parts[INPUT]),
                  operation_parameter(operation, "notify"),
                  slice_equal(operation_parameter(operation, "stepping"), SLICE("true")),
                  slice_equal(operation_parameter(operation, "rehearsal"), SLICE("true")),
                  operation->request->trace};
  if (!checked) {
    operation_refuse(operation, 413, "too_large", "cannot take this input: %s", parts[0].data);
  } else if (!wanted.input.data) {
    operation_refuse(operation, 400, "bad_json", "%s", parts[PROBLEM].data);
  } else if (wanted.notify.data && !transport->knows(transport, wanted.notify)) {
    operation_refuse(operation, 422, "unknown_service", "there is no service '%s' to notify",
                     wanted.notify.data);
  } else if (parts[PROBLEM].data) {
    refuse_unless_repeated(operation, program->saga, wanted.input, 422, "bad_input",
                           parts[PROBLEM].data);
  } else if (program->unusable.data) {
    refuse_unless_repeated(operation, program->saga, wanted.input, 422, "unknown_service",
                           program->unusable.data);
  } else if (lacks_child(version, &parts[PROBLEM])) {
    refuse_unless_repeated(operation, program->saga, wanted.input, 422, "unknown_saga",
                           parts[PROBLEM].data);
  } else if (engine_limit_reached(operation->api->engine)) {
    buffer_printf(&parts[PROBLEM], "the server is at its limit of %s",
                  engine_limit_reached(operation->api->engine));
    refuse_unless_repeated(operation, program->saga, wanted.input, 429, "too_many_runs",
                           parts[PROBLEM].data);
  } else {
    engine_start(operation->api->engine, program, wanted, &operation->watch);
    version = nullptr;
  }
  if (version) version_release(version);
  for (size_t i = 0; i < PARTS; i++) buffer_free(&parts[i]);
}

void start_deployed(Operation *operation) {
  if (!begin_start(operation)) return;
  Slice saga = buffer_slice(&operation->argument);
  Version *version = library_current(operation->api->library, saga);
  if (version) {
    start(operation, version, operation->request->body);
    return;
  }
  if (!operation_read_body(operation, "input")) return;
  Buffer detail = {};
  buffer_printf(&detail, "there is no saga '%s' among those that are deployed", saga.data);
  refuse_unless_repeated(operation, saga, text_member(operation->fields, "input"), 404,
                         "unknown_saga", detail.data);
  buffer_free(&detail);
}

static void start_compiled(Operation *operation) {
  Version *version = operation->version;
  operation->version = nullptr;
  start(operation, version, text_member(operation->fields, "input"));
}

// The body is {"source": a bundle, "input": JSON}, both as strings.
void start_from_source(Operation *operation) {
  if (!begin_start(operation)) return;
  Slice text = operation->request->body;
  json_tokener *tokener = must(json_tokener_new());
  operation->fields = json_tokener_parse_ex(tokener, text.data ? text.data : "", (int)text.size);
  json_tokener_free(tokener);
  Slice source = text_member(operation->fields, "source");
  if (source.data)
    operation_compile(operation, source, start_compiled);
  else
    operation_refuse(operation, 400, "bad_json", "the body must be JSON with a string 'source'");
}
