// See replay.h.
#include "api/replay.h"

#include "api/cluster.h"
#include "base/text.h"

#include <stdlib.h>
#include <utlist.h>

enum {
  PAGE = 512,
  MAX_CAUSES = 100000,
  MAX_IN_FLIGHT = 64, // so that new runs keep their share
  PATIENCE_MS = 30 * 1000,
  TICK_MS = 10,
  KEPT_WHEN_FINISHED = 16,
};

typedef struct {
  Watch watch;
  Message message;
  Replay *replay;
  Buffer step;
} Retry;

void replay_add_progress(Buffer *out, const Replay *replay) {
  buffer_add_char(out, '{');
  json_add_string_member(out, "id", slice_of(replay->id.text));
  json_add_raw_member(out, "finished", slice_of(replay->finished ? "true" : "false"));
  json_add_integer_member(out, "total", replay->total);
  json_add_integer_member(out, "settled", replay->settled);
  json_add_integer_member(out, "stuck", replay->stuck);
  json_add_integer_member(out, "pending", replay->pending);
  json_add_integer_member(out, "passed_over", replay->passed_over);
  buffer_add_char(out, '}');
}

static void answer_caller(Replay *replay) {
  if (!replay->caller) return;
  replay_add_progress(&replay->caller->out, replay);
  operation_reply(replay->caller, replay->finished ? 200 : 202);
  replay->caller = nullptr;
}

static void tick_soon(Replay *replay, int64_t delay_ms) {
  replay->api->clock->start(replay->api->clock, &replay->timer, delay_ms);
}

static void submit(Replay *replay, StoreRequest request) {
  replay->request = request;
  replay->request_is_out = true;
  replay->api->store->submit(replay->api->store, &replay->request);
}

// Reading letters

static void on_letters(StoreRequest *request) {
  Replay *replay = CONTAINER_OF(request, Replay, request);
  bool failed = request->result != STORE_OK;
  replay->request_is_out = false;
  replay->taken = 0;
  if (failed) {
    store_request_clear(request);
  } else if (!replay->counted) {
    FOR_EACH (const Letter, cause, request->rows) replay->total += cause->count;
    replay->counted = true;
    store_request_clear(request);
  } else if (!request->rows.size) {
    replay->exhausted = true;
  }
  tick_soon(replay, failed ? 1000 : 0);
}

// First their count, then page after page.
static void read_letters(Replay *replay) {
  json_object *fields = replay->fields;
  StoreLetters wanted = {.filter = {.saga = text_member(fields, "saga"),
                                    .step = text_member(fields, "step"),
                                    .kind = text_member(fields, "kind"),
                                    .code = text_member(fields, "code"),
                                    .parked_at = integer_member(fields, "at")},
                         .by_cause = !replay->counted,
                         .limit = replay->counted ? PAGE : MAX_CAUSES};
  if (replay->taken) {
    const Letter *last = (const Letter *)replay->request.rows.data + replay->taken - 1;
    replay->after_run = last->run;
    buffer_truncate(&replay->after_step, 0);
    buffer_add_slice(&replay->after_step, last->step);
  }
  wanted.after_run = replay->after_run;
  wanted.after_step = buffer_slice(&replay->after_step);
  store_request_clear(&replay->request);
  submit(replay, (StoreRequest){STORE_LETTERS, .letters = wanted, .done = on_letters});
}

// Retrying

static void on_retried(Watch *watch, WatchResult result, const RunState *state, const char *error) {
  Retry *retry = CONTAINER_OF(watch, Retry, watch);
  Replay *replay = retry->replay;
  if (result != WATCH_OK)
    replay->passed_over++;
  else if (!state_is_quiet(state))
    replay->pending++;
  else if (state->letters || state->detached_letters)
    replay->stuck++;
  else
    replay->settled++;
  replay->in_flight--;
  buffer_free(&retry->message.refusal);
  buffer_free(&retry->step);
  free(retry);
  tick_soon(replay, 0);
}

static void retry_letter(Replay *replay, const Letter *letter) {
  Retry *retry = NEW(Retry);
  retry->replay = replay;
  buffer_add_slice(&retry->step, letter->step);
  retry->message =
      (Message){MESSAGE_RETRY, buffer_slice(&retry->step), .by = text_member(replay->fields, "by"),
                .reason = text_member(replay->fields, "reason")};
  retry->watch = (Watch){PATIENCE_MS, .message = &retry->message, .done = on_retried};
  replay->in_flight++;
  engine_watch(replay->api->engine, letter->run, &retry->watch);
}

static void earn_credit(Replay *replay, int64_t now) {
  double per_ms = json_object_get_double(member(replay->fields, "rate")) / 1000;
  double most = 1 + per_ms * 2 * TICK_MS; // a stall is not made up for with a burst
  replay->credit += per_ms * (double)(now - replay->credited_at);
  if (replay->credit > most) replay->credit = most;
  replay->credited_at = now;
}

static void retry_some(Replay *replay) {
  const Letter *letters = (const Letter *)replay->request.rows.data;
  size_t count = replay->request.rows.size / sizeof *letters;
  while (replay->taken < count && replay->credit >= 1 && replay->in_flight < MAX_IN_FLIGHT) {
    retry_letter(replay, &letters[replay->taken++]);
    replay->credit--;
  }
  if (replay->taken == count) read_letters(replay);
}

static void on_forgotten(StoreRequest *request) {
  Replay *replay = CONTAINER_OF(request, Replay, request);
  replay->request_is_out = false;
  replay->finished = request->result == STORE_OK;
  tick_soon(replay, replay->finished ? 0 : 1000);
}

static void on_tick(Timer *timer) {
  Replay *replay = CONTAINER_OF(timer, Replay, timer);
  int64_t now = replay->api->clock->steady(replay->api->clock);
  if (replay->finished || (replay->counted && now >= replay->caller_leaves_at))
    answer_caller(replay);
  if (replay->finished || replay->api->mode != ENGINE_RUNNING) return;
  tick_soon(replay, TICK_MS);
  earn_credit(replay, now);
  if (replay->request_is_out) return;
  if (!replay->exhausted) {
    retry_some(replay);
  } else if (!replay->in_flight) {
    store_request_clear(&replay->request);
    Record record = {REPLAY_RECORD, slice_of(replay->id.text)};
    submit(replay, (StoreRequest){STORE_PUT, .record = record, .done = on_forgotten});
  }
}

// The list of replays

static void replay_free(Replay *replay) {
  LL_DELETE(replay->api->replays, replay);
  replay->api->clock->stop(replay->api->clock, &replay->timer);
  store_request_clear(&replay->request);
  buffer_free(&replay->after_step);
  json_object_put(replay->fields);
  free(replay);
}

void replay_begin(Api *api, Uuid id, json_object *fields, Operation *caller) {
  Replay *replay, *next;
  int finished = 0;
  LL_FOREACH_SAFE (api->replays, replay, next)
    if (replay->finished && !replay->caller && ++finished > KEPT_WHEN_FINISHED) replay_free(replay);
  int64_t now = api->clock->steady(api->clock);
  replay = NEW(Replay);
  *replay = (Replay){api,
                     uuid_format(id),
                     fields,
                     .credit = 1,
                     .credited_at = now,
                     .timer = {on_tick},
                     .caller = caller,
                     .caller_leaves_at = caller ? now + caller->watch.wait_ms : 0};
  LL_PREPEND(api->replays, replay);
  tick_soon(replay, 0);
  if (api->mode != ENGINE_RUNNING) answer_caller(replay);
}

void replay_stop(Replay *replay) {
  replay->exhausted = true;
}

Replay *replay_find(const Api *api, const char *id) {
  Replay *replay = api->replays;
  while (replay && strcmp(replay->id.text, id) != 0) replay = replay->next;
  return replay;
}

typedef struct {
  StoreRequest request;
  Api *api;
} Recall;

static void on_recalled(StoreRequest *request) {
  Recall *recall = CONTAINER_OF(request, Recall, request);
  FOR_EACH (const Record, record, request->rows) {
    Uuid id;
    json_object *fields = json_tokener_parse(record->value.data);
    if (uuid_parse(record->name, &id) && !replay_find(recall->api, record->name.data) &&
        !cluster_find(recall->api, integer_member(fields, "node")))
      replay_begin(recall->api, id, json_object_get(fields), nullptr);
    json_object_put(fields);
  }
  store_request_clear(request);
  free(recall);
}

void replays_recall(Api *api) {
  Recall *recall = NEW(Recall);
  *recall = (Recall){{STORE_RECORDS, .record = {REPLAY_RECORD}, .done = on_recalled}, api};
  api->store->submit(api->store, &recall->request);
}

void replays_release_callers(Api *api) {
  Replay *replay;
  LL_FOREACH (api->replays, replay) answer_caller(replay);
}

void replays_free(Api *api) {
  Replay *replay, *next;
  LL_FOREACH_SAFE (api->replays, replay, next) replay_free(replay);
}
