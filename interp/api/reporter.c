// See reporter.h.
#include "api/reporter.h"

#include "api/view.h"
#include "base/log.h"
#include "base/text.h"

#include <stdlib.h>

static void begin_alert(Buffer *body, const char *type, AlertLevel level, Slice summary,
                        int64_t at) {
  buffer_add_char(body, '{');
  json_add_string_member(body, "type", slice_of(type));
  json_add_string_member(body, "level", slice_of(LEVEL_NAMES[level]));
  json_add_string_member(body, "summary", summary);
  json_add_time_member(body, "at", at);
}

static void add_run(Buffer *body, const RunState *state) {
  json_add_string_member(body, "saga", state->saga);
  json_add_string_member(body, "run", slice_of(uuid_format(state->id).text));
  json_add_string_member(body, "key", state->key);
}

// Each is about money of its own, so no two are counted as one.
static void write_late_alert(const RunState *state, const Event *event, Buffer *key, Buffer *body) {
  UuidText run = uuid_format(state->id);
  buffer_printf(key, "late/%s/%.*s", run.text, SLICE_ARGS(event->key));
  Buffer summary = {};
  buffer_printf(&summary, "%s %s: hook '%.*s' says '%.*s' (%.*s), but %s has been rolled back",
                state->saga.data, run.text, SLICE_ARGS(event->by), SLICE_ARGS(event->signal),
                SLICE_ARGS(event->key),
                state->failure.kind ? "the run" : "a step that it may be for");
  begin_alert(body, "late_signal", event->alert, buffer_slice(&summary), event->at);
  buffer_free(&summary);
  add_run(body, state);
  json_add_string_member(body, "hook", event->by);
  json_add_string_member(body, "signal", event->signal);
  json_add_string_member(body, "id", event->key);
  buffer_add_char(body, '}');
}

static void write_slow_alert(const RunState *state, const Event *event, Buffer *key, Buffer *body) {
  buffer_printf(key, "slow/%s", state->saga.data);
  Buffer summary = {};
  buffer_printf(&summary, "%s %s is slow: %.*s", state->saga.data, uuid_format(state->id).text,
                SLICE_ARGS(event->failure.message));
  begin_alert(body, "slow_run", event->alert, buffer_slice(&summary), event->at);
  buffer_free(&summary);
  add_run(body, state);
  buffer_add_char(body, '}');
}

// Alerts with the same key are of the same cause.
static void write_alert(const RunState *state, const Event *event, Buffer *key, Buffer *body) {
  bool parked = event->type == EVENT_STEP_PARKED;
  const char *type = parked ? "dead_letter" : "bug",
             *kind = FAILURE_KIND_NAMES[event->failure.kind];
  const char *phase = event->type == EVENT_LISTENER_FAILED
                          ? "listener"
                          : PHASE_NAMES[event->phase ? event->phase : PHASE_ACTION];
  UuidText run = uuid_format(state->id);
  buffer_printf(key, "%s/%s/%s/%s/", type, kind, phase, state->saga.data);
  path_add_pattern(key, event->path);
  Buffer summary = {};
  Slice where = event->path.data ? event->path : SLICE("the run");
  buffer_printf(&summary, "%s %s: %.*s (%s) %s%s (%.*s): %.*s", state->saga.data, run.text,
                SLICE_ARGS(where), phase, parked ? "is a dead letter: " : "has a ", kind,
                SLICE_ARGS(event->failure.code), SLICE_ARGS(event->failure.message));
  begin_alert(body, type, event->alert, buffer_slice(&summary), event->at);
  buffer_free(&summary);
  add_run(body, state);
  json_add_string_member(body, "step", event->path);
  json_add_string_member(body, "phase", slice_of(phase));
  json_add_string_member(body, "kind", slice_of(kind));
  json_add_string_member(body, "code", event->failure.code);
  json_add_string_member(body, "message", event->failure.message);
  buffer_add_char(body, '}');
}

static void write_any_alert(const RunState *state, const Event *event, Buffer *key, Buffer *body) {
  if (event->type == EVENT_SIGNAL_LATE)
    write_late_alert(state, event, key, body);
  else if (event->type == EVENT_RUN_SLOW)
    write_slow_alert(state, event, key, body);
  else
    write_alert(state, event, key, body);
}

static void write_masked_alert(const Outbox *outbox, RunState *state, Event *event, Buffer *key,
                               Buffer *body) {
  Redaction redaction = {outbox->redacted};
  redaction_learn_run(&redaction, state, event->path);
  write_any_alert(state, event, key, body);
  Slice masked = redaction_of_json(&redaction, buffer_slice(body), &state->arena);
  if (masked.data != body->data) {
    buffer_truncate(body, 0);
    buffer_add_slice(body, masked);
  }
  redaction_free(&redaction);
}

static void compose(Reporter *reporter, RunState *state, Slice events, Buffer *mails) {
  const Outbox *outbox = CONTAINER_OF(reporter, Outbox, contract);
  int notices = 0;
  for (Event event; event_decode(&events, &event);) {
    bool ends = event.type == EVENT_RUN_COMPLETED || event.type == EVENT_RUN_COMPENSATED;
    Buffer key = {}, body = {};
    Mail mail;
    if (event.alert) {
      write_masked_alert(outbox, state, &event, &key, &body);
      mail = (Mail){MAIL_ALERT, .service = buffer_slice(&outbox->alert_service)};
    } else if (ends && state->notify.data) {
      buffer_add_text(&key, uuid_format(state->id).text);
      view_add_run(&body, state, ABSENT); // it is for a service, which may need it all
      mail = (Mail){MAIL_NOTICE, .service = state->notify, .due_at = event.at};
    } else if (event.type == EVENT_NOTICE_POSTED) {
      buffer_printf(&key, "%s/%lld/%d", uuid_format(state->id).text, (long long)state->seq,
                    ++notices);
      buffer_add_slice(&body, event.input);
      mail = (Mail){MAIL_NOTICE, .service = event.service, .due_at = event.at,
                    .target = arena_copy(&state->arena, event.address)};
    } else {
      continue;
    }
    mail.service = arena_copy(&state->arena, mail.service);
    mail.key = arena_copy(&state->arena, buffer_slice(&key));
    mail.body = arena_copy(&state->arena, buffer_slice(&body));
    buffer_add(mails, &mail, sizeof mail);
    buffer_free(&key);
    buffer_free(&body);
  }
}

// Alerts that are of no one run

typedef struct {
  StoreRequest request;
  Courier *courier;
  Buffer key, service, body;
} Posting;

static void on_posted(StoreRequest *request) {
  Posting *posting = CONTAINER_OF(request, Posting, request);
  courier_call(posting->courier);
  store_request_clear(request);
  buffer_free(&posting->key);
  buffer_free(&posting->service);
  buffer_free(&posting->body);
  free(posting);
}

static Posting *begin_posting(Outbox *outbox, const char *type, Buffer *summary) {
  Posting *posting = NEW(Posting);
  Clock *clock = (posting->courier = &outbox->couriers[MAIL_ALERT])->clock;
  begin_alert(&posting->body, type, LEVEL_ERROR, buffer_slice(summary), clock->now(clock));
  buffer_free(summary);
  if (outbox->alert_service.data) buffer_add_text(&posting->service, outbox->alert_service.data);
  return posting;
}

static void post(Posting *posting) {
  buffer_add_char(&posting->body, '}');
  Mail mail = {MAIL_ALERT, buffer_slice(&posting->key), buffer_slice(&posting->service),
               buffer_slice(&posting->body)};
  posting->request = (StoreRequest){STORE_POST, .mail = mail, .done = on_posted};
  posting->courier->store->submit(posting->courier->store, &posting->request);
}

static void breaker_changed(Reporter *reporter, Slice service, bool open) {
  Outbox *outbox = CONTAINER_OF(reporter, Outbox, contract);
  if (!open) {
    if (outbox->logs_lines)
      log_line("INFO", "service '%s' answers again, and its held calls go on", service.data);
    return;
  }
  Buffer summary = {};
  buffer_printf(&summary, "service '%s' keeps failing, so its calls are held", service.data);
  Posting *posting = begin_posting(outbox, "breaker_open", &summary);
  buffer_printf(&posting->key, "breaker/%s", service.data);
  json_add_string_member(&posting->body, "service", service);
  post(posting);
}

static void post_failing_share(Outbox *outbox, FailingShare share) {
  Buffer summary = {};
  buffer_printf(&summary, "%lld of %lld compensations have failed within %g s",
                (long long)share.failed, (long long)share.all,
                (double)outbox->meter->alarm.window_ms / 1000);
  Posting *posting = begin_posting(outbox, "compensations_failing", &summary);
  buffer_add_text(&posting->key, "compensations");
  json_add_integer_member(&posting->body, "failed", share.failed);
  json_add_integer_member(&posting->body, "of", share.all);
  post(posting);
}

// What has been committed

static void log_script_line(const RunState *state, const Event *event) {
  UuidText run = uuid_format(state->id);
  log_about("INFO", (LogSubject){.saga = state->saga, slice_of(run.text), event->path},
            "%s %s: %.*s: %.*s", state->saga.data, run.text, SLICE_ARGS(event->path),
            SLICE_ARGS(event->failure.message));
}

static void committed(Reporter *reporter, const Commit *commit) {
  Outbox *outbox = CONTAINER_OF(reporter, Outbox, contract);
  FOR_EACH (const Mail, mail, commit->mail) courier_call(&outbox->couriers[mail->kind]);
  if (commit->has_new_status) feed_add(outbox->feed, commit->state, outbox->redacted);
  Slice events = outbox->logs_lines || outbox->meter ? commit->events : ABSENT;
  for (Event event; event_decode(&events, &event);) {
    if (event.type == EVENT_LOGGED && outbox->logs_lines) log_script_line(commit->state, &event);
    FailingShare share =
        outbox->meter ? meter_count_event(outbox->meter, commit->state, &event) : (FailingShare){};
    if (share.failed) post_failing_share(outbox, share);
  }
}

static void call_ended(Reporter *reporter, Slice service, bool answered_well) {
  Meter *meter = CONTAINER_OF(reporter, Outbox, contract)->meter;
  if (meter) meter_count_call(meter, service, answered_well);
}

void outbox_direct_alerts(Outbox *outbox, Slice service, int64_t quiet_ms) {
  buffer_free(&outbox->alert_service);
  if (service.data) buffer_add_slice(&outbox->alert_service, service);
  outbox->couriers[MAIL_ALERT].quiet_ms = quiet_ms;
}

void outbox_init(Outbox *outbox, Courier courier, Slice alert_service, bool logs_lines) {
  *outbox = (Outbox){
      {compose, committed, call_ended, breaker_changed}, {}, logs_lines, {courier, courier}};
  outbox->couriers[MAIL_NOTICE].kind = MAIL_NOTICE;
  outbox->couriers[MAIL_NOTICE].quiet_ms = 0;
  outbox_direct_alerts(outbox, alert_service, courier.quiet_ms);
}
