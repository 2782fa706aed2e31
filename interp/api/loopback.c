// See loopback.h.
#include "api/loopback.h"

#include "base/fields.h"

#include <stdlib.h>

typedef struct {
  ApiRequest request;
  Clock *clock;
  HttpCall *call; // null once it is cancelled
  Buffer target, body;
} OwnStart;

static void on_answered(Timer *timer) {
  HttpCall *call = CONTAINER_OF(timer, HttpCall, timer);
  call->done(call);
}

// A key that is taken means that the run is there, whatever its input.
static void take_refusal(HttpCall *call, Slice body) {
  json_object *problem = json_tokener_parse(body.data);
  if (slice_equal(text_member(problem, "code"), SLICE("key_reused")))
    call->status = 200;
  else
    buffer_add_slice(&call->error, text_member(problem, "detail"));
  json_object_put(problem);
}

static void on_reply(ApiRequest *request, int status, Slice body) {
  OwnStart *start = CONTAINER_OF(request, OwnStart, request);
  HttpCall *call = start->call;
  if (call) {
    if (status < 300)
      call->status = status;
    else
      take_refusal(call, body);
    call->carrier = nullptr;
    call->timer.fire = on_answered;
    start->clock->start(start->clock, &call->timer, 0);
  }
  buffer_free(&start->target);
  buffer_free(&start->body);
  free(start);
}

static void send_call(Transport *transport, HttpCall *call) {
  Api *api = CONTAINER_OF(transport, Api, loopback);
  if (!slice_equal(call->service, OWN_API)) {
    api->library->transport->send(api->library->transport, call);
    return;
  }
  OwnStart *start = call->carrier = NEW(OwnStart);
  *start = (OwnStart){.clock = api->clock, .call = call};
  buffer_add_slice(&start->target, call->target);
  buffer_add_slice(&start->body, call->body);
  char *key = start->target.data;
  const char *route = strsep(&key, "#");
  start->request = (ApiRequest){"POST", route, key, buffer_slice(&start->body), .reply = on_reply};
  api_handle(api, &start->request);
}

static void cancel_call(Transport *transport, HttpCall *call) {
  Api *api = CONTAINER_OF(transport, Api, loopback);
  if (!slice_equal(call->service, OWN_API))
    api->library->transport->cancel(api->library->transport, call);
  else if (call->carrier)
    ((OwnStart *)call->carrier)->call = nullptr;
  else
    api->clock->stop(api->clock, &call->timer);
}

static bool knows(Transport *transport, Slice service) {
  Transport *services = CONTAINER_OF(transport, Api, loopback)->library->transport;
  return slice_equal(service, OWN_API) || services->knows(services, service);
}

void loopback_init(Api *api) {
  api->loopback = (Transport){knows, send_call, cancel_call};
}
