// The operations that act on a run or a service. Each is answered only once it is stored.
#include "api/operation.h"
#include "base/log.h"
#include "base/text.h"

#include <openssl/crypto.h>

// Operators

static void deliver_action(Operation *operation) {
  json_object *fields = operation->fields;
  operation->watch.done = operation_reply_with_run;
  operation_deliver(
      operation, (Message){operation->message.kind, text_member(fields, "step"),
                           .by = text_member(fields, "by"), .reason = text_member(fields, "reason"),
                           .data = text_member(fields, "data"),
                           .target = operation->version ? &operation->version->program : nullptr,
                           .dry_run = integer_member(fields, "dry_run"),
                           .injected = number_of_name(FAULT_NAMES, text_member(fields, "fail"))});
}

static void on_target_found(StoreRequest *request) {
  const StoredVersion *target = operation_found_version(request);
  if (target)
    operation_compile(CONTAINER_OF(request, Operation, store_request), target->source,
                      deliver_action);
}

// The body may name a version to move the run to first: by its source, its id, or as the latest.
static void operate(Operation *operation, MessageKind kind, const char *reader) {
  if (!operation_read_wait(operation) || !operation_read_id(operation) ||
      !operation_read_body(operation, reader))
    return;
  operation->message.kind = kind;
  Slice source = text_member(operation->fields, "source");
  StoredVersion target = {text_member(operation->fields, "version"), .of_run = &operation->id};
  if (source.data) {
    if (operation_may_deploy(operation)) operation_compile(operation, source, deliver_action);
  } else if (target.id.data || integer_member(operation->fields, "latest")) {
    operation_submit(operation,
                     (StoreRequest){STORE_VERSIONS, .version = target, .done = on_target_found});
  } else {
    deliver_action(operation);
  }
}

void migrate_run(Operation *operation) {
  operate(operation, MESSAGE_MIGRATE, "migrate");
}

void step_run(Operation *operation) {
  operate(operation, MESSAGE_STEP, "step");
}

void continue_run(Operation *operation) {
  operate(operation, MESSAGE_CONTINUE, "continue");
}

void cancel_run(Operation *operation) {
  operate(operation, MESSAGE_CANCEL, "cancel");
}

void compensate_run(Operation *operation) {
  operate(operation, MESSAGE_COMPENSATE, "cancel");
}

void retry_run(Operation *operation) {
  operate(operation, MESSAGE_RETRY, "retry");
}

void skip_step(Operation *operation) {
  operate(operation, MESSAGE_SKIP, "skip");
}

// Callbacks

static void refuse_forgery(Operation *operation) {
  operation_refuse(operation, 404, "unknown_callback", "Skald has not given out this callback URL");
}

static void on_callback_stored(Watch *watch, WatchResult result, const RunState *state,
                               const char *error) {
  Operation *operation = CONTAINER_OF(watch, Operation, watch);
  if (result == WATCH_REFUSED || result == WATCH_NOT_FOUND) {
    refuse_forgery(operation);
  } else if (result != WATCH_OK) {
    operation_refuse_watch(operation, result, state, error);
  } else {
    bool counted = operation->message.fate == MESSAGE_TAKEN;
    buffer_printf(&operation->out, "{\"counted\":%s}", counted ? "true" : "false");
    operation_reply(operation, 200);
  }
}

// The route's argument is RUN.PHASE.PATH.KEY.PROOF, as script/attempt_module.c writes it.
static bool read_callback_url(Operation *operation, Message *message) {
  char *rest = operation->argument.data;
  const char *run = strsep(&rest, "."), *phase = strsep(&rest, "."), *hex = strsep(&rest, ".");
  const char *key = strsep(&rest, ".");
  long size = 0;
  unsigned char *path = rest ? OPENSSL_hexstr2buf(hex, &size) : nullptr;
  buffer_add(&operation->path, path, path ? (size_t)size : 0);
  OPENSSL_free(path);
  *message =
      (Message){MESSAGE_CALLBACK, buffer_slice(&operation->path),
                (Phase)number_of_name(PHASE_NAMES, slice_of(phase)), .proof = slice_of(rest)};
  return message->path.size && message->phase && uuid_parse(slice_of(run), &operation->id) &&
         uuid_parse(slice_of(key), &message->key);
}

void take_callback(Operation *operation) {
  Message message;
  if (!read_callback_url(operation, &message)) {
    refuse_forgery(operation);
    return;
  }
  bool takes_news = slice_equal(uuid_slice(&message.key), ANY_CALL);
  if (!operation_read_body(operation, takes_news ? "news" : "callback")) return;
  json_object *fields = operation->fields;
  message.result = text_member(fields, "result");
  message.data = text_member(fields, "news");
  if (!message.data.data && !integer_member(fields, "ok"))
    message.failure =
        (Failure){FAILURE_REJECTED, text_member(fields, "code"), text_member(fields, "message")};
  operation->watch.done = on_callback_stored;
  operation_deliver(operation, message);
}

// Services

static void add_service(Buffer *out, const GateView *gate, Slice pauses) {
  json_separate(out);
  buffer_add_char(out, '{');
  json_add_string_member(out, "name", gate->service);
  json_add_string_member(out, "status",
                         slice_of(gate->paused         ? "paused"
                                  : gate->breaker_open ? "failing"
                                                       : "ok"));
  json_add_integer_member(out, "failures_in_a_row", gate->failures_in_a_row);
  FOR_EACH (const Record, pause, pauses)
    if (slice_equal(pause->name, gate->service)) json_add_raw_member(out, "pause", pause->value);
  buffer_add_char(out, '}');
}

static void on_pauses_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Buffer gates = {};
  gates_list(engine_gates(operation->api->engine), &gates);
  buffer_add_text(&operation->out, "{\"services\":[");
  FOR_EACH (const GateView, gate, gates)
    add_service(&operation->out, gate, buffer_slice(&request->rows));
  buffer_add_text(&operation->out, "]}");
  buffer_free(&gates);
  bool has_changed = strcmp(operation->request->method, "GET") != 0;
  (has_changed ? operation_reply_once_known : operation_reply)(operation, 200);
}

void list_services(Operation *operation) {
  operation_submit(operation,
                   (StoreRequest){STORE_RECORDS, .record = {PAUSE_RECORD}, .done = on_pauses_read});
}

static void on_pause_stored(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  bool paused = request->record.value.data != nullptr;
  gates_pause(engine_gates(operation->api->engine), request->record.name, paused);
  if (operation->api->outbox.logs_lines)
    log_line("INFO", "service '%s' is %s by %s", operation->argument.data,
             paused ? "paused" : "resumed", text_member(operation->fields, "by").data);
  buffer_truncate(&operation->out, 0);
  list_services(operation);
}

static void set_paused(Operation *operation, bool paused) {
  Api *api = operation->api;
  Transport *transport = api->library->transport;
  Slice service = buffer_slice(&operation->argument);
  // Only a server knows all the services that there are.
  if (api->settings.serves && !transport->knows(transport, service) &&
      !gates_are_shut(engine_gates(api->engine), service)) {
    operation_refuse(operation, 404, "unknown_service", "there is no service '%s'", service.data);
    return;
  }
  if (!operation_read_body(operation, "pause")) return;
  Buffer *note = &operation->out;
  buffer_add_char(note, '{');
  json_add_string_member(note, "by", text_member(operation->fields, "by"));
  json_add_string_member(note, "reason", text_member(operation->fields, "reason"));
  json_add_time_member(note, "at", api->clock->now(api->clock));
  buffer_add_char(note, '}');
  Record record = {PAUSE_RECORD, service, paused ? buffer_slice(note) : ABSENT};
  operation_submit(operation, (StoreRequest){STORE_PUT, .record = record, .done = on_pause_stored});
}

void pause_service(Operation *operation) {
  set_paused(operation, true);
}

void resume_service(Operation *operation) {
  set_paused(operation, false);
}
