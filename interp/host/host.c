// See host.h.
#include "host/parts.h"
#include "store/threaded.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

// A drain lets busy runs go on for a while, then only their open attempts, then only its clients.
enum { FINISH_RUNS_MS = 5000, FINISH_ATTEMPTS_MS = 25000, FINISH_REPLIES_MS = 500, POLL_MS = 2 };

// Requests from this process

typedef struct {
  ApiRequest request;
  Errand errand;
  Host *host;
  int status;
  Buffer *body;
  sem_t answered;
} LocalRequest;

static void reply_locally(ApiRequest *request, int status, Slice body) {
  LocalRequest *local = CONTAINER_OF(request, LocalRequest, request);
  local->status = status;
  buffer_add_slice(local->body, body);
  sem_post(&local->answered);
}

static void on_local_request(Errand *errand) {
  LocalRequest *local = CONTAINER_OF(errand, LocalRequest, errand);
  api_handle(local->host->api, &local->request);
}

int host_request(Host *host, ApiRequest request, Buffer *body) {
  request.is_local = true;
  request.reply = reply_locally;
  LocalRequest local = {request, {on_local_request}, host, .body = body};
  sem_init(&local.answered, 0, 0);
  loop_post(host->loop, &local.errand);
  while (sem_wait(&local.answered) != 0) continue;
  sem_destroy(&local.answered);
  return local.status;
}

// Stopping

static void begin_stage(Host *host, int stage, int64_t allowed_ms) {
  host->draining = stage;
  host->drain_deadline = steady_clock_ms() + allowed_ms;
}

static bool has_clients(const Host *host) {
  for (int i = 0; i < DOOR_COUNT; i++)
    if (host->servers[i] && server_has_connections(host->servers[i])) return true;
  return false;
}

static void drain(Timer *timer) {
  Host *host = CONTAINER_OF(timer, Host, drain_timer);
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF
  if (host->draining == RUNS &&
      (!api_is_busy(host->api) || steady_clock_ms() >= host->drain_deadline)) {
    api_set_mode(host->api, ENGINE_HALTING);
    begin_stage(host, ATTEMPTS, FINISH_ATTEMPTS_MS);
  }
  if (host->draining == ATTEMPTS &&
      (!api_is_busy(host->api) || steady_clock_ms() >= host->drain_deadline))
    begin_stage(host, REPLIES, FINISH_REPLIES_MS);
  if (host->draining == REPLIES && steady_clock_ms() >= host->drain_deadline)
    api_set_mode(host->api, ENGINE_DEAD); // or a store that is slow to fail would never be idle
  bool over = host->draining == REPLIES && !host->api->chores &&
              !host->surroundings.store->unanswered &&
              (!has_clients(host) || steady_clock_ms() >= host->drain_deadline);
  if (over)
    loop_quit(host->loop);
  else
    host->loop->clock.start(&host->loop->clock, timer, POLL_MS);
}

static void on_stop(Errand *errand) {
  Host *host = CONTAINER_OF(errand, Host, stop);
  for (int i = 0; i < DOOR_COUNT; i++)
    if (host->servers[i]) server_stop_listening(host->servers[i]);
  api_set_mode(host->api, ENGINE_DRAINING);
  begin_stage(host, RUNS, host->settings.api.serves && !host->failure.data ? FINISH_RUNS_MS : 0);
  host->drain_timer.fire = drain;
  drain(&host->drain_timer);
}

static void on_store_failed(void *context, const char *error) {
  Host *host = context;
  buffer_add_text(&host->failure, error);
  kill(getpid(), SIGTERM);
}

void host_close(Host *host, Buffer *failure) {
  if (host->api) {
    if (!host->started) { // the store's first requests must still be answered
      api_set_mode(host->api, ENGINE_DEAD);
      host_start(host);
    }
    host->stop.run = on_stop;
    loop_post(host->loop, &host->stop);
    loop_join(host->loop);
  }
  if (host->chore_loop) {
    loop_stop(host->chore_loop);
    loop_free(host->chore_loop);
  }
  if (host->api) api_free(host->api);
  for (int i = 0; i < DOOR_COUNT; i++) server_free(host->servers[i]);
  if (host->guest_listener >= 0) unlink(host->socket_path.name.data);
  socket_path_close(&host->socket_path);
  faults_clear(&host->faults);
  oauth_free(&host->oauth);
  loop_stop(host->wire);
  services_free(host->services);
  services_free(host->issuers);
  loop_free(host->wire);
  if (host->surroundings.store) threaded_store_close(host->surroundings.store);
  loop_free(host->loop);
  if (failure && host->failure.data) buffer_add_text(failure, host->failure.data);
  buffer_free(&host->failure);
  buffer_free(&host->facts);
  free(host);
}

// Starting

// It is reached with its service's certificates, but not with its headers.
static void set_issuer(Host *host, ServiceSettings service, Slice grants) {
  FOR_EACH (const GrantSettings, grant, grants) {
    if (!slice_equal(grant->service, service.name)) continue;
    service.endpoint.url = grant->origin.data;
    service.endpoint.headers = ABSENT;
    services_set(host->issuers, &service);
  }
}

static void set_services(Host *host, const HostSettings *settings) {
  for (size_t i = 0; i < settings->service_count; i++) {
    services_set(host->services, &settings->services[i]);
    set_issuer(host, settings->services[i], settings->api.grants);
  }
  services_add_secrets(host->services, settings->secrets);
  services_add_secrets(host->issuers, settings->secrets);
  oauth_configure(&host->oauth, settings->api.grants);
}

static void reconfigure(Host *host, const HostSettings *settings) {
  set_services(host, settings);
  api_reconfigure(host->api, &settings->api);
  buffer_truncate(&host->facts, 0);
  buffer_add_slice(&host->facts, settings->api.facts);
  host->api->settings.facts = buffer_slice(&host->facts);
}

// Has the loop make a change, and waits for it.
typedef struct {
  Errand errand;
  void (*make)(Host *, const HostSettings *);
  Host *host;
  const HostSettings *settings;
  sem_t made;
} Change;

static void on_change(Errand *errand) {
  Change *change = CONTAINER_OF(errand, Change, errand);
  change->make(change->host, change->settings);
  sem_post(&change->made);
}

static void make_change(Change change) {
  sem_init(&change.made, 0, 0);
  loop_post(change.host->loop, &change.errand);
  while (sem_wait(&change.made) != 0) continue;
  sem_destroy(&change.made);
}

void host_open_doors(Host *host) {
  make_change((Change){{on_change}, open_doors, host, &host->settings});
}

void host_reconfigure(Host *host, const HostSettings *settings) {
  make_change((Change){{on_change}, reconfigure, host, settings});
}

static void finish_chore(Errand *errand) {
  Chore *chore = CONTAINER_OF(errand, Chore, errand);
  chore->done(chore);
}

static void do_chore(Errand *errand) {
  Chore *chore = CONTAINER_OF(errand, Chore, errand);
  chore->work(chore);
  errand->run = finish_chore;
  loop_post(((Host *)chore->owner)->loop, errand);
}

static void offload(Surroundings *surroundings, Chore *chore) {
  Host *host = chore->owner = CONTAINER_OF(surroundings, Host, surroundings);
  if (!host->chore_loop) loop_start(host->chore_loop = loop_new(), "compiler");
  chore->errand.run = do_chore;
  loop_post(host->chore_loop, &chore->errand);
}

static void request_reload(Surroundings *surroundings) {
  kill(getpid(), SIGHUP);
}

static void list_loads(Surroundings *surroundings, Buffer *loads) {
  services_list_loads(CONTAINER_OF(surroundings, Host, surroundings)->services, loads);
}

Host *host_open(const HostSettings *settings, bool *busy, Buffer *error) {
  Host *host = NEW(Host);
  Loop *loop = loop_new();
  *host = (Host){*settings, loop, .guest_listener = -1};
  StoreOptions options = {settings->database,     settings->database_name, settings->may_create,
                          settings->api.lease_ms, on_store_failed,         host};
  host->wire = loop_new(); // now, since there may be no descriptors left when it is needed
  loop_start(host->wire, "wire");
  host->services = services_new(loop, host->wire);
  host->issuers = services_new(loop, nullptr);
  oauth_init(&host->oauth, host->services, host->issuers, &loop->clock);
  faults_init(&host->faults, &host->oauth.contract, &loop->clock);
  host->surroundings =
      (Surroundings){&loop->clock, threaded_store_open(loop, options, busy, error), &host->faults,
                     offload,      settings->api.serves ? request_reload : nullptr, list_loads};
  if (!host->surroundings.store || (settings->takes_guests && !open_guest_socket(host, error))) {
    host_close(host, nullptr);
    return nullptr;
  }
  set_services(host, settings);
  host->api = api_new(&host->surroundings, &settings->api);
  return host;
}

void host_start(Host *host) {
  host->started = true;
  loop_start(host->loop, "engine");
}
