// Puts an engine together with its scripts, outbox and replays. See api.h.
#include "api/api.h"

#include "api/cluster.h"
#include "api/hooks.h"
#include "api/loopback.h"
#include "api/messenger.h"
#include "api/replay.h"

#include <stdlib.h>

static void set_profiles(Api *api, Slice profiles) {
  buffer_truncate(&api->library->profiles, 0);
  buffer_add_slice(&api->library->profiles, profiles);
}

void api_redact(Api *api, Slice names) {
  if (!slice_equal(names, api->outbox.redacted))
    api->outbox.redacted = arena_copy(&api->redactions, names);
  engine_reconfigure(api->engine, api->settings.slow_ms, api->outbox.redacted);
}

// The settings that may change while it runs, besides those of services.
static void take_watch(Api *api, const ApiSettings *settings) {
  api->settings.slow_ms = settings->slow_ms;
  api_redact(api, settings->redacted.data ? settings->redacted : api->outbox.redacted);
  if (api->meter) meter_set_alarm(api->meter, settings->alarm);
  if (api->settings.serves && api->mode == ENGINE_RUNNING)
    sweeper_keep(&api->sweeper, settings->retention_ms);
}

static void start(Api *api) {
  const ApiSettings *settings = &api->settings;
  Clock *clock = api->clock;
  Store *store = api->store;
  Transport *transport = &api->surroundings->faults->contract;
  if (!api->library) {
    api->library = library_new(clock, transport, &settings->limits);
    set_profiles(api, settings->profiles);
  }
  api->mode = ENGINE_RUNNING;
  messenger_init(api);
  loopback_init(api);
  api->engine = engine_new((EngineOptions){.clock = clock,
                                           .store = store,
                                           .runner = &api->library->runner,
                                           .drives_all = settings->serves,
                                           .max_active_runs = settings->limits.active_runs,
                                           .max_active_bytes = settings->limits.active_bytes,
                                           .max_steps = settings->limits.steps,
                                           .max_depth = settings->limits.child_depth,
                                           .messenger = &api->messenger,
                                           .reporter = &api->outbox.contract,
                                           .callback_address = settings->callback_address,
                                           .breakers = settings->breakers,
                                           .breaker_count = settings->breaker_count});
  Courier courier = {MAIL_ALERT,
                     clock,
                     store,
                     &api->loopback,
                     engine_gates(api->engine),
                     settings->alert_window_ms,
                     !settings->silent};
  outbox_init(&api->outbox, courier, settings->alert_service, settings->logs_lines);
  api->meter = api->outbox.meter = settings->measures ? meter_new(clock) : nullptr;
  feed_init(api->outbox.feed = &api->feed, clock);
  api->sweeper = (Sweeper){clock, store};
  take_watch(api, settings);
  if (settings->serves) {
    courier_call(&api->outbox.couriers[MAIL_ALERT]);
    courier_call(&api->outbox.couriers[MAIL_NOTICE]);
  }
  cluster_start(api);
  if (settings->serves && !api->cluster) replays_recall(api);
}

Api *api_new(Surroundings *surroundings, const ApiSettings *settings) {
  Api *api = NEW(Api);
  *api = (Api){*settings, surroundings, surroundings->clock, surroundings->store};
  arena_init(&api->redactions);
  start(api);
  return api;
}

void api_restart(Api *api, bool keeps_sagas) {
  if (!keeps_sagas) library_free(api->library);
  if (!keeps_sagas) api->library = nullptr;
  start(api);
}

void api_reconfigure(Api *api, const ApiSettings *settings) {
  for (size_t i = 0; i < settings->breaker_count; i++)
    gates_configure(engine_gates(api->engine), settings->breakers[i]);
  outbox_direct_alerts(&api->outbox, settings->alert_service, settings->alert_window_ms);
  set_profiles(api, settings->profiles);
  take_watch(api, settings);
  library_check_services(api->library);
  engine_recover(api->engine);
}

void api_set_mode(Api *api, EngineMode mode) {
  if (mode < api->mode) return;
  api->mode = mode;
  for (size_t i = 0; i < COUNT_OF(api->outbox.couriers); i++)
    api->outbox.couriers[i].mode = mode == ENGINE_DEAD ? COURIER_DEAD : COURIER_LEAVING;
  sweeper_keep(&api->sweeper, 0);
  engine_set_mode(api->engine, mode);
  cluster_hurry(api);
  replays_release_callers(api);
  reloads_turn_away(api);
}

bool api_is_busy(const Api *api) {
  return api->chores || api->questions || engine_is_busy(api->engine) ||
         courier_is_busy(&api->outbox.couriers[MAIL_ALERT]) ||
         courier_is_busy(&api->outbox.couriers[MAIL_NOTICE]);
}

void api_stop(Api *api) {
  if (!api->engine) return;
  api_set_mode(api, ENGINE_DEAD);
  cluster_free(api);
  engine_free(api->engine);
  api->engine = nullptr;
  meter_free(api->meter);
  feed_free(&api->feed);
  replays_free(api);
  calls_abandon(api);
  buffer_free(&api->outbox.alert_service);
  for (size_t i = 0; i < COUNT_OF(api->outbox.couriers); i++)
    courier_free(&api->outbox.couriers[i]);
}

void api_free(Api *api) {
  api_stop(api);
  hooks_free(api);
  library_free(api->library);
  sandbox_free(api->body_reader);
  arena_free(&api->redactions);
  free(api);
}
