// The operations that only read.
#include "api/operation.h"
#include "api/view.h"
#include "base/text.h"

enum { DEFAULT_PAGE = 50, LARGEST_PAGE = 1000 };

void look_at_run(Operation *operation) {
  if (!operation_read_wait(operation) || !operation_read_id(operation)) return;
  operation->watch.done = operation_reply_with_run;
  engine_watch(operation->api->engine, operation->id, &operation->watch);
}

static void on_journal_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Buffer *out = &operation->out;
  Slice journal = buffer_slice(&request->load.run.events);
  json_add_raw_member(out, "events", SLICE("["));
  Event event;
  // It stops where the run was seen, so that the status and the events agree.
  for (int64_t seq = request->load.run.from_seq + 1;
       seq <= operation->last_seq && event_decode(&journal, &event); seq++) {
    if (seq <= operation->after_seq) continue;
    json_separate(out);
    event_add_entry(out, &event, seq);
  }
  buffer_add_text(out, "]}");
  operation_reply(operation, 200);
}

static void on_journal_grown(Watch *watch, WatchResult result, const RunState *state,
                             const char *error) {
  Operation *operation = CONTAINER_OF(watch, Operation, watch);
  if (result != WATCH_OK) {
    operation_refuse_watch(operation, result, state, error);
    return;
  }
  Buffer *out = &operation->out;
  buffer_add_char(out, '{');
  json_add_string_member(out, "status", slice_of(STATUS_NAMES[state_status(state)]));
  json_add_raw_member(out, "settled", slice_of(state_is_settled(state) ? "true" : "false"));
  json_add_raw_member(out, "listening", slice_of(state_only_listens(state) ? "true" : "false"));
  json_add_raw_member(out, "quiet", slice_of(state_is_quiet(state) ? "true" : "false"));
  if (error) json_add_string_member(out, "halted", slice_of(error));
  operation->last_seq = state->seq;
  operation_submit(operation,
                   (StoreRequest){STORE_LOAD, .load = {operation->id, operation->after_seq},
                                  .done = on_journal_read});
}

void look_at_journal(Operation *operation) {
  if (!operation_read_wait(operation) || !operation_read_id(operation) ||
      !operation_read_count(operation, "after", 0, INT32_MAX, &operation->after_seq))
    return;
  // Without `after`, a wait is for the run to settle, as on the other routes.
  if (operation_parameter(operation, "after").data)
    operation->watch.until_seq = operation->after_seq + 1;
  operation->watch.done = on_journal_grown;
  engine_watch(operation->api->engine, operation->id, &operation->watch);
}

static void on_holder_found(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  const StoreLock *lock = &request->lock;
  buffer_add_char(&operation->out, '{');
  json_add_string_member(&operation->out, "value", lock->value);
  json_add_string_member(&operation->out, "holder",
                         lock->is_held ? slice_of(uuid_format(lock->holder).text) : ABSENT);
  buffer_add_char(&operation->out, '}');
  operation_reply(operation, 200);
}

static void on_lock_known(Watch *watch, WatchResult result, const RunState *state,
                          const char *error) {
  Operation *operation = CONTAINER_OF(watch, Operation, watch);
  if (result != WATCH_OK) {
    operation_refuse_watch(operation, result, state, error);
    return;
  }
  if (state->lock.data) buffer_add_slice(&operation->key, state->lock);
  StoreLock lock = {buffer_slice(&operation->key), state_lock_level(state)};
  operation_submit(operation, (StoreRequest){STORE_LOCK, .lock = lock, .done = on_holder_found});
}

void look_at_lock(Operation *operation) {
  if (!operation_read_id(operation)) return;
  operation->watch.done = on_lock_known;
  engine_watch(operation->api->engine, operation->id, &operation->watch);
}

static void on_runs_listed(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  const StoreList *list = &request->list;
  Buffer *out = &operation->out;
  buffer_add_text(out, "{\"runs\":[");
  for (size_t i = 0; i < list->count; i++) {
    RunState state;
    state_init(&state, list->runs[i].id);
    state_replay(&state, buffer_slice(&list->runs[i].events));
    json_separate(out);
    view_add_run(out, &state);
    state_free(&state);
  }
  buffer_add_char(out, ']');
  json_add_string_member(out, "next",
                         list->more ? slice_of(uuid_format(list->runs[list->count - 1].id).text)
                                    : ABSENT);
  buffer_add_char(out, '}');
  operation_reply(operation, 200);
}

void list_runs(Operation *operation) {
  int64_t limit = DEFAULT_PAGE;
  if (!operation_read_count(operation, "limit", 1, LARGEST_PAGE, &limit)) return;
  Slice after = operation_parameter(operation, "after");
  StoreList list = {operation_parameter(operation, "saga"),
                    operation_parameter(operation, "status"), operation_parameter(operation, "key"),
                    after.data ? &operation->id : NULL, (size_t)limit};
  if (after.data && !uuid_parse(after, &operation->id))
    operation_refuse(operation, 400, "bad_parameter", "after must be a run's id, not '%s'",
                     after.data);
  else if (list.status.data && !number_of_name(STATUS_NAMES, list.status))
    operation_refuse(operation, 400, "bad_parameter",
                     "there is no status '%s'; it is running, waiting, compensating, stuck,"
                     " completed or compensated",
                     list.status.data);
  else
    operation_submit(operation, (StoreRequest){STORE_LIST, .list = list, .done = on_runs_listed});
}

void look_at_server(Operation *operation) {
  buffer_add_slice(&operation->out, operation->api->settings.facts);
  operation_reply(operation, 200);
}

void look_at_health(Operation *operation) {
  if (operation->api->mode != ENGINE_RUNNING) {
    operation_refuse_watch(operation, WATCH_DRAINING, NULL, NULL);
    return;
  }
  buffer_add_text(&operation->out, "{\"status\":\"ok\"}");
  operation_reply(operation, 200);
}
