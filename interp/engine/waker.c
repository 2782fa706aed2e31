// Wakes parked runs. One timer stands for all of them: when it fires, a sweep pages through the
// store's wake times up to now and has each run loaded. Recovery is the first sweep.
#include "engine/scheduler.h"

#include "base/text.h"

enum { FULL_RETRY_MS = 20 };

static void arm(Engine *engine) {
  Clock *clock = engine->options.clock;
  Waker *waker = &engine->waker;
  if (!waker->sweeping && waker->next_at != NEVER)
    clock->start(clock, &waker->timer, waker->next_at - clock->now(clock));
}

void waker_expect(Engine *engine, int64_t wake_at) {
  if (wake_at >= engine->waker.next_at) return;
  engine->waker.next_at = wake_at;
  arm(engine);
}

static void on_page(StoreRequest *request);

static void read_page(Engine *engine) {
  Waker *waker = &engine->waker;
  if (engine->mode != ENGINE_RUNNING) return;
  store_request_clear(&waker->request);
  waker->request = (StoreRequest){STORE_WAKES, .wakes = &waker->page, .done = on_page};
  engine->options.store->submit(engine->options.store, &waker->request);
}

static void end_sweep(Engine *engine, int64_t next_at) {
  engine->waker.sweeping = false;
  if (next_at < engine->waker.next_at) engine->waker.next_at = next_at;
  arm(engine);
}

static void on_page(StoreRequest *request) {
  Engine *engine = CONTAINER_OF(request, Engine, waker.request);
  Waker *waker = &engine->waker;
  Clock *clock = engine->options.clock;
  if (engine->mode != ENGINE_RUNNING) return;
  if (request->result != STORE_OK) {
    log_line("ERROR", "cannot read which runs are due: %s", request->error.data);
    clock->start(clock, &waker->timer, STORE_RETRY_MS);
    return;
  }
  for (size_t i = 0; i < waker->page.count; i++) {
    Wake wake = waker->page.wakes[i];
    if (wake.at > clock->now(clock)) {
      end_sweep(engine, wake.at);
      return;
    }
    if (HASH_COUNT(engine->runs) >= engine->options.max_active_runs) {
      clock->start(clock, &waker->timer, FULL_RETRY_MS);
      return;
    }
    waker->page.after = wake;
    Run *run = run_obtain(engine, wake.id);
    run->driven = true;
    run_pump(run);
  }
  if (waker->page.count == COUNT_OF(waker->page.wakes))
    read_page(engine);
  else
    end_sweep(engine, NEVER);
}

static void on_timer(Timer *timer) {
  Engine *engine = CONTAINER_OF(timer, Engine, waker.timer);
  Waker *waker = &engine->waker;
  if (!waker->sweeping) {
    waker->page.after = (Wake){.at = waker->next_at};
    waker->next_at = NEVER;
    waker->sweeping = true;
  }
  read_page(engine);
}

void waker_start(Engine *engine) {
  engine->waker.timer.fire = on_timer;
  engine->waker.next_at = WAKE_AT_RECOVERY;
  arm(engine);
}
