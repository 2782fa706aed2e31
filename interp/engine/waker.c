// Wakes parked runs. One timer stands for all of them: when it fires, a sweep pages through the
// store's wake times up to now and has each run loaded. Recovery is the first sweep.
// Each gate has a waker too, which sweeps the runs that are held for its service.
#include "engine/scheduler.h"

#include "base/log.h"

enum { FULL_RETRY_MS = 10, LOADED_AT_ONCE = 64 };
enum { ALWAYS_ROOM_FOR = 16 }; // so that one huge run holds up no others

static void start_timer(Waker *waker, int64_t delay_ms) {
  Clock *clock = waker->engine->options.clock;
  clock->start(clock, &waker->timer, delay_ms);
}

static int64_t now_of(const Waker *waker) {
  return waker->engine->options.clock->now(waker->engine->options.clock);
}

static void arm(Waker *waker) {
  if (!waker->sweeping && waker->next_at != NEVER)
    start_timer(waker, waker->next_at - now_of(waker));
}

void waker_expect(Waker *waker, int64_t wake_at) {
  if (wake_at >= waker->next_at) return;
  waker->next_at = wake_at;
  arm(waker);
}

void waker_release(Waker *waker, bool all) {
  waker->next_is_whole |= all;
  waker_expect(waker, 0);
}

static void on_page(StoreRequest *request);

static void read_page(Waker *waker) {
  Store *store = waker->engine->options.store;
  store_request_clear(&waker->request);
  waker->request = (StoreRequest){STORE_WAKES, .wakes = &waker->page, .done = on_page};
  store->submit(store, &waker->request);
}

static void end_sweep(Waker *waker, int64_t next_at) {
  waker->sweeping = false;
  if (next_at < waker->next_at) waker->next_at = next_at;
  arm(waker);
}

static bool is_full(const Waker *waker) {
  return waker->resident >= waker->most_resident ||
         (waker->resident > ALWAYS_ROOM_FOR &&
          waker->bytes >= waker->engine->options.max_active_bytes / 4);
}

static void wake(Waker *waker, Uuid id) {
  Run *run = run_obtain(waker->engine, id);
  if (!run->driven && !run->waker) {
    run->waker = waker;
    waker->resident++;
    waker->bytes += run->bytes;
  }
  run_wake(waker->engine, id);
}

static void on_page(StoreRequest *request) {
  Waker *waker = CONTAINER_OF(request, Waker, request);
  size_t before = waker->resident;
  if (waker->engine->mode != ENGINE_RUNNING) return;
  if (request->result != STORE_OK) {
    log_line("ERROR", "cannot read which runs are due: %s", request->error.data);
    start_timer(waker, STORE_RETRY_MS);
    return;
  }
  for (const Wake *each = waker->page.wakes; each < waker->page.wakes + waker->page.count; each++) {
    if (each->at > now_of(waker)) {
      end_sweep(waker, each->at);
      return;
    }
    if (is_full(waker)) {
      start_timer(waker, FULL_RETRY_MS);
      return;
    }
    if (waker->resident >= before + LOADED_AT_ONCE) { // by the next page it knows what they weigh
      read_page(waker);
      return;
    }
    if (!waker->page.only_newest) waker->page.after = *each;
    wake(waker, each->id);
    if (waker->page.only_newest || (!waker->whole && waker->page.count > 1)) { // one trial
      end_sweep(waker, NEVER);
      return;
    }
  }
  if (waker->page.count == COUNT_OF(waker->page.wakes)) {
    read_page(waker);
    return;
  }
  waker->page.after = (Wake){};
  end_sweep(waker, NEVER);
}

// An engine that drives only its own runs has them all in memory.
static void pump_resident_runs(Engine *engine) {
  Run *run, *next;
  HASH_ITER (hh, engine->runs, run, next) run_pump(run);
}

static void on_timer(Timer *timer) {
  Waker *waker = CONTAINER_OF(timer, Waker, timer);
  if (waker->engine->mode != ENGINE_RUNNING) return;
  if (!waker->sweeping) {
    waker->whole = waker->next_is_whole || !waker->page.held_for.data;
    if (waker->whole) waker->page.after = (Wake){.at = waker->next_at};
    // Old runs may be held for a route that always fails, so every other trial is the newest run's.
    waker->page.only_newest = !waker->whole && !waker->page.only_newest;
    waker->next_at = NEVER;
    waker->next_is_whole = false;
  }
  waker->sweeping = waker->engine->options.drives_all;
  if (waker->sweeping)
    read_page(waker);
  else
    pump_resident_runs(waker->engine);
}

void waker_init(Waker *waker, Engine *engine, size_t most_resident) {
  *waker = (Waker){engine, {on_timer}, NEVER, .most_resident = most_resident};
}

void waker_free(Waker *waker) {
  waker->engine->options.clock->stop(waker->engine->options.clock, &waker->timer);
  store_request_clear(&waker->request);
}
