// See services.h.
#include "http/services.h"

#include "http/pool.h"

#include <stdlib.h>
#include <utlist.h>

typedef struct Services Services;
typedef struct Service Service;

struct Service {
  const ServiceSettings *settings;
  Services *services;
  Pool pool;
  size_t in_flight;
  HttpCall *queue;
  HttpCall *urgent; // compensators and confirms, which go first and are never refused
  size_t queued;
  Timer refill;
  Service *next;
};

struct Services {
  Transport contract;
  Loop *loop, *wire;
  Buffer credentials, all_secrets;
  Service *all;
  Arena settings; // every one that there has been, since a transfer may still point to it
};

static Service *find_service(Transport *transport, Slice name) {
  Service *service = CONTAINER_OF(transport, Services, contract)->all;
  while (service && !slice_equal(service->settings->name, name)) service = service->next;
  return service;
}

static bool has_room_in_flight(const Service *service) {
  return service->in_flight < service->settings->concurrency;
}

static void launch(Service *service, HttpCall *call) {
  int64_t timeout = call->deadline - steady_clock_ms(), cap = service->settings->timeout_ms;
  service->in_flight++;
  pool_send(&service->pool, call, &service->settings->endpoint,
            cap && cap < timeout ? cap : timeout);
}

static HttpCall **queue_for(Service *service, const HttpCall *call) {
  bool is_urgent = call->origin.phase == PHASE_COMPENSATE || call->origin.phase == PHASE_CONFIRM;
  return is_urgent ? &service->urgent : &service->queue;
}

// A call that is waiting has no `carrier` but its service, and its timer is running.
static void stop_waiting(HttpCall *call) {
  Service *service = call->carrier;
  Clock *clock = &service->services->loop->clock;
  clock->stop(clock, &call->timer);
  if (!call->prev) return;
  DL_DELETE(*queue_for(service, call), call);
  service->queued--;
}

static void launch_from(Service *service, HttpCall *queue) {
  HttpCall *call, *next;
  DL_FOREACH_SAFE (queue, call, next) {
    if (!has_room_in_flight(service)) return;
    // One whose time is up is left to its timer: sending it now would only make it unknown.
    if (call->deadline <= steady_clock_ms()) continue;
    stop_waiting(call);
    launch(service, call);
  }
}

static void launch_queued(Service *service) {
  launch_from(service, service->urgent);
  launch_from(service, service->queue);
}

static void on_refill(Timer *timer) {
  launch_queued(CONTAINER_OF(timer, Service, refill));
}

static void on_answered(Pool *pool, HttpCall *call) {
  Service *service = CONTAINER_OF(pool, Service, pool);
  Slice credentials = buffer_slice(&service->services->credentials);
  Slice all_secrets = buffer_slice(&service->services->all_secrets);
  buffer_blank(&call->reply_headers, credentials);
  buffer_blank(&call->reply_body, call->status / 100 == 2 ? credentials : all_secrets);
  buffer_blank(&call->error, all_secrets);
  service->in_flight--;
  launch_queued(service);
  call->done(call);
}

static void on_wait_over(Timer *timer) {
  HttpCall *call = CONTAINER_OF(timer, HttpCall, timer);
  buffer_add_text(&call->error, call->prev ? "its time ran out in the service's queue"
                                           : "the service's queue is full");
  stop_waiting(call);
  call->done(call);
}

static void send_call(Transport *transport, HttpCall *call) {
  Service *service = find_service(transport, call->service);
  call->deadline = steady_clock_ms() + call->timeout_ms;
  if (service->refill.handle) launch_queued(service); // they were first
  if (has_room_in_flight(service)) {
    launch(service, call);
    return;
  }
  HttpCall **queue = queue_for(service, call);
  bool has_room = queue == &service->urgent || service->queued < service->settings->queue_limit;
  if (has_room) {
    DL_APPEND(*queue, call);
    service->queued++;
  }
  Clock *clock = &service->services->loop->clock;
  call->carrier = service;
  call->timer.fire = on_wait_over;
  clock->start(clock, &call->timer, has_room ? call->timeout_ms : 0);
}

static void cancel_call(Transport *transport, HttpCall *call) {
  if (call->timer.handle) {
    stop_waiting(call);
    return;
  }
  Service *service = CONTAINER_OF(pool_cancel(call), Service, pool);
  Clock *clock = &service->services->loop->clock;
  service->in_flight--;
  // Not now: calls are cancelled in bulk, and the wire would send one that is about to be.
  clock->start(clock, &service->refill, 0);
}

void services_list_loads(Transport *transport, Buffer *loads) {
  for (Service *each = CONTAINER_OF(transport, Services, contract)->all; each; each = each->next) {
    ServiceLoad load = {each->settings->name, (int64_t)each->in_flight, (int64_t)each->queued};
    buffer_add(loads, &load, sizeof load);
  }
}

static bool knows_service(Transport *transport, Slice name) {
  return find_service(transport, name) != nullptr;
}

Transport *services_new(Loop *loop, Loop *wire) {
  Services *services = NEW(Services);
  *services = (Services){{knows_service, send_call, cancel_call}, loop, wire};
  arena_init(&services->settings);
  return &services->contract;
}

static const ServiceSettings *copy_settings(Arena *arena, const ServiceSettings *settings) {
  ServiceSettings *copy = arena_allocate(arena, sizeof *copy);
  Endpoint *endpoint = &copy->endpoint;
  *copy = *settings;
  copy->name = arena_copy(arena, copy->name);
  endpoint->headers = arena_copy(arena, endpoint->headers);
  const char **texts[] = {&endpoint->url, &endpoint->ca_file, &endpoint->certificate_file,
                          &endpoint->key_file};
  for (size_t i = 0; i < COUNT_OF(texts); i++)
    *texts[i] = arena_copy(arena, slice_of(*texts[i])).data;
  return copy;
}

void services_set(Transport *transport, const ServiceSettings *settings) {
  Services *services = CONTAINER_OF(transport, Services, contract);
  Service *service = find_service(transport, settings->name);
  if (!service) {
    service = NEW(Service);
    service->services = services;
    service->refill.fire = on_refill;
    service->pool = (Pool){services->loop, services->wire, on_answered};
    LL_APPEND(services->all, service);
  }
  service->settings = copy_settings(&services->settings, settings);
  launch_queued(service);
}

static void add_new_entries(Buffer *list, Slice entries) {
  for (Slice entry; slice_next_entry(&entries, &entry);)
    if (!slice_has_entry(buffer_slice(list), entry)) buffer_add(list, entry.data, entry.size + 1);
}

void services_add_secrets(Transport *transport, Secrets secrets) {
  Services *services = CONTAINER_OF(transport, Services, contract);
  add_new_entries(&services->credentials, secrets.credentials);
  add_new_entries(&services->all_secrets, secrets.credentials);
  add_new_entries(&services->all_secrets, secrets.others);
}

void services_free(Transport *transport) {
  Services *services = CONTAINER_OF(transport, Services, contract);
  Service *service, *next;
  LL_FOREACH_SAFE (services->all, service, next) {
    services->loop->clock.stop(&services->loop->clock, &service->refill);
    pool_free(&service->pool);
    free(service);
  }
  arena_free(&services->settings);
  buffer_free(&services->credentials);
  buffer_free(&services->all_secrets);
  free(services);
}
