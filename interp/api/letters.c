// The operations on dead letters: listing them, and replaying them in bulk.
#include "api/replay.h"
#include "api/view.h"
#include "base/text.h"

enum { DEFAULT_PAGE = 50, LARGEST_PAGE = 1000, MOST_CAUSES = 1000 };

static void add_cause(Operation *operation, const Letter *letter) {
  Buffer *out = &operation->out;
  json_add_string_member(out, "saga", letter->saga);
  json_add_string_member(out, "step", letter->step);
  json_add_string_member(out, "phase", letter->phase);
  json_add_string_member(out, "kind", letter->kind);
  json_add_string_member(out, "code", letter->code);
  view_add_text(out, "message", letter->message, &operation->redaction);
}

static void on_causes(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Buffer *out = &operation->out;
  int64_t total = 0;
  json_add_raw_member(out, "causes", SLICE("["));
  FOR_EACH (const Letter, cause, request->rows) {
    json_separate(out);
    buffer_add_char(out, '{');
    json_add_integer_member(out, "count", cause->count);
    add_cause(operation, cause);
    json_add_time_member(out, "oldest_at", cause->parked_at);
    buffer_add_char(out, '}');
    total += cause->count;
  }
  buffer_add_char(out, ']');
  json_add_integer_member(out, "total", total);
  buffer_add_char(out, '}');
  operation_reply(operation, 200);
}

static void add_letter(Operation *operation, const Letter *letter) {
  Buffer *out = &operation->out;
  json_separate(out);
  buffer_add_char(out, '{');
  json_add_string_member(out, "run", slice_of(uuid_format(letter->run).text));
  add_cause(operation, letter);
  json_add_time_member(out, "parked_at", letter->parked_at);
  json_add_time_member(out, "redrive_at", letter->redrive_at);
  buffer_add_char(out, '}');
}

static void on_letters(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Buffer *out = &operation->out, next = {};
  const Letter *letters = (const Letter *)request->rows.data;
  size_t count = request->rows.size / sizeof *letters;
  if (count == request->letters.limit) { // one more than was asked for
    const Letter *last = &letters[--count - 1];
    buffer_printf(&next, "%s.%s", uuid_format(last->run).text, last->step.data);
  }
  buffer_add_text(out, "{\"dead_letters\":[");
  for (size_t i = 0; i < count; i++) add_letter(operation, &letters[i]);
  buffer_add_char(out, ']');
  json_add_string_member(out, "next", buffer_slice(&next));
  buffer_free(&next);
  if (request->letters.after_step.data) { // counting is for the first page alone
    buffer_add_char(out, '}');
    operation_reply(operation, 200);
    return;
  }
  StoreLetters causes = {request->letters.filter, .by_cause = true, .limit = MOST_CAUSES};
  operation_submit(operation, (StoreRequest){STORE_LETTERS, .letters = causes, .done = on_causes});
}

static bool read_position(Slice after, StoreLetters *wanted) {
  size_t id_size = sizeof(UuidText) - 1;
  if (after.size <= id_size) return false;
  wanted->after_step = (Slice){after.data + id_size + 1, after.size - id_size - 1};
  return uuid_parse((Slice){after.data, id_size}, &wanted->after_run);
}

void list_letters(Operation *operation) {
  int64_t limit = DEFAULT_PAGE;
  if (!operation_read_count(operation, "limit", 1, LARGEST_PAGE, &limit)) return;
  StoreLetters wanted = {.filter = {.saga = operation_parameter(operation, "saga"),
                                    .step = operation_parameter(operation, "step"),
                                    .kind = operation_parameter(operation, "kind"),
                                    .code = operation_parameter(operation, "code"),
                                    .parked_at = NEVER},
                         .limit = (size_t)limit + 1};
  Slice after = operation_parameter(operation, "after"), kind = wanted.filter.kind;
  if (after.data && !read_position(after, &wanted))
    operation_refuse(operation, 400, "bad_parameter", "after must be a page's 'next', not '%s'",
                     after.data);
  else if (kind.data && !number_of_name(FAILURE_KIND_NAMES, kind))
    operation_refuse(
        operation, 400, "bad_parameter",
        "there is no kind '%s'; it is timeout, error, unavailable, conflict, rejected or bug",
        kind.data);
  else
    operation_submit(operation,
                     (StoreRequest){STORE_LETTERS, .letters = wanted, .done = on_letters});
}

static void on_replay_stored(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (operation)
    replay_begin(operation->api, operation->id, json_object_get(operation->fields), operation);
}

void start_replay(Operation *operation) {
  if (!operation_read_wait(operation) || !operation_read_body(operation, "replay")) return;
  Clock *clock = operation->api->clock;
  uint64_t random[2] = {clock->random(clock), clock->random(clock)};
  operation->id = uuid_v7(clock->now(clock), random, operation->id);
  buffer_add_text(&operation->key, uuid_format(operation->id).text);
  json_object_object_add(operation->fields, "at", json_object_new_int64(clock->now(clock)));
  json_object_object_add(operation->fields, "node",
                         json_object_new_int64(operation->api->store->node.epoch));
  Record record = {REPLAY_RECORD, buffer_slice(&operation->key),
                   slice_of(json_object_to_json_string(operation->fields))};
  operation_submit(operation,
                   (StoreRequest){STORE_PUT, .record = record, .done = on_replay_stored});
}

// If it is not here, the operation is passed on or refused.
static Replay *find_replay(Operation *operation) {
  Replay *replay = replay_find(operation->api, operation->argument.data);
  if (!replay && !operation_asks_next_server(operation))
    operation_refuse(operation, 404, "unknown_replay",
                     "there is no replay '%s' that is under way or recent",
                     operation->argument.data);
  return replay;
}

static void reply_with_progress(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  const Replay *replay = operation ? find_replay(operation) : nullptr;
  if (!replay) return;
  replay_add_progress(&operation->out, replay);
  operation_reply(operation, 200);
}

// The store answers in order, so after this read a new server has recalled its replays.
void look_at_replay(Operation *operation) {
  operation_submit(operation, (StoreRequest){STORE_RECORDS, .record = {REPLAY_RECORD},
                                             .done = reply_with_progress});
}

void stop_replay(Operation *operation) {
  Replay *replay = find_replay(operation);
  if (!replay) return;
  replay_stop(replay);
  Record record = {REPLAY_RECORD, buffer_slice(&operation->argument)};
  operation_submit(operation,
                   (StoreRequest){STORE_PUT, .record = record, .done = reply_with_progress});
}
