// See courier.h.
#include "api/courier.h"

#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/event.h"

#include <stdlib.h>
#include <utlist.h>

enum { PAGE = 128, TIMEOUT_MS = 10 * 1000, FIRST_WAIT_MS = 1000, LONGEST_WAIT_MS = 60 * 1000 };

typedef struct Delivery {
  Courier *courier;
  const Mail *mail; // in the courier's page
  Buffer body;
  HttpCall call;
  bool call_is_out;
  StoreRequest resolution;
  struct Delivery *prev, *next;
} Delivery;

static void on_page(StoreRequest *request);

static void read_page(Courier *courier) {
  courier->clock->stop(courier->clock, &courier->timer);
  courier->reading = true;
  courier->has_new_mail = false;
  store_request_clear(&courier->page);
  courier->page = (StoreRequest){
      STORE_MAIL,
      .mail = {courier->kind, .count = PAGE, .due_at = courier->clock->now(courier->clock)},
      .done = on_page};
  courier->store->submit(courier->store, &courier->page);
}

bool courier_is_busy(const Courier *courier) {
  return courier->reading || courier->deliveries;
}

void courier_call(Courier *courier) {
  courier->has_new_mail = true;
  if (!courier_is_busy(courier) && courier->mode != COURIER_DEAD) read_page(courier);
}

static void on_timer(Timer *timer) {
  Courier *courier = CONTAINER_OF(timer, Courier, timer);
  if (courier->mode == COURIER_RUNNING) courier_call(courier);
}

static void come_back(Courier *courier, int64_t delay_ms) {
  courier->timer.fire = on_timer;
  if (courier->has_new_mail && courier->mode != COURIER_DEAD)
    read_page(courier);
  else if (delay_ms != NEVER)
    courier->clock->start(courier->clock, &courier->timer, delay_ms);
}

static void delivery_free(Delivery *delivery) {
  DL_DELETE(delivery->courier->deliveries, delivery);
  store_request_clear(&delivery->resolution);
  http_call_free(&delivery->call);
  buffer_free(&delivery->body);
  free(delivery);
}

static void on_resolved(StoreRequest *request) {
  Delivery *delivery = CONTAINER_OF(request, Delivery, resolution);
  Courier *courier = delivery->courier;
  bool stored = request->result == STORE_OK;
  delivery_free(delivery);
  if (!courier->deliveries) come_back(courier, stored ? 0 : LONGEST_WAIT_MS);
}

static void resolve(Delivery *delivery, bool delivered) {
  Courier *courier = delivery->courier;
  Mail mail = *delivery->mail;
  int64_t now = courier->clock->now(courier->clock);
  if (delivered) {
    mail.tries = mail.logged = 0;
    mail.due_at = mail.count && courier->quiet_ms ? now + courier->quiet_ms : NEVER;
  } else {
    mail.logged = mail.count;
    mail.count = 0;
    mail.due_at = now + (mail.tries < 6 ? FIRST_WAIT_MS << mail.tries : LONGEST_WAIT_MS);
    mail.tries++;
  }
  delivery->resolution = (StoreRequest){STORE_RESOLVE, .mail = mail, .done = on_resolved};
  courier->store->submit(courier->store, &delivery->resolution);
}

static void log_failure(const Mail *mail, HttpCall *call) {
  if (call->status) buffer_printf(&call->error, "it answered %d", call->status);
  if (slice_equal(call->service, OWN_API))
    log_line("ERROR",
             "cannot start %s for a late signal; it is stored, and a server keeps trying: %s",
             mail->target.data, call->error.data);
  else
    log_line("WARN", "cannot deliver %s to '%s'; it is stored, and a server keeps trying: %s",
             mail->kind == MAIL_ALERT ? "an alert" : "a notice", call->service.data,
             call->error.data);
}

static void on_reply(HttpCall *call) {
  Delivery *delivery = CONTAINER_OF(call, Delivery, call);
  bool delivered = call->status / 100 == 2;
  delivery->call_is_out = false;
  delivery->courier->delivered += delivered;
  if (!delivered && delivery->mail->tries == 0 && delivery->courier->logs)
    log_failure(delivery->mail, call);
  resolve(delivery, delivered);
}

static void log_alert(const Mail *mail) {
  json_object *alert = json_tokener_parse(mail->body.data);
  Buffer repeats = {};
  int64_t fresh = mail->count - mail->logged;
  if (fresh > 1) buffer_printf(&repeats, " (the latest of %lld)", (long long)fresh);
  LogSubject subject = {text_member(alert, "type"), text_member(alert, "saga"),
                        text_member(alert, "run"), text_member(alert, "step")};
  log_about(text_member(alert, "level").data, subject, "%.*s%.*s",
            SLICE_ARGS(text_member(alert, "summary")), SLICE_ARGS(repeats));
  buffer_free(&repeats);
  json_object_put(alert);
}

static void send_mail(Delivery *delivery) {
  const Mail *mail = delivery->mail;
  Buffer *body = &delivery->body;
  buffer_add_slice(body, mail->body);
  if (mail->kind == MAIL_ALERT) {
    buffer_truncate(body, body->size - 1); // its closing brace
    json_add_integer_member(body, "count", mail->count);
    buffer_add_char(body, '}');
  }
  HttpCall *call = &delivery->call;
  *call = (HttpCall){mail->service,
                     "POST",
                     mail->target.data ? mail->target : SLICE(""),
                     .body = buffer_slice(body),
                     .timeout_ms = TIMEOUT_MS,
                     .done = on_reply};
  // A listener may post the same body twice, and mean it twice.
  Slice identity = mail->target.data ? mail->key : call->body;
  buffer_printf(&call->headers, "Idempotency-Key: \"%s\"",
                uuid_format(uuid_derive(&identity, 1)).text);
  buffer_add_char(&call->headers, '\0');
  delivery->call_is_out = true;
  delivery->courier->transport->send(delivery->courier->transport, call);
}

static void deliver(Courier *courier, const Mail *mail) {
  Delivery *delivery = NEW(Delivery);
  *delivery = (Delivery){courier, mail};
  DL_APPEND(courier->deliveries, delivery);
  if (courier->logs && mail->kind == MAIL_ALERT && mail->count > mail->logged) log_alert(mail);
  if (!mail->count || !mail->service.data)
    resolve(delivery, true);
  else if (!courier->transport->knows(courier->transport, mail->service) ||
           gates_are_shut(courier->gates, mail->service))
    resolve(delivery, false);
  else
    send_mail(delivery);
}

static void on_page(StoreRequest *request) {
  Courier *courier = CONTAINER_OF(request, Courier, page);
  courier->reading = false;
  if (courier->mode == COURIER_DEAD) return;
  int64_t now = courier->clock->now(courier->clock);
  int64_t delay = request->result == STORE_OK ? NEVER : FIRST_WAIT_MS;
  FOR_EACH (const Mail, mail, request->rows) {
    if (mail->due_at <= request->mail.due_at)
      deliver(courier, mail);
    else if (mail->due_at - now < delay)
      delay = mail->due_at - now;
  }
  if (!courier->deliveries) come_back(courier, delay);
}

void courier_free(Courier *courier) {
  Delivery *delivery, *next;
  DL_FOREACH_SAFE (courier->deliveries, delivery, next) {
    if (delivery->call_is_out) courier->transport->cancel(courier->transport, &delivery->call);
    delivery_free(delivery);
  }
  courier->clock->stop(courier->clock, &courier->timer);
  store_request_clear(&courier->page);
}
