// GET /v1/overview: what the console's charts show.
#include "api/operation.h"
#include "base/text.h"
#include "base/version.h"

static void add_series(Buffer *out, const char *name, const Series *series, int64_t latest) {
  json_add_raw_member(out, name, SLICE("["));
  for (int64_t slot = latest - CHART_SLOTS + 1; slot <= latest; slot++) {
    json_separate(out);
    buffer_add_integer(out, series_count(series, slot));
  }
  buffer_add_char(out, ']');
}

static void add_latencies(Buffer *out, const char *name, double share, const Meter *meter,
                          int64_t latest) {
  json_add_raw_member(out, name, SLICE("["));
  for (int64_t slot = latest - CHART_SLOTS + 1; slot <= latest; slot++) {
    json_separate(out);
    if (meter->latencies[slot % CHART_SLOTS].slot == slot)
      buffer_printf(out, "%.1f",
                    1000 * histogram_quantile(&meter->latencies[slot % CHART_SLOTS].runs, share));
    else
      buffer_add_text(out, "null");
  }
  buffer_add_char(out, ']');
}

static void add_charts(Buffer *out, const Meter *meter, int64_t now) {
  int64_t latest = now / CHART_SLOT_MS;
  json_add_integer_member(out, "slot_ms", CHART_SLOT_MS);
  json_add_time_member(out, "at", now);
  add_series(out, "started", &meter->started, latest);
  add_series(out, "completed", &meter->completed, latest);
  add_series(out, "compensated", &meter->compensated, latest);
  add_series(out, "parked", &meter->parked, latest);
  add_latencies(out, "p50_ms", 0.5, meter, latest);
  add_latencies(out, "p99_ms", 0.99, meter, latest);
  json_add_raw_member(out, "services", SLICE("["));
  for (const ServiceMeter *service = meter->services; service; service = service->hh.next) {
    json_separate(out);
    buffer_add_char(out, '{');
    json_add_string_member(out, "name", service->name);
    add_series(out, "calls", &service->calls, latest);
    add_series(out, "failures", &service->failures, latest);
    buffer_add_char(out, '}');
  }
  buffer_add_char(out, ']');
}

static void on_tallies_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  const Api *api = operation->api;
  Buffer *out = &operation->out;
  buffer_add_char(out, '{');
  json_add_string_member(out, "version", SLICE(SKALD_VERSION));
  if (store_is_shared(api->store))
    buffer_printf(out, ",\"node\":\"%lld\"", (long long)api->store->node.epoch);
  json_add_raw_member(out, "may_operate",
                      slice_of(operation->request->is_client ? "false" : "true"));
  json_add_raw_member(out, "runs", SLICE("["));
  FOR_EACH (const Tally, tally, request->rows) {
    json_separate(out);
    buffer_add_char(out, '{');
    json_add_string_member(out, "saga", tally->saga);
    json_add_string_member(out, "status", tally->status);
    json_add_integer_member(out, "count", tally->count);
    buffer_add_char(out, '}');
  }
  buffer_add_char(out, ']');
  add_charts(out, api->meter, api->clock->now(api->clock));
  buffer_add_char(out, '}');
  operation_reply(operation, 200);
}

void look_at_overview(Operation *operation) {
  if (operation_has_server(operation))
    operation_submit(operation, (StoreRequest){STORE_TALLIES, .done = on_tallies_read});
}
