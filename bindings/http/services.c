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
  size_t slot_count;
  Lane *newest_lane;
  HttpCall *queue;
  size_t queued;
};

struct Services {
  Transport contract;
  Loop *loop;
  Secrets secrets;
  size_t count;
  Service all[];
};

static Service *find_service(Transport *transport, Slice name) {
  Services *services = CONTAINER_OF(transport, Services, contract);
  for (size_t i = 0; i < services->count; i++)
    if (slice_equal(services->all[i].settings->name, name)) return &services->all[i];
  return NULL;
}

static void blank_secrets(Buffer *text, Slice secrets) {
  for (Slice secret; text->size && slice_next_entry(&secrets, &secret);) {
    char *at = text->data, *end = text->data + text->size;
    while ((at = memmem(at, (size_t)(end - at), secret.data, secret.size)))
      at = (char *)memset(at, '*', secret.size) + secret.size;
  }
}

static void launch(Slot *slot, HttpCall *call) {
  int64_t timeout = call->deadline - steady_clock_ms(), cap = slot->service->settings->timeout_ms;
  call->carrier = slot;
  transfer_prepare(&slot->transfer, call, cap && cap < timeout ? cap : timeout);
  lane_add(slot->lane, slot->transfer.handle);
}

// A call that is waiting has no `carrier` but its service, and its timer is running.
static void stop_waiting(HttpCall *call) {
  Service *service = call->carrier;
  Clock *clock = &service->services->loop->clock;
  clock->stop(clock, &call->timer);
  if (!call->prev) return;
  DL_DELETE(service->queue, call);
  service->queued--;
}

static void release_slot(Slot *slot) {
  HttpCall *next = slot->service->queue;
  // One whose time is up is left to its timer: sending it now would only make it unknown.
  while (next && next->deadline <= steady_clock_ms()) next = next->next;
  if (next) {
    stop_waiting(next);
    launch(slot, next);
  } else {
    LL_PREPEND(slot->service->idle, slot);
  }
}

static void on_transfer_finished(CURL *handle, CURLcode result) {
  Slot *slot = CONTAINER_OF(transfer_of(handle), Slot, transfer);
  HttpCall *call = slot->transfer.call;
  transfer_conclude(&slot->transfer, result);
  const Secrets *secrets = &slot->service->services->secrets;
  blank_secrets(&call->reply_body, secrets->credentials);
  blank_secrets(&call->reply_headers, secrets->credentials);
  if (call->status / 100 != 2) blank_secrets(&call->reply_body, secrets->others);
  blank_secrets(&call->error, secrets->others);
  release_slot(slot);
  call->done(call);
}

static Slot *take_slot(Service *service) {
  Slot *slot = service->idle;
  if (slot) {
    service->idle = slot->next;
  } else if (service->slot_count < service->settings->concurrency) {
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
  bool has_room = service->queued < service->settings->queue_limit;
  if (has_room) {
    DL_APPEND(service->queue, call);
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

static bool knows_service(Transport *transport, Slice name) {
  return find_service(transport, name) != NULL;
}

Transport *services_new(Loop *loop, const ServiceSettings *settings, size_t count,
                        Secrets secrets) {
  Services *services = allocate(sizeof(Services) + count * sizeof(Service));
  *services = (Services){{knows_service, send_call, cancel_call}, loop, secrets, count};
  for (size_t i = 0; i < count; i++) services->all[i] = (Service){&settings[i], services};
  return &services->contract;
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
  for (size_t i = 0; i < services->count; i++) service_free(&services->all[i]);
  free(services);
}
