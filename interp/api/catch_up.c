// POST /v1/catch-up: brings memory into line with the stored pauses, names to redact and current
// versions. A server does it as it starts, and a node whenever another has changed one of those.
#include "api/operation.h"
#include "base/log.h"

static void check_next_saga(Operation *operation);

static void on_compiled(Operation *operation) {
  const StoredVersion *stored = (const StoredVersion *)operation->store_request.rows.data;
  if (operation->version) {
    operation->version->program.stored = true;
    library_make_current(operation->api->library, operation->version);
    version_release(operation->version);
  } else {
    log_line("ERROR", "saga '%s' takes no new runs here, for its version %s does not load: %s",
             stored->saga.data, stored->id.data, operation->error.data);
    library_retire(operation->api->library, stored->saga);
  }
  operation->version = nullptr;
  buffer_free(&operation->error);
  check_next_saga(operation);
}

static void on_source_read(StoreRequest *request) {
  const StoredVersion *version = operation_found_version(request);
  Operation *operation = CONTAINER_OF(request, Operation, store_request);
  if (!version) return;
  operation->takes_broken_script = true;
  operation_compile(operation, version->source, on_compiled);
}

static void check_next_saga(Operation *operation) {
  Slice id;
  if (!slice_next_entry(&operation->versions_left, &id) || operation->api->mode != ENGINE_RUNNING) {
    buffer_add_text(&operation->out, "{}");
    operation_reply(operation, 200);
    return;
  }
  operation_submit(operation,
                   (StoreRequest){STORE_VERSIONS, .version = {id}, .done = on_source_read});
}

static void on_sagas_listed(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Library *library = operation->api->library;
  FOR_EACH (const StoredVersion, stored, request->rows) {
    if (!stored->current) library_retire(library, stored->saga);
    Version *loaded = library_current(library, stored->saga);
    if (stored->current && !(loaded && slice_equal(loaded->program.version, stored->id)))
      buffer_add(&operation->wanted_versions, stored->id.data, stored->id.size + 1);
    if (loaded) version_release(loaded);
  }
  operation->versions_left = buffer_slice(&operation->wanted_versions);
  check_next_saga(operation);
}

static void on_redaction_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  api_redact(operation->api,
             request->rows.size ? ((const Record *)request->rows.data)->value : ABSENT);
  if (operation->api->settings.serves)
    operation_submit(operation, (StoreRequest){STORE_VERSIONS, .done = on_sagas_listed});
  else
    check_next_saga(operation);
}

static void on_pauses_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  gates_set_pauses(engine_gates(operation->api->engine), buffer_slice(&request->rows));
  operation_submit(operation, (StoreRequest){STORE_RECORDS, .record = {REDACT_RECORD},
                                             .done = on_redaction_read});
}

void catch_up(Operation *operation) {
  operation_submit(operation,
                   (StoreRequest){STORE_RECORDS, .record = {PAUSE_RECORD}, .done = on_pauses_read});
}
