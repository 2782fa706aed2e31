// See sweeper.h.
#include "api/sweeper.h"

// A sweep also passes over every old run that is still live, so they are not too frequent.
enum { SWEEPS_PER_RETENTION = 10, LONGEST_REST_MS = 60 * 1000, BETWEEN_BATCHES_MS = 1 };

static void rest(Sweeper *sweeper, bool is_midway) {
  int64_t delay = sweeper->retention_ms / SWEEPS_PER_RETENTION;
  if (delay > LONGEST_REST_MS) delay = LONGEST_REST_MS;
  sweeper->clock->start(sweeper->clock, &sweeper->timer, is_midway ? BETWEEN_BATCHES_MS : delay);
}

static void on_pruned(StoreRequest *request) {
  Sweeper *sweeper = CONTAINER_OF(request, Sweeper, request);
  StorePrune done = request->result == STORE_OK ? request->prune : (StorePrune){};
  sweeper->request_is_out = false;
  sweeper->removed += done.removed;
  store_request_clear(request);
  if (done.more) request->prune.after = done.after;
  if (sweeper->retention_ms) rest(sweeper, done.more);
}

static void on_timer(Timer *timer) {
  Sweeper *sweeper = CONTAINER_OF(timer, Sweeper, timer);
  StorePrune prune = {sweeper->clock->now(sweeper->clock) - sweeper->retention_ms,
                      sweeper->request.prune.after};
  sweeper->request = (StoreRequest){STORE_PRUNE, .prune = prune, .done = on_pruned};
  sweeper->request_is_out = true;
  sweeper->store->submit(sweeper->store, &sweeper->request);
}

void sweeper_keep(Sweeper *sweeper, int64_t retention_ms) {
  sweeper->retention_ms = retention_ms;
  sweeper->timer.fire = on_timer;
  sweeper->clock->stop(sweeper->clock, &sweeper->timer);
  if (retention_ms && !sweeper->request_is_out) rest(sweeper, true);
}
