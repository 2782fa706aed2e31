// The operations that only read.
#include "api/cluster.h"
#include "api/operation.h"
#include "api/view.h"
#include "base/text.h"
#include "engine/decide.h"

enum { DEFAULT_PAGE = 50, LARGEST_PAGE = 1000 };

static constexpr int64_t LATEST_TIME = (INT64_C(1) << 48) - 1; // that an id can hold

void look_at_run(Operation *operation) {
  if (!operation_read_wait(operation) || !operation_read_id(operation)) return;
  operation->watch.done = operation_reply_with_run;
  engine_watch(operation->api->engine, operation->id, &operation->watch);
}

static void on_journal_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Buffer *out = &operation->out;
  const StoredRun *run = &request->load.run;
  json_add_raw_member(out, "events", SLICE("["));
  // It stops where the run was seen, so that the status and the events agree.
  JournalPart part = {buffer_slice(&run->events), run->from_seq + 1, operation->after_seq,
                      operation->last_seq};
  view_add_events(out, part, &operation->redaction);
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
  redaction_learn_run(&operation->redaction, state, ABSENT);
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
  view_add_text(&operation->out, "value", lock->value, &operation->redaction);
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
  redaction_learn_run(&operation->redaction, state, ABSENT);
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
    view_add_run(out, &state, operation->redaction.names);
    state_free(&state);
  }
  buffer_add_char(out, ']');
  json_add_string_member(out, "next",
                         list->more ? slice_of(uuid_format(list->runs[list->count - 1].id).text)
                                    : ABSENT);
  buffer_add_char(out, '}');
  operation_reply(operation, 200);
}

// As the least id of that time.
static bool read_time(Operation *operation, const char *name, Uuid *id) {
  const char *text = operation_parameter(operation, name).data;
  int64_t unix_ms;
  if (!text) return true;
  if (time_parse(text, &unix_ms)) {
    *id = uuid_at(unix_ms);
    return true;
  }
  operation_refuse(operation, 400, "bad_parameter",
                   "%s must be a date, or a time such as 2027-01-02T08:00:00+01:00, not '%s'", name,
                   text);
  return false;
}

static bool read_range(Operation *operation, StoreList *list) {
  Uuid after = uuid_at(LATEST_TIME), until = after;
  if (!operation_read_position(operation, &after) || !read_time(operation, "until", &until))
    return false;
  operation->id = memcmp(&after, &until, sizeof after) < 0 ? after : until;
  list->older_than = &operation->id;
  return read_time(operation, "since", &list->from);
}

static bool read_label(Operation *operation, Label *label) {
  Slice given = operation_parameter(operation, "label"),
        slow = operation_parameter(operation, "slow");
  size_t size = given.data ? strcspn(given.data, "=") : 0;
  if (slow.data && (given.data || !slice_equal(slow, SLICE("true")))) {
    operation_refuse(operation, 400, "bad_parameter",
                     "slow can only be true, and not with a label");
    return false;
  }
  if (given.data && (size == 0 || size == given.size)) {
    operation_refuse(operation, 400, "bad_parameter", "label must be NAME=VALUE, not '%s'",
                     given.data);
    return false;
  }
  if (given.data) *label = (Label){{given.data, size}, slice_of(given.data + size + 1)};
  if (slow.data) *label = SLOW_LABEL;
  if (!given.data || !redaction_names(&operation->redaction, label->name)) return true;
  operation_refuse(operation, 400, "bad_parameter", "'%.*s' is redacted, so no run is found by it",
                   SLICE_ARGS(label->name));
  return false;
}

void list_runs(Operation *operation) {
  int64_t limit = DEFAULT_PAGE;
  StoreList list = {operation_parameter(operation, "saga"),
                    operation_parameter(operation, "status"),
                    operation_parameter(operation, "key")};
  if (!operation_read_count(operation, "limit", 1, LARGEST_PAGE, &limit) ||
      !read_range(operation, &list) || !read_label(operation, &list.label))
    return;
  list.limit = (size_t)limit;
  if (list.status.data && !number_of_name(STATUS_NAMES, list.status))
    operation_refuse(operation, 400, "bad_parameter",
                     "there is no status '%s'; it is running, waiting, compensating, stuck,"
                     " completed or compensated",
                     list.status.data);
  else
    operation_submit(operation, (StoreRequest){STORE_LIST, .list = list, .done = on_runs_listed});
}

void list_changes(Operation *operation) {
  int64_t after = 0;
  if (!operation_has_server(operation) ||
      !operation_read_count(operation, "after", 0, INT64_MAX, &after))
    return;
  feed_read(&operation->api->feed, after, &operation->out);
  operation_reply(operation, 200);
}

void look_at_server(Operation *operation) {
  buffer_add_slice(&operation->out, operation->api->settings.facts);
  operation_reply(operation, 200);
}

void look_at_health(Operation *operation) {
  if (operation->api->mode != ENGINE_RUNNING) {
    operation_refuse_watch(operation, WATCH_DRAINING, nullptr, nullptr);
    return;
  }
  if (cluster_trouble(operation->api)) {
    operation_refuse_watch(operation, WATCH_FAILED, nullptr, "the database is out of reach");
    return;
  }
  buffer_add_text(&operation->out, "{\"status\":\"ok\"}");
  operation_reply(operation, 200);
}
