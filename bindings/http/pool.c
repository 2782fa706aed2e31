// See pool.h.
#include "http/pool.h"

#include "http/lane.h"

#include <semaphore.h>
#include <stdlib.h>

// A place for one call in flight.
typedef struct Slot {
  Transfer transfer; // its call is null once that is cancelled
  Pool *pool;
  Lane *lane;
  bool owns_lane, is_on_wire;
  bool is_running; // on the wire, whose thread alone looks at this
  CURLcode result;
  Errand trip; // to the wire, and always once back
  struct Slot *older, *next_idle;
} Slot;

static Slot *slot_of(CURL *handle) {
  return CONTAINER_OF(transfer_of(handle), Slot, transfer);
}

static void release(Slot *slot) {
  Slot **idle = slot->is_on_wire ? &slot->pool->idle_on_wire : &slot->pool->idle;
  slot->next_idle = *idle;
  *idle = slot;
}

static void conclude(Slot *slot, CURLcode result) {
  HttpCall *call = slot->transfer.call;
  if (call) transfer_conclude(&slot->transfer, result);
  release(slot);
  if (call) slot->pool->answered(slot->pool, call);
}

static void on_finished(CURL *handle, CURLcode result) {
  conclude(slot_of(handle), result);
}

static void on_back_from_wire(Errand *trip) {
  Slot *slot = CONTAINER_OF(trip, Slot, trip);
  conclude(slot, slot->result);
}

// On the wire's thread

static void start_on_wire(Errand *trip) {
  Slot *slot = CONTAINER_OF(trip, Slot, trip);
  slot->is_running = true;
  lane_add(slot->lane, slot->transfer.handle);
}

static void on_finished_on_wire(CURL *handle, CURLcode result) {
  Slot *slot = slot_of(handle);
  slot->is_running = false;
  slot->result = result;
  slot->trip.run = on_back_from_wire;
  loop_post(slot->pool->loop, &slot->trip);
}

typedef struct {
  Errand errand;
  Slot *slot;
  sem_t done;
} Recall;

static void stop_on_wire(Errand *errand) {
  Recall *recall = CONTAINER_OF(errand, Recall, errand);
  Slot *slot = recall->slot;
  if (slot->is_running) {
    lane_remove(slot->lane, slot->transfer.handle);
    on_finished_on_wire(slot->transfer.handle, CURLE_ABORTED_BY_CALLBACK);
  }
  sem_post(&recall->done);
}

// On the pool's loop

static Slot *add_slot(Pool *pool, const Endpoint *endpoint) {
  Slot *slot = NEW(Slot);
  slot->pool = pool;
  slot->is_on_wire = pool->wire && pool->slot_count >= TRANSFERS_PER_LANE;
  slot->owns_lane = pool->slot_count++ % TRANSFERS_PER_LANE == 0;
  slot->lane = !slot->owns_lane   ? pool->newest->lane
               : slot->is_on_wire ? lane_new(pool->wire->base, on_finished_on_wire)
                                  : lane_new(pool->loop->base, on_finished);
  transfer_init(&slot->transfer, lane_new_handle(slot->lane), endpoint);
  slot->older = pool->newest;
  return pool->newest = slot;
}

static Slot *take_slot(Pool *pool, const Endpoint *endpoint) {
  Slot **idle = pool->idle ? &pool->idle : &pool->idle_on_wire, *slot = *idle;
  if (!slot) return add_slot(pool, endpoint);
  *idle = slot->next_idle;
  transfer_aim(&slot->transfer, endpoint);
  return slot;
}

void pool_send(Pool *pool, HttpCall *call, const Endpoint *endpoint, int64_t timeout_ms) {
  Slot *slot = call->carrier = take_slot(pool, endpoint);
  transfer_prepare(&slot->transfer, call, timeout_ms);
  if (slot->is_on_wire) {
    slot->trip.run = start_on_wire;
    loop_post(pool->wire, &slot->trip);
  } else {
    lane_add(slot->lane, slot->transfer.handle);
  }
}

static void recall_from_wire(Slot *slot) {
  Recall recall = {{stop_on_wire}, slot};
  sem_init(&recall.done, 0, 0);
  loop_post(slot->pool->wire, &recall.errand);
  while (sem_wait(&recall.done) != 0) continue;
  sem_destroy(&recall.done);
}

Pool *pool_cancel(HttpCall *call) {
  Slot *slot = call->carrier;
  if (slot->is_on_wire) {
    recall_from_wire(slot);
  } else {
    lane_remove(slot->lane, slot->transfer.handle);
    release(slot);
  }
  slot->transfer.call = nullptr;
  return slot->pool;
}

// Newest first, so a lane goes after its last handle.
void pool_free(Pool *pool) {
  for (Slot *slot = pool->newest, *older; slot; slot = older) {
    older = slot->older;
    transfer_free(&slot->transfer);
    if (slot->owns_lane) lane_free(slot->lane);
    free(slot);
  }
}
