// See relay.h.
#include "api/relay.h"

#include "api/cluster.h"
#include "api/parcel.h"
#include "api/problem.h"

#include <stdlib.h>

enum { PATIENCE_MS = 60 * 1000 };

// Sending. It has a life of its own, since what it is for may be over before the store has
// answered.

typedef struct {
  StoreRequest request;
  Api *api;
  int64_t question; // its number, if it is one
  Buffer body;
} Dispatch;

static void on_dispatched(StoreRequest *request);

static void dispatch(Api *api, Epoch node, Parcel parcel) {
  if (api->mode == ENGINE_DEAD) return;
  Dispatch *sent = NEW(Dispatch);
  *sent = (Dispatch){.api = api, .question = parcel.kind == PARCEL_ANSWER ? 0 : parcel.number};
  parcel_encode(&sent->body, parcel);
  sent->request = (StoreRequest){STORE_RELAY, .relay = {node, buffer_slice(&sent->body)},
                                 .done = on_dispatched};
  api->store->submit(api->store, &sent->request);
}

// Asking

typedef struct OpenQuestion {
  int64_t number;
  Epoch node;
  bool is_sent;
  int64_t given_up_at;
  Uuid run;
  Watch *watch; // one of these two
  ApiRequest *request;
  UT_hash_handle hh;
} OpenQuestion;

static void ask(Api *api, OpenQuestion wanted, Parcel parcel) {
  OpenQuestion *question = NEW(OpenQuestion);
  *question = wanted;
  question->number = parcel.number = ++api->questions_asked;
  question->given_up_at = api->clock->steady(api->clock) + PATIENCE_MS;
  HASH_ADD(hh, api->questions, number, sizeof question->number, question);
  dispatch(api, question->node, parcel);
  cluster_hurry(api);
}

void relay_message(Api *api, Epoch owner, Uuid run, Watch *watch) {
  const Message *message = watch->message;
  Buffer note = {};
  if (message->note) event_encode(&note, message->note);
  ask(api, (OpenQuestion){.node = owner, .run = run, .watch = watch},
      (Parcel){PARCEL_MESSAGE, .run = run, *message,
               message->target ? message->target->source : ABSENT, buffer_slice(&note)});
  buffer_free(&note);
}

void relay_request(Api *api, Epoch node, ApiRequest *request) {
  Parcel parcel = {PARCEL_REQUEST, .request = *request};
  parcel.request.may_deploy |= request->is_local;
  ask(api, (OpenQuestion){.node = node, .request = request}, parcel);
}

static OpenQuestion *find_question(const Api *api, int64_t number) {
  OpenQuestion *question;
  HASH_FIND(hh, api->questions, &number, sizeof number, question);
  return question;
}

static OpenQuestion close_question(Api *api, OpenQuestion *question) {
  OpenQuestion closed = *question;
  HASH_DEL(api->questions, question);
  free(question);
  return closed;
}

static void refuse(ApiRequest *request, const char *code, const char *why) {
  Buffer problem = {};
  problem_write(&problem, 503, code, why);
  request->reply(request, 503, buffer_slice(&problem));
  buffer_free(&problem);
}

static void fail(Api *api, OpenQuestion *open, const char *why) {
  OpenQuestion question = close_question(api, open);
  if (question.watch)
    question.watch->done(question.watch, WATCH_FAILED, nullptr, why);
  else
    refuse(question.request, "node_lost", why);
}

static void take_back(Api *api, OpenQuestion *open) {
  OpenQuestion question = close_question(api, open);
  if (question.watch)
    engine_watch(api->engine, question.run, question.watch);
  else
    refuse(question.request, "draining", "that node is gone");
}

static void take_answer(Api *api, OpenQuestion *open, const Parcel *answer) {
  if (open->watch && answer->status != WATCH_OK && answer->status != WATCH_REFUSED) {
    fail(api, open, answer->body.data);
    return;
  }
  OpenQuestion question = close_question(api, open);
  if (!question.watch) {
    question.request->reply(question.request, answer->status, answer->body);
    return;
  }
  Message *message = question.watch->message;
  message->fate = answer->message.fate;
  message->fault = answer->message.fault;
  if (message->fate == MESSAGE_REFUSED) buffer_add_slice(&message->refusal, answer->body);
  engine_watch(api->engine, question.run, question.watch);
}

static void on_dispatched(StoreRequest *request) {
  Dispatch *sent = CONTAINER_OF(request, Dispatch, request);
  OpenQuestion *question = find_question(sent->api, sent->question);
  if (question && request->result == STORE_OK)
    question->is_sent = true;
  else if (question && request->result == STORE_CONFLICT)
    take_back(sent->api, question);
  else if (question)
    fail(sent->api, question, request->error.data);
  store_request_clear(request);
  buffer_free(&sent->body);
  free(sent);
}

void relays_fail(Api *api, const char *why) {
  OpenQuestion *question, *next;
  HASH_ITER (hh, api->questions, question, next) fail(api, question, why);
}

// Answering

typedef struct {
  Api *api;
  Epoch asker;
  Buffer bytes; // that the parcel points into
  Parcel parcel;
  Event note;
  Version *target;
  Watch watch;
} Favour;

static void answer(Favour *favour, int status, Slice body) {
  Message *message = &favour->parcel.message;
  dispatch(favour->api, favour->asker,
           (Parcel){PARCEL_ANSWER, favour->parcel.number, .status = status, .body = body,
                    .message = {.fate = message->fate, .fault = message->fault}});
  if (favour->target) version_release(favour->target);
  buffer_free(&message->refusal);
  buffer_free(&favour->bytes);
  free(favour);
}

static void on_decided(Watch *watch, WatchResult result, const RunState *state, const char *error) {
  answer(CONTAINER_OF(watch, Favour, watch), (int)result,
         slice_of(error ? error : "the run is gone"));
}

static void on_replied(ApiRequest *request, int status, Slice body) {
  answer(CONTAINER_OF(request, Favour, parcel.request), status, body);
}

static void deliver_message(Favour *favour) {
  Parcel *parcel = &favour->parcel;
  Buffer error = {};
  if (event_decode(&parcel->note, &favour->note)) parcel->message.note = &favour->note;
  if (parcel->target.data)
    favour->target = library_load(favour->api->library, parcel->target, &error);
  if (favour->target) parcel->message.target = &favour->target->program;
  favour->watch = (Watch){.message = &parcel->message, .done = on_decided};
  if (error.data)
    answer(favour, WATCH_FAILED, buffer_slice(&error));
  else
    engine_watch(favour->api->engine, parcel->run, &favour->watch);
  buffer_free(&error);
}

static void serve(Api *api, const Relay *relay) {
  Favour *favour = NEW(Favour);
  *favour = (Favour){api, relay->peer};
  buffer_add_slice(&favour->bytes, relay->body);
  favour->parcel = parcel_decode(buffer_slice(&favour->bytes));
  ApiRequest *request = &favour->parcel.request;
  request->reply = on_replied;
  cluster_hurry(api); // for what the asker does next
  if (favour->parcel.kind == PARCEL_MESSAGE)
    deliver_message(favour);
  else
    api_handle(api, request);
}

static void receive(Api *api, const Relay *relay) {
  Parcel parcel = parcel_decode(relay->body);
  OpenQuestion *question = find_question(api, parcel.number);
  if (parcel.kind != PARCEL_ANSWER && !relay->has_come_back)
    serve(api, relay);
  else if (question && parcel.kind != PARCEL_ANSWER)
    take_back(api, question);
  else if (question && !relay->has_come_back)
    take_answer(api, question, &parcel);
}

void relays_receive(Api *api, Slice relays) {
  FOR_EACH (const Relay, relay, relays) receive(api, relay);
  int64_t now = api->clock->steady(api->clock);
  OpenQuestion *question, *next;
  HASH_ITER (hh, api->questions, question, next)
    if (question->is_sent && (now > question->given_up_at || !cluster_find(api, question->node)))
      fail(api, question, "the node that was to do this has not answered");
  if (api->questions) cluster_hurry(api);
}
