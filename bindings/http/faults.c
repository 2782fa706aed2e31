// See faults.h.
#include "http/faults.h"

#include "engine/path.h"

#include <stdlib.h>
#include <utlist.h>

enum { DEFAULT_TIMES = 2, DEFAULT_DELAY_MS = 30 * 1000, STRAY_TIMEOUT_MS = 10 * 1000 };

// One call that does not go straight through. It ends once its caller has an answer, and nothing of
// it is left to send.
typedef struct Mishap {
  Faults *faults;
  HttpCall *original; // null once it is answered or cancelled
  HttpCall copy;      // what is really sent
  Arena texts;        // of the copy
  int sends_left, sends;
  bool is_out, is_held;
  bool follows_compensation; // it is held until then
  Timer answer_timer, send_timer;
  struct Mishap *prev, *next;
} Mishap;

// Rules

void faults_add_step(Buffer *out, const CallOrigin *origin) {
  if (origin->parent_step.data) buffer_printf(out, "%.*s/", SLICE_ARGS(origin->parent_step));
  buffer_add_slice(out, origin->step);
}

static bool names_step(Slice wanted, const CallOrigin *origin) {
  Buffer step = {}, pattern = {};
  faults_add_step(&step, origin);
  path_add_pattern(&pattern, buffer_slice(&step));
  bool matches =
      slice_equal(wanted, buffer_slice(&step)) || slice_equal(wanted, buffer_slice(&pattern));
  buffer_free(&step);
  buffer_free(&pattern);
  return matches;
}

static Fault find_fault(const Faults *faults, const CallOrigin *origin) {
  FOR_EACH (const FaultRule, rule, faults->rules) {
    bool is_attempt =
        rule->lasting ? origin->attempt >= rule->attempt : origin->attempt == rule->attempt;
    if (is_attempt && rule->phase == origin->phase &&
        (!rule->number || rule->number == origin->number) &&
        (!rule->step.data || names_step(rule->step, origin)))
      return rule->fault;
  }
  return (Fault){FAULT_NONE};
}

void faults_add_rule(Faults *faults, FaultRule rule) {
  if (rule.step.data) rule.step.data = must(strndup(rule.step.data, rule.step.size));
  buffer_add(&faults->rules, &rule, sizeof rule);
}

void faults_forget_rules(Faults *faults) {
  FOR_EACH (const FaultRule, rule, faults->rules) free((char *)rule->step.data);
  buffer_free(&faults->rules);
}

// Mishaps

static void mishap_free(Mishap *mishap) {
  Faults *faults = mishap->faults;
  DL_DELETE(faults->mishaps, mishap);
  faults->clock->stop(faults->clock, &mishap->answer_timer);
  faults->clock->stop(faults->clock, &mishap->send_timer);
  if (mishap->is_out) faults->inner->cancel(faults->inner, &mishap->copy);
  faults->strays -= !mishap->original;
  http_call_free(&mishap->copy);
  arena_free(&mishap->texts);
  free(mishap);
}

static HttpCall *part_with_caller(Mishap *mishap) {
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF
  HttpCall *call = mishap->original;
  mishap->faults->clock->stop(mishap->faults->clock, &mishap->answer_timer);
  mishap->faults->strays++;
  mishap->original = nullptr;
  call->mishap = nullptr;
  if (!mishap->sends_left && !mishap->is_out) mishap_free(mishap);
  return call;
}

static void answer_without_reply(Timer *timer) {
  static const int STATUSES[FAULT_KIND_COUNT] = {
      [FAULT_ERROR] = 500, [FAULT_CONFLICT] = 412, [FAULT_REJECTED] = 400};
  HttpCall *call = part_with_caller(CONTAINER_OF(timer, Mishap, answer_timer));
  call->sends = call->fault.kind != FAULT_UNAVAILABLE;
  call->status = STATUSES[call->fault.kind];
  buffer_add_text(&call->error, INJECTED_MESSAGE);
  buffer_add_text(&call->reply_body,
                  "{\"code\":\"" INJECTED_CODE "\",\"message\":\"" INJECTED_MESSAGE "\"}");
  call->done(call);
}

static void move_buffer(Buffer *to, Buffer *from) {
  buffer_free(to);
  *to = *from;
  *from = (Buffer){};
}

static void answer_with_reply(Mishap *mishap) {
  HttpCall *call = mishap->original, *copy = &mishap->copy;
  call->sends = mishap->sends;
  call->status = copy->status;
  call->unreadable = copy->unreadable;
  call->retry_after_ms = copy->retry_after_ms;
  move_buffer(&call->error, &copy->error);
  move_buffer(&call->reply_headers, &copy->reply_headers);
  move_buffer(&call->reply_body, &copy->reply_body);
  part_with_caller(mishap)->done(call);
}

static void let_go(Mishap *mishap) {
  mishap->is_held = false;
  mishap->faults->clock->start(mishap->faults->clock, &mishap->send_timer, 0);
}

static bool awaits(const Mishap *late, const CallOrigin *origin) {
  return late->is_held && late->follows_compensation && origin->phase == PHASE_COMPENSATE &&
         uuid_equal(late->copy.origin.run, origin->run) &&
         slice_equal(late->copy.origin.step, origin->step);
}

static void send_copy(Timer *timer);

static void on_copy_answered(HttpCall *copy) {
  Mishap *mishap = CONTAINER_OF(copy, Mishap, copy), *other;
  Faults *faults = mishap->faults;
  mishap->is_out = false;
  mishap->sends += copy->sends;
  DL_FOREACH (faults->mishaps, other)
    if (awaits(other, &copy->origin)) let_go(other);
  if (mishap->sends_left)
    send_copy(&mishap->send_timer);
  else if (!mishap->original)
    mishap_free(mishap);
  else if (copy->fault.kind != FAULT_REPLY_LOST && copy->fault.kind != FAULT_LATE)
    answer_with_reply(mishap);
  else if (!faults->is_patient)
    answer_without_reply(&mishap->answer_timer);
}

static void send_copy(Timer *timer) {
  Mishap *mishap = CONTAINER_OF(timer, Mishap, send_timer);
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF
  HttpCall *copy = &mishap->copy;
  Buffer headers = copy->headers;
  copy->headers = (Buffer){};
  http_call_free(copy);
  *copy = (HttpCall){
      copy->service,    copy->method,
      copy->target,     headers,
      copy->body,       mishap->original ? mishap->original->timeout_ms : STRAY_TIMEOUT_MS,
      on_copy_answered, copy->origin,
      copy->fault};
  mishap->sends_left--;
  mishap->is_out = true;
  mishap->faults->inner->send(mishap->faults->inner, copy);
}

static Mishap *mishap_new(Faults *faults, HttpCall *call) {
  Mishap *mishap = call->mishap = NEW(Mishap);
  *mishap =
      (Mishap){faults, call, .answer_timer = {answer_without_reply}, .send_timer = {send_copy}};
  Arena *texts = &mishap->texts;
  arena_init(texts);
  HttpCall *copy = &mishap->copy;
  *copy =
      (HttpCall){arena_copy(texts, call->service), arena_copy(texts, slice_of(call->method)).data,
                 arena_copy(texts, call->target),  .body = arena_copy(texts, call->body),
                 .origin = call->origin,           .fault = call->fault};
  copy->origin.step = arena_copy(texts, call->origin.step);
  copy->origin.parent_step = arena_copy(texts, call->origin.parent_step);
  copy->origin.own_key = copy->origin.target = copy->origin.body = ABSENT;
  buffer_add_slice(&copy->headers, buffer_slice(&call->headers));
  DL_APPEND(faults->mishaps, mishap);
  return mishap;
}

static void play(Mishap *mishap) {
  const Faults *faults = mishap->faults;
  Clock *clock = faults->clock;
  Fault fault = mishap->copy.fault;
  int64_t answer_ms = mishap->original->timeout_ms;
  if (fault.kind == FAULT_TIMEOUT || fault.kind == FAULT_LATE) {
    if (!faults->is_patient) answer_ms = 1;
    mishap->is_held = fault.kind == FAULT_LATE;
    mishap->sends_left = mishap->is_held;
  } else if (fault.kind && fault.kind <= FAULT_BUG) {
    answer_ms = 1;
  } else {
    int64_t delay_ms = fault.delay_ms ? fault.delay_ms : DEFAULT_DELAY_MS;
    mishap->sends_left = fault.kind != FAULT_DUPLICATE ? 1
                         : fault.times                 ? fault.times
                                                       : DEFAULT_TIMES;
    clock->start(clock, &mishap->send_timer, fault.kind == FAULT_SLOW ? delay_ms : 0);
  }
  clock->start(clock, &mishap->answer_timer, answer_ms);
}

// The transport

static bool is_awaited(const Faults *faults, const HttpCall *call) {
  for (const Mishap *late = faults->mishaps; late; late = late->next)
    if (awaits(late, &call->origin)) return true;
  return false;
}

static void send_call(Transport *transport, HttpCall *call) {
  Faults *faults = CONTAINER_OF(transport, Faults, contract);
  bool came_with_fault = call->fault.kind != FAULT_NONE;
  if (!came_with_fault && call->origin.phase) call->fault = find_fault(faults, &call->origin);
  if (faults->observe) faults->observe(faults, call);
  if (!call->fault.kind && !is_awaited(faults, call)) {
    faults->inner->send(faults->inner, call);
    return;
  }
  faults->injected += call->fault.kind != FAULT_NONE;
  Mishap *mishap = mishap_new(faults, call);
  mishap->follows_compensation = came_with_fault;
  play(mishap);
}

static void cancel_call(Transport *transport, HttpCall *call) {
  Faults *faults = CONTAINER_OF(transport, Faults, contract);
  if (call->mishap)
    part_with_caller(call->mishap);
  else
    faults->inner->cancel(faults->inner, call);
}

static bool knows(Transport *transport, Slice service) {
  Transport *inner = CONTAINER_OF(transport, Faults, contract)->inner;
  return inner->knows(inner, service);
}

void faults_release(Faults *faults) {
  Mishap *mishap;
  DL_FOREACH (faults->mishaps, mishap)
    if (mishap->is_held) let_go(mishap);
}

void faults_init(Faults *faults, Transport *inner, Clock *clock) {
  *faults = (Faults){{knows, send_call, cancel_call}, inner, clock};
}

void faults_clear(Faults *faults) {
  Mishap *mishap, *next;
  DL_FOREACH_SAFE (faults->mishaps, mishap, next) mishap_free(mishap);
  faults_forget_rules(faults);
  faults->injected = 0;
}
