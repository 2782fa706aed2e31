// Calls a service by hand, for the REPL. It goes through the server, which alone has the secrets.
// It belongs to no run: nothing is journaled, and no gate holds it.
#include "api/operation.h"
#include "base/text.h"

#include <utlist.h>

enum { TIMEOUT_MS = 10 * 1000 };

static void on_reply(HttpCall *call) {
  Operation *operation = CONTAINER_OF(call, Operation, call);
  DL_DELETE(operation->api->calls, operation);
  if (!call->status) {
    operation_refuse(operation, 502, "no_reply", "%s: %s", call->service.data, call->error.data);
    return;
  }
  buffer_add_char(&operation->out, '{');
  json_add_integer_member(&operation->out, "status", call->status);
  json_add_string_member(&operation->out, "head", buffer_slice(&call->reply_headers));
  json_add_string_member(&operation->out, "text",
                         call->reply_body.data ? buffer_slice(&call->reply_body) : SLICE(""));
  buffer_add_char(&operation->out, '}');
  operation_reply(operation, 200);
}

void call_service(Operation *operation) {
  Api *api = operation->api;
  Transport *transport = api->library->transport;
  Slice service = buffer_slice(&operation->argument);
  if (!transport->knows(transport, service)) {
    operation_refuse(operation, 404, "unknown_service", "there is no service '%s'", service.data);
    return;
  }
  if (!operation_read_body(operation, "call")) return;
  json_object *fields = operation->fields;
  HttpCall *call = &operation->call;
  *call = (HttpCall){service,
                     text_member(fields, "method").data,
                     text_member(fields, "target"),
                     .body = text_member(fields, "body"),
                     .timeout_ms = TIMEOUT_MS,
                     .done = on_reply};
  buffer_add_slice(&call->headers, text_member(fields, "headers"));
  if (!integer_member(fields, "has_key")) { // libcurl may send it twice
    uint64_t random[2] = {api->clock->random(api->clock), api->clock->random(api->clock)};
    buffer_printf(&call->headers, "Idempotency-Key: \"%s\"",
                  uuid_format(uuid_v7(api->clock->now(api->clock), random, operation->id)).text);
    buffer_add_char(&call->headers, '\0');
  }
  DL_APPEND(api->calls, operation);
  transport->send(transport, call);
}

void calls_abandon(Api *api) {
  Operation *calls = api->calls, *operation, *next;
  api->calls = nullptr;
  DL_FOREACH_SAFE (calls, operation, next) {
    api->library->transport->cancel(api->library->transport, &operation->call);
    operation_refuse_watch(operation, WATCH_FAILED, nullptr, "the server has stopped");
  }
}
