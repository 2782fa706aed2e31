// The operations that send a run a signal. It is answered only once it is stored.
#include "api/operation.h"

static void on_stored(Watch *watch, WatchResult result, const RunState *state, const char *error) {
  Operation *operation = CONTAINER_OF(watch, Operation, watch);
  const Message *message = &operation->message;
  if (result == WATCH_REFUSED && message->fault)
    operation_refuse(operation, 422, message->fault == MESSAGE_IS_BAD ? "bad_signal" : "key_reused",
                     "%s", message->refusal.data);
  else
    operation_reply_with_run(watch, result, state, error);
}

static void send_signal(Operation *operation, const Buffer *name) {
  if (!operation_read_key(operation) || !operation_read_wait(operation) ||
      !operation_read_body(operation, "signal"))
    return;
  operation->watch.done = on_stored;
  operation_deliver(
      operation,
      (Message){MESSAGE_SIGNAL, .data = text_member(operation->fields, "payload"),
                .signal = buffer_slice(name), .signal_key = buffer_slice(&operation->key),
                .by = operation->request->hook, .lateness = operation->request->lateness});
}

void signal_run(Operation *operation) {
  if (operation_read_id(operation)) send_signal(operation, &operation->further[0]);
}

static void on_key_found(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  if (request->list.count == 0) {
    operation_refuse(operation, 404, "unknown_run", "no run of '%s' has the key '%s'",
                     operation->argument.data, operation->further[0].data);
    return;
  }
  operation->id = request->list.runs[0].id;
  send_signal(operation, &operation->further[1]);
}

void signal_run_by_key(Operation *operation) {
  StoreList list = {buffer_slice(&operation->argument), .key = buffer_slice(&operation->further[0]),
                    .limit = 1};
  operation_submit(operation, (StoreRequest){STORE_LIST, .list = list, .done = on_key_found});
}
