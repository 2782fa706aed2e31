// See simulation.h. A batch is written 1 ms after it is submitted and answered 1 ms after that, so
// a crash can fall on either side of a commit.
#include "sim/simulation.h"

#include <utlist.h>

static constexpr int64_t START_OF_TIME = 1'800'000'000'000; // 2027-01-15T08:00:00Z

static void start_timer(Simulation *simulation, Timer *timer, int64_t delay_ms) {
  simulation->time.clock.start(&simulation->time.clock, timer, delay_ms);
}

static void stop_timer(Simulation *simulation, Timer *timer) {
  simulation->time.clock.stop(&simulation->time.clock, timer);
}

static bool knows_service(Transport *transport, Slice name) {
  return true;
}

static void on_call_answered(Timer *timer) {
  HttpCall *call = CONTAINER_OF(timer, HttpCall, timer);
  call->done(call);
}

static void send_call(Transport *transport, HttpCall *call) {
  Simulation *simulation = CONTAINER_OF(transport, Simulation, transport);
  call->timer.fire = on_call_answered;
  start_timer(simulation, &call->timer, simulation->answer_call(simulation, call));
}

static void cancel_call(Transport *transport, HttpCall *call) {
  stop_timer(CONTAINER_OF(transport, Simulation, transport), &call->timer);
}

static void fail_request(StoreRequest *request, const char *why) {
  request->result = STORE_UNKNOWN;
  buffer_add_text(&request->error, why);
}

bool simulation_has_key(Simulation *simulation, const StoreAppend *append) {
  if (append->from_seq || !append->key.data || !simulation->has_written) return false;
  StoreRequest holders = {STORE_LIST, .list = {append->saga, .key = append->key, .limit = 1}};
  database_answer(simulation->database, &holders);
  bool is_taken = holders.list.count > 0;
  store_request_clear(&holders);
  return is_taken;
}

static void write_batch(Timer *timer) {
  Simulation *simulation = CONTAINER_OF(timer, Simulation, write_timer);
  StoreRequest *appends = nullptr, *reads = nullptr, *request, *next;
  DL_FOREACH_SAFE (simulation->waiting, request, next) {
    StoreRequest **list = store_request_writes(request) ? &appends : &reads;
    DL_APPEND(*list, request);
  }
  simulation->waiting = nullptr;
  CommitFate fate = appends ? simulation->decide_commit(simulation, appends) : COMMIT_SUCCEEDS;
  if (fate != COMMIT_FAILS) database_answer(simulation->database, appends);
  simulation->has_written |= appends && fate != COMMIT_FAILS;
  if (fate != COMMIT_SUCCEEDS)
    DL_FOREACH (appends, request) fail_request(request, "the disk is full");
  database_answer(simulation->database, reads);
  DL_CONCAT(appends, reads);
  simulation->answered = appends;
  start_timer(simulation, &simulation->answer_timer, 1);
}

static void answer_batch(Timer *timer) {
  Simulation *simulation = CONTAINER_OF(timer, Simulation, answer_timer);
  StoreRequest *answered = simulation->answered, *request, *next;
  simulation->answered = nullptr;
  if (simulation->waiting) start_timer(simulation, &simulation->write_timer, 1);
  DL_FOREACH_SAFE (answered, request, next) request->done(request);
}

static void submit(Store *store, StoreRequest *request) {
  Simulation *simulation = CONTAINER_OF(store, Simulation, store);
  if (!simulation->waiting && !simulation->answered)
    start_timer(simulation, &simulation->write_timer, 1);
  DL_APPEND(simulation->waiting, request);
}

static void do_at_once(Surroundings *surroundings, Chore *chore) {
  chore->work(chore);
  chore->done(chore);
}

static void observe_call(Faults *faults, HttpCall *call) {
  Simulation *simulation = CONTAINER_OF(faults, Simulation, faults);
  simulation->observe_call(simulation, call);
}

bool simulation_init(Simulation *simulation, uint64_t seed, const char *where, Buffer *error) {
  Clock *clock = &simulation->time.clock;
  simulation->settings.serves = simulation->settings.silent = true;
  virtual_clock_init(&simulation->time, START_OF_TIME, seed);
  simulation->is_shared = database_is_shared(where);
  simulation->database = database_open(where, DATABASE_SCRATCH, error);
  if (!simulation->database) return false;
  simulation->transport = (Transport){knows_service, send_call, cancel_call};
  oauth_init(&simulation->oauth, &simulation->transport, &simulation->transport, clock);
  oauth_configure(&simulation->oauth, simulation->settings.grants);
  faults_init(&simulation->faults, &simulation->oauth.contract, clock);
  simulation->faults.is_patient = true;
  simulation->faults.observe = observe_call;
  simulation->store = (Store){submit};
  simulation->surroundings =
      (Surroundings){clock, &simulation->store, &simulation->faults, do_at_once};
  simulation->write_timer.fire = write_batch;
  simulation->answer_timer.fire = answer_batch;
  return true;
}

// Each life is a node of its own, and the only one.
static void become_new_node(Simulation *simulation) {
  enum { LEASE_MS = 24 * 3600 * 1000 };
  Database *database = simulation->database;
  if (store_is_shared(&simulation->store))
    database_pulse(database, &(StorePulse){.leaves = true}, nullptr);
  StorePulse pulse = {LEASE_MS, {.role = ROLE_SERVING}, .renews = true};
  simulation->store.node = database_pulse(database, &pulse, nullptr);
}

void simulation_boot(Simulation *simulation, bool keeps_sagas) {
  if (simulation->is_shared) become_new_node(simulation);
  if (simulation->api)
    api_restart(simulation->api, keeps_sagas);
  else
    simulation->api = api_new(&simulation->surroundings, &simulation->settings);
  simulation->is_up = true;
}

void simulation_crash(Simulation *simulation) {
  if (!simulation->is_up) return;
  simulation->is_up = false;
  api_set_mode(simulation->api, ENGINE_DEAD);
  StoreRequest *lost = simulation->waiting, *request, *next;
  DL_CONCAT(lost, simulation->answered);
  simulation->waiting = simulation->answered = nullptr;
  DL_FOREACH_SAFE (lost, request, next) { // so that their owners free them
    fail_request(request, "the engine has stopped");
    request->done(request);
  }
  stop_timer(simulation, &simulation->write_timer);
  stop_timer(simulation, &simulation->answer_timer);
  api_stop(simulation->api);
  oauth_expire_tokens(&simulation->oauth);
}

void simulation_reset(Simulation *simulation, uint64_t seed) {
  simulation_crash(simulation);
  faults_clear(&simulation->faults);
  oauth_clear(&simulation->oauth);
  database_empty(simulation->database);
  simulation->has_written = false;
  virtual_clock_init(&simulation->time, START_OF_TIME, seed);
}

void simulation_free(Simulation *simulation) {
  simulation_crash(simulation);
  faults_clear(&simulation->faults);
  if (simulation->database) oauth_free(&simulation->oauth);
  if (simulation->api) api_free(simulation->api);
  database_close(simulation->database);
  simulation->api = nullptr;
  simulation->database = nullptr;
}
