// GET /metrics, in Prometheus's text format. Counters come from the meter, and start again with the
// process. What is stored is asked of the store. docs/watching.md lists them all.
#include "api/cluster.h"
#include "api/operation.h"
#include "base/text.h"
#include "base/version.h"

enum { MOST_CAUSES = 100000 };

// Each metric's lines stand together, under its heading.
typedef struct {
  Buffer *out;
  const char *name;
} Page;

typedef struct {
  const char *name;
  Slice value;
} Tag;

#define TAGS(...) ((const Tag[]){__VA_ARGS__, {}})

static void begin(Page *page, const char *name, const char *type, const char *help) {
  page->name = name;
  buffer_printf(page->out, "# HELP skald_%s %s\n# TYPE skald_%s %s\n", name, help, name, type);
}

// Names have no control characters, so JSON's escapes are the format's.
static void add_sample(Page *page, const char *suffix, const Tag *tags, const char *bound,
                       double value) {
  Buffer *out = page->out;
  buffer_printf(out, "skald_%s%s%s", page->name, suffix, tags || bound ? "{" : "");
  for (const Tag *tag = tags; tag && tag->name; tag++) {
    buffer_printf(out, "%s%s=", tag == tags ? "" : ",", tag->name);
    json_add_string(out, tag->value);
  }
  if (bound) buffer_printf(out, "%sle=\"%s\"", tags ? "," : "", bound);
  buffer_printf(out, "%s %.15g\n", tags || bound ? "}" : "", value);
}

static void add_count(Page *page, const Tag *tags, int64_t count) {
  add_sample(page, "", tags, nullptr, (double)count);
}

static void add_histogram(Page *page, const Tag *tags, const Histogram *histogram) {
  Buffer bound = {};
  int64_t count = 0;
  for (int i = 0; i < HISTOGRAM_BOUNDS; i++) {
    buffer_truncate(&bound, 0);
    buffer_printf(&bound, "%g", HISTOGRAM_SECONDS[i]);
    add_sample(page, "_bucket", tags, bound.data, (double)(count += histogram->buckets[i]));
  }
  buffer_free(&bound);
  add_sample(page, "_bucket", tags, "+Inf", (double)histogram->count);
  add_sample(page, "_sum", tags, nullptr, histogram->seconds);
  add_sample(page, "_count", tags, nullptr, (double)histogram->count);
}

// NOLINTBEGIN(bugprone-macro-parentheses): they declare a variable
#define FOR_EACH_SAGA(saga) for (const SagaMeter *saga = meter->sagas; saga; saga = saga->hh.next)
#define FOR_EACH_STEP(saga, step)                                                                  \
  FOR_EACH_SAGA(saga) for (const StepMeter *step = saga->steps; step; step = step->hh.next)
// NOLINTEND(bugprone-macro-parentheses)

static void add_runs(Page *page, const Meter *meter) {
  static const char *const OUTCOMES[] = {"succeeded", "failed", "skipped"};
  begin(page, "runs_started_total", "counter", "Runs that have started.");
  FOR_EACH_SAGA(saga) add_count(page, TAGS({"saga", saga->name}), saga->started);
  begin(page, "runs_ended_total", "counter", "Runs that have ended.");
  FOR_EACH_SAGA(saga) {
    add_count(page, TAGS({"saga", saga->name}, {"status", SLICE("completed")}),
              saga->completed.count);
    add_count(page, TAGS({"saga", saga->name}, {"status", SLICE("compensated")}),
              saga->compensated.count);
  }
  begin(page, "run_duration_seconds", "histogram", "From a run's start to its end.");
  FOR_EACH_SAGA(saga) {
    add_histogram(page, TAGS({"saga", saga->name}, {"status", SLICE("completed")}),
                  &saga->completed);
    add_histogram(page, TAGS({"saga", saga->name}, {"status", SLICE("compensated")}),
                  &saga->compensated);
  }
  begin(page, "slow_runs_total", "counter", "Runs that have been flagged as slow.");
  FOR_EACH_SAGA(saga) add_count(page, TAGS({"saga", saga->name}), saga->slow);
  begin(page, "compensations_total", "counter", "Compensations, by how they have ended.");
  FOR_EACH_SAGA(saga)
  for (int i = 0; i < UNDO_OUTCOMES; i++)
    add_count(page, TAGS({"saga", saga->name}, {"outcome", slice_of(OUTCOMES[i])}),
              saga->compensations[i]);
}

#define OF_STEP(tag, names, number)                                                                \
  TAGS({"saga", saga->name}, {"step", step->path}, {tag, slice_of((names)[number])})

static void add_steps(Page *page, const Meter *meter) {
  begin(page, "step_duration_seconds", "histogram", "From an attempt's start to its outcome.");
  FOR_EACH_STEP(saga, step)
  for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++)
    if (step->attempts[phase].count)
      add_histogram(page, OF_STEP("phase", PHASE_NAMES, phase), &step->attempts[phase]);
  begin(page, "step_retries_total", "counter", "Attempts that follow a failure.");
  FOR_EACH_STEP(saga, step)
  for (Phase phase = PHASE_ACTION; phase < PHASE_COUNT; phase++)
    if (step->attempts[phase].count)
      add_count(page, OF_STEP("phase", PHASE_NAMES, phase), step->retries[phase]);
  begin(page, "step_failures_total", "counter", "Attempts that have failed.");
  FOR_EACH_STEP(saga, step)
  for (int kind = FAILURE_TIMEOUT; kind < FAILURE_KIND_COUNT; kind++)
    if (step->failures[kind])
      add_count(page, OF_STEP("kind", FAILURE_KIND_NAMES, kind), step->failures[kind]);
}

static void add_services(Page *page, Api *api) {
  begin(page, "service_calls_total", "counter", "Calls, by whether their service was working.");
  for (const ServiceMeter *each = api->meter->services; each; each = each->hh.next) {
    add_count(page, TAGS({"service", each->name}, {"outcome", SLICE("answered")}), each->answered);
    add_count(page, TAGS({"service", each->name}, {"outcome", SLICE("failed")}), each->failed);
  }
  Buffer gates = {}, loads = {};
  gates_list(engine_gates(api->engine), &gates);
  begin(page, "service_breaker_open", "gauge", "1 while a service's breaker holds its calls.");
  FOR_EACH (const GateView, gate, gates)
    add_count(page, TAGS({"service", gate->service}), gate->breaker_open);
  begin(page, "service_paused", "gauge", "1 while an operator holds a service's calls.");
  FOR_EACH (const GateView, gate, gates)
    add_count(page, TAGS({"service", gate->service}), gate->paused);
  if (api->surroundings->list_loads) api->surroundings->list_loads(api->surroundings, &loads);
  begin(page, "service_calls_in_flight", "gauge", "Calls that are out.");
  FOR_EACH (const ServiceLoad, load, loads)
    add_count(page, TAGS({"service", load->service}), load->in_flight);
  begin(page, "service_calls_queued", "gauge", "Calls that wait for a place.");
  FOR_EACH (const ServiceLoad, load, loads)
    add_count(page, TAGS({"service", load->service}), load->queued);
  buffer_free(&gates);
  buffer_free(&loads);
}

static void add_process(Page *page, const Api *api) {
  begin(page, "commit_duration_seconds", "histogram", "A transaction of the store, with its sync.");
  add_histogram(page, nullptr, &api->store->commits);
  begin(page, "store_requests_queued", "gauge", "Requests that the store has yet to answer.");
  add_count(page, nullptr, (int64_t)api->store->unanswered);
  begin(page, "active_runs", "gauge", "Runs in memory, which limits.active_runs bounds.");
  add_count(page, nullptr, (int64_t)engine_active_runs(api->engine));
  begin(page, "reloads_total", "counter",
        "Readings of the folder, by whether all of it was sound.");
  add_count(page, TAGS({"outcome", SLICE("succeeded")}), api->meter->reloads);
  add_count(page, TAGS({"outcome", SLICE("failed")}), api->meter->failed_reloads);
  begin(page, "runs_pruned_total", "counter", "Ended runs that have been removed.");
  add_count(page, nullptr, api->sweeper.removed);
  begin(page, "build_info", "gauge", "Always 1.");
  add_count(page, TAGS({"version", SLICE(SKALD_VERSION)}), 1);
}

static void finish_page(Operation *operation) {
  Api *api = operation->api;
  Page page = {&operation->out};
  add_runs(&page, api->meter);
  add_steps(&page, api->meter);
  add_services(&page, api);
  add_process(&page, api);
  operation->request->reply_type = "text/plain; version=0.0.4; charset=utf-8";
  operation_reply(operation, 200);
}

static void on_causes_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Api *api = operation->api;
  int64_t now = api->clock->now(api->clock), oldest = now, count = 0;
  FOR_EACH (const Letter, cause, request->rows) {
    count += cause->count;
    if (cause->parked_at < oldest) oldest = cause->parked_at;
  }
  Page page = {&operation->out};
  begin(&page, "dead_letters", "gauge", "Steps that are parked.");
  add_count(&page, nullptr, count);
  begin(&page, "oldest_dead_letter_age_seconds", "gauge", "0 if there is none.");
  add_sample(&page, "", nullptr, nullptr, (double)(now - oldest) / 1000);
  finish_page(operation);
}

// Every status of each saga, so that a series falls to 0 and does not vanish.
static void add_tallies(Page *page, Slice tallies) {
  int64_t counts[STATUS_COMPENSATED + 1] = {};
  FOR_EACH (const Tally, tally, tallies) {
    counts[number_of_name(STATUS_NAMES, tally->status)] = tally->count;
    bool is_last = (const char *)(tally + 1) == tallies.data + tallies.size;
    if (!is_last && slice_equal(tally[1].saga, tally->saga)) continue;
    for (Status status = STATUS_RUNNING; status <= STATUS_COMPENSATED; status++)
      add_count(page, TAGS({"saga", tally->saga}, {"status", slice_of(STATUS_NAMES[status])}),
                counts[status]);
    memset(counts, 0, sizeof counts);
  }
}

static void on_tallies_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Page page = {&operation->out};
  begin(&page, "runs", "gauge", "Runs that are stored.");
  add_tallies(&page, buffer_slice(&request->rows));
  StoreLetters causes = {{.parked_at = NEVER}, .by_cause = true, .limit = MOST_CAUSES};
  operation_submit(operation,
                   (StoreRequest){STORE_LETTERS, .letters = causes, .done = on_causes_read});
}

// While the store is away, the process's own figures are needed most.
void look_at_metrics(Operation *operation) {
  if (!operation_has_server(operation)) return;
  if (cluster_trouble(operation->api))
    finish_page(operation);
  else
    operation_submit(operation, (StoreRequest){STORE_TALLIES, .done = on_tallies_read});
}
