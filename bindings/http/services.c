// See services.h.
#include "http/services.h"

#include "http/lane.h"

#include <stdlib.h>
#include <utlist.h>

typedef struct Services Services;
typedef struct Service Service;

// One of a service's `concurrency` places for a call in flight.
typedef struct Slot {
  Transfer transfer;
  Service *service;
  Lane *lane;
  bool owns_lane;
  struct Slot *next; // among the idle
} Slot;

struct Service {
  const ServiceSettings *settings;
  Services *services;
  Slot *idle; // a stack, which keeps the fewest connections warm
  size_t slot_count, in_flight;
  Lane *newest_lane;
  HttpCall *queue,
      *urgent; // the second, of compensators and confirms, goes first and is never full
  size_t queued;
  Service *next;
};

struct Services {
  Transport contract;
  Loop *loop;
  Buffer credentials, other_secrets;
  Service *all;
  Arena settings; // every one that there has been, since a transfer may still point to it
};

static Service *find_service(Transport *transport, Slice name) {
  Service *service = CONTAINER_OF(transport, Services, contract)->all;
  while (service && !slice_equal(service->settings->name, name)) service = service->next;
  return service;
}

static void blank_secrets(Buffer *text, Slice secrets) {
  for (Slice secret; text->size && slice_next_entry(&secrets, &secret);) buffer_blank(text, secret);
}

static void launch(Slot *slot, HttpCall *call) {
  int64_t timeout = call->deadline - steady_clock_ms(), cap = slot->service->settings->timeout_ms;
  call->carrier = slot;
  slot->service->in_flight++;
  transfer_aim(&slot->transfer, &slot->service->settings->endpoint);
  transfer_prepare(&slot->transfer, call, cap && cap < timeout ? cap : timeout);
  lane_add(slot->lane, slot->transfer.handle);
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

static Slot *take_slot(Service *service);

static void launch_from(Service *service, HttpCall *queue) {
  HttpCall *call, *next;
  DL_FOREACH_SAFE (queue, call, next) {
    // One whose time is up is left to its timer: sending it now would only make it unknown.
    if (call->deadline <= steady_clock_ms()) continue;
    Slot *slot = take_slot(service);
    if (!slot) return;
    stop_waiting(call);
    launch(slot, call);
  }
}

static void launch_queued(Service *service) {
  launch_from(service, service->urgent);
  launch_from(service, service->queue);
}

static void release_slot(Slot *slot) {
  slot->service->in_flight--;
  LL_PREPEND(slot->service->idle, slot);
  launch_queued(slot->service);
}

static void on_transfer_finished(CURL *handle, CURLcode result) {
  Slot *slot = CONTAINER_OF(transfer_of(handle), Slot, transfer);
  HttpCall *call = slot->transfer.call;
  transfer_conclude(&slot->transfer, result);
  Slice credentials = buffer_slice(&slot->service->services->credentials);
  Slice others = buffer_slice(&slot->service->services->other_secrets);
  blank_secrets(&call->reply_body, credentials);
  blank_secrets(&call->reply_headers, credentials);
  if (call->status / 100 != 2) blank_secrets(&call->reply_body, others);
  blank_secrets(&call->error, others);
  release_slot(slot);
  call->done(call);
}

static Slot *take_slot(Service *service) {
  if (service->in_flight >= service->settings->concurrency) return NULL;
  Slot *slot = service->idle;
  if (slot) {
    service->idle = slot->next;
  } else {
    slot = NEW(Slot);
    slot->service = service;
    slot->owns_lane = service->slot_count++ % TRANSFERS_PER_LANE == 0;
    if (slot->owns_lane)
      service->newest_lane = lane_new(service->services->loop->base, on_transfer_finished);
    slot->lane = service->newest_lane;
    transfer_init(&slot->transfer, lane_new_handle(slot->lane), &service->settings->endpoint);
  }
  return slot;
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
  Slot *slot = take_slot(service);
  if (slot) {
    launch(slot, call);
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
  Slot *slot = call->carrier;
  lane_remove(slot->lane, slot->transfer.handle);
  release_slot(slot);
}

void services_list_loads(Transport *transport, Buffer *loads) {
  for (Service *each = CONTAINER_OF(transport, Services, contract)->all; each; each = each->next) {
    ServiceLoad load = {each->settings->name, (int64_t)each->in_flight, (int64_t)each->queued};
    buffer_add(loads, &load, sizeof load);
  }
}

static bool knows_service(Transport *transport, Slice name) {
  return find_service(transport, name) != NULL;
}

Transport *services_new(Loop *loop) {
  Services *services = NEW(Services);
  *services = (Services){{knows_service, send_call, cancel_call}, loop};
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
  add_new_entries(&services->other_secrets, secrets.others);
}

static void service_free(Service *service) {
  Slot *slot, *next;
  LL_FOREACH (service->idle, slot) transfer_free(&slot->transfer);
  LL_FOREACH_SAFE (service->idle, slot, next) {
    if (slot->owns_lane) lane_free(slot->lane);
    free(slot);
  }
}

void services_free(Transport *transport) {
  Services *services = CONTAINER_OF(transport, Services, contract);
  Service *service, *next;
  LL_FOREACH_SAFE (services->all, service, next) {
    service_free(service);
    free(service);
  }
  arena_free(&services->settings);
  buffer_free(&services->credentials);
  buffer_free(&services->other_secrets);
  free(services);
}
