// The operations on sagas and their versions. A version becomes current only once that is stored.
// Which file is which saga, and when to reload, is decided in stdlib/skald/cli/reloader.lua.
#include "api/operation.h"
#include "base/text.h"

#include <utlist.h>

// Looking

static void add_version(Buffer *out, const StoredVersion *version, bool with_runs) {
  json_separate(out);
  buffer_add_char(out, '{');
  json_add_string_member(out, "name", version->saga);
  json_add_string_member(out, "version", version->id);
  json_add_time_member(out, "deployed_at", version->deployed_at);
  if (version->replaced.data) json_add_string_member(out, "replaced", version->replaced);
  if (version->file.data) {
    json_add_string_member(out, "file", version->file);
    json_add_string_member(out, "file_version", version->file_version);
  }
  if (!with_runs && !version->current) json_add_raw_member(out, "retired", SLICE("true"));
  if (with_runs) {
    json_add_raw_member(out, "current", slice_of(version->current ? "true" : "false"));
    json_add_integer_member(out, "live_runs", version->live_runs);
  }
  buffer_add_char(out, '}');
}

static void on_listed(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Slice saga = request->version.saga;
  if (saga.data && !request->rows.size) {
    operation_refuse(operation, 404, "unknown_saga", "there is no deployed saga '%s'", saga.data);
    return;
  }
  buffer_add_text(&operation->out, saga.data ? "{\"versions\":[" : "{\"sagas\":[");
  bool all = saga.data || slice_equal(operation_parameter(operation, "retired"), SLICE("true"));
  FOR_EACH (const StoredVersion, version, request->rows)
    if (all || version->current) add_version(&operation->out, version, saga.data);
  buffer_add_text(&operation->out, "]}");
  operation_reply(operation, 200);
}

static void query(Operation *operation, StoredVersion wanted, void (*done)(StoreRequest *)) {
  operation_submit(operation, (StoreRequest){STORE_VERSIONS, .version = wanted, .done = done});
}

void list_sagas(Operation *operation) {
  query(operation, (StoredVersion){}, on_listed);
}

void list_versions(Operation *operation) {
  query(operation, (StoredVersion){.saga = buffer_slice(&operation->argument)}, on_listed);
}

const StoredVersion *operation_found_version(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation || request->rows.size)
    return operation ? (const StoredVersion *)request->rows.data : nullptr;
  if (request->version.id.data)
    operation_refuse(operation, 404, "unknown_version", "there is no version '%s'",
                     request->version.id.data);
  else
    operation_refuse(operation, 404, "unknown_version",
                     "there is no run %s of a saga that is deployed, so name the version or script "
                     "to migrate to",
                     uuid_format(operation->id).text);
  return nullptr;
}

static void on_source_read(StoreRequest *request) {
  const StoredVersion *version = operation_found_version(request);
  if (!version) return;
  Operation *operation = CONTAINER_OF(request, Operation, store_request);
  buffer_add_slice(&operation->out, version->source);
  operation_reply(operation, 200);
}

void look_at_version(Operation *operation) {
  query(operation, (StoredVersion){buffer_slice(&operation->argument)}, on_source_read);
}

static void reply_with_shape(Operation *operation) {
  sandbox_call(operation->version->sandbox, "shape", nullptr, 0, &operation->out, 1);
  operation_reply(operation, 200);
}

static void on_shape_source_read(StoreRequest *request) {
  const StoredVersion *version = operation_found_version(request);
  if (version)
    operation_compile(CONTAINER_OF(request, Operation, store_request), version->source,
                      reply_with_shape);
}

void look_at_shape(Operation *operation) {
  query(operation, (StoredVersion){buffer_slice(&operation->argument)}, on_shape_source_read);
}

// Deploying

static void on_deployed(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  const StoredVersion *deployed = &request->version;
  if (operation->version) {
    operation->version->program.stored = true;
    library_make_current(operation->api->library, operation->version);
  } else {
    library_retire(operation->api->library, deployed->saga);
  }
  buffer_add_char(&operation->out, '{');
  json_add_string_member(&operation->out, "name", deployed->saga);
  json_add_string_member(&operation->out, "version", deployed->id);
  buffer_add_char(&operation->out, '}');
  operation_reply_once_known(operation, 200);
}

// A rollback is no deployment and has no time, so that the next one goes further back.
static void make_current(Operation *operation, int64_t deployed_at, bool is_current) {
  const Program *program = &operation->version->program;
  if (!slice_equal(program->saga, buffer_slice(&operation->argument))) {
    operation_refuse(operation, 422, "bad_script", "that is the saga '%s', not '%s'",
                     program->saga.data, operation->argument.data);
    return;
  }
  Slice file = operation_parameter(operation, "file");
  if (program->unusable.data && !is_current && !file.data) { // every start would be refused
    operation_refuse(operation, 422, "unknown_service", "%s", program->unusable.data);
    return;
  }
  StoredVersion version = {program->version, program->saga,
                           program->source,  deployed_at,
                           .file = file,     .file_version = file.data ? program->version : ABSENT};
  operation_submit(operation,
                   (StoreRequest){STORE_DEPLOY, .version = version, .done = on_deployed});
}

static void deploy_compiled(Operation *operation) {
  make_current(operation, operation->api->clock->now(operation->api->clock), false);
}

void deploy_saga(Operation *operation) {
  if (operation_read_body(operation, "bundle"))
    operation_compile(operation, text_member(operation->fields, "source"), deploy_compiled);
}

void retire_saga(Operation *operation) {
  StoredVersion none = {.saga = buffer_slice(&operation->argument)};
  operation_submit(operation, (StoreRequest){STORE_DEPLOY, .version = none, .done = on_deployed});
}

static void restore_compiled(Operation *operation) {
  make_current(operation, 0, false);
}

static void reinstate_compiled(Operation *operation) {
  make_current(operation, 0, true);
}

static void on_old_source_read(StoreRequest *request) {
  const StoredVersion *version = operation_found_version(request);
  if (version)
    operation_compile(CONTAINER_OF(request, Operation, store_request), version->source,
                      version->current ? reinstate_compiled : restore_compiled);
}

static void on_history_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  FOR_EACH (const StoredVersion, version, request->rows) {
    if (!version->current || !version->replaced.data) continue;
    buffer_add_slice(&operation->key, version->replaced);
    query(operation, (StoredVersion){buffer_slice(&operation->key)}, on_old_source_read);
    return;
  }
  const char *saga = operation->argument.data;
  if (request->rows.size)
    operation_refuse(operation, 409, "wrong_state",
                     "there is no earlier version of '%s' to go back to", saga);
  else
    operation_refuse(operation, 404, "unknown_saga", "there is no deployed saga '%s'", saga);
}

void roll_saga_back(Operation *operation) {
  if (!operation_read_body(operation, "rollback")) return;
  Slice id = text_member(operation->fields, "version");
  if (id.data)
    query(operation, (StoredVersion){id}, on_old_source_read);
  else
    query(operation, (StoredVersion){.saga = buffer_slice(&operation->argument)}, on_history_read);
}

// Reloading. A caller is answered by the first reload that begins after it has asked.

void ask_for_reload(Operation *operation) {
  Api *api = operation->api;
  if (api->mode != ENGINE_RUNNING) {
    operation_refuse_watch(operation, WATCH_DRAINING, nullptr, nullptr);
  } else if (!api->surroundings->request_reload) {
    operation_refuse(operation, 409, "wrong_state",
                     "no server is running, so there is nothing to reload");
  } else {
    DL_APPEND(api->reloads_asked, operation);
    api->surroundings->request_reload(api->surroundings);
  }
}

void begin_reload(Operation *operation) {
  DL_CONCAT(operation->api->reloads_begun, operation->api->reloads_asked);
  operation->api->reloads_asked = nullptr;
  buffer_add_text(&operation->out, "{}");
  operation_reply(operation, 200);
}

void end_reload(Operation *operation) {
  int64_t status = 200;
  if (!operation_read_count(operation, "status", 200, 599, &status)) return;
  Operation *callers = operation->api->reloads_begun, *caller, *next;
  operation->api->reloads_begun = nullptr;
  DL_FOREACH_SAFE (callers, caller, next) {
    buffer_add_slice(&caller->out, operation->request->body);
    operation_reply_once_known(caller, (int)status);
  }
  buffer_add_text(&operation->out, "{}");
  operation_reply(operation, 200);
}

void count_reload(Operation *operation) {
  if (!operation_has_server(operation)) return;
  Meter *meter = operation->api->meter;
  ++*(operation_parameter(operation, "failed").data ? &meter->failed_reloads : &meter->reloads);
  buffer_add_text(&operation->out, "{}");
  operation_reply(operation, 200);
}

void reloads_turn_away(Api *api) {
  Operation *callers = api->reloads_begun, *caller, *next;
  DL_CONCAT(callers, api->reloads_asked);
  api->reloads_begun = api->reloads_asked = nullptr;
  DL_FOREACH_SAFE (callers, caller, next)
    operation_refuse_watch(caller, WATCH_DRAINING, nullptr, nullptr);
}
