// See host.h.
#include "host/host.h"

#include "api/problem.h"
#include "api/server.h"
#include "base/socket_path.h"
#include "store/sqlite_store.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

// A drain lets busy runs go on for a while, then only their open attempts, then only its clients.
enum { FINISH_RUNS_MS = 5000, FINISH_ATTEMPTS_MS = 25000, FINISH_REPLIES_MS = 500, POLL_MS = 2 };

// Over the Unix socket, source and input come escaped inside one body.
enum { GUEST_BODY_FACTOR = 8 };

#define CALLBACKS "/v1/callbacks/"

struct Host {
  HostSettings settings;
  Loop *loop;
  Transport *transport;
  Store *store;
  Api *api;
  Server *public_server, *guest_server;
  SocketPath socket_path;
  bool started;
  Buffer failure;

  Errand stop;
  Timer drain_timer;
  enum { RUNS, ATTEMPTS, REPLIES } draining;
  int64_t drain_deadline;
};

// Requests over HTTP

typedef struct {
  ApiRequest request;
  Server *server;
  struct evhttp_request *http;
} RemoteRequest;

static void reply_remotely(ApiRequest *request, int status, Slice body) {
  RemoteRequest *remote = CONTAINER_OF(request, RemoteRequest, request);
  server_reply(remote->server, remote->http, status, body);
  free(remote);
}

static void on_remote_request(void *context, Server *server, struct evhttp_request *http) {
  Host *host = context;
  RemoteRequest *remote = NEW(RemoteRequest);
  ApiRequest request = {request_method(http),
                        evhttp_request_get_uri(http),
                        request_header(http, "Idempotency-Key"),
                        request_body(http),
                        server == host->guest_server ? NULL : request_peer(http),
                        server == host->guest_server || host->settings.token,
                        reply_remotely};
  *remote = (RemoteRequest){request, server, http};
  bool only_callbacks = server == host->public_server && !host->settings.api.serves;
  if (only_callbacks && strncmp(request.target, CALLBACKS, strlen(CALLBACKS)) != 0) {
    Buffer problem = {0};
    problem_write(&problem, 404, "unknown_route", "this address takes only callbacks");
    reply_remotely(&remote->request, 404, buffer_slice(&problem));
    buffer_free(&problem);
  } else {
    api_handle(host->api, &remote->request);
  }
}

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
  request.may_deploy = true;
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
  return (host->public_server && server_has_connections(host->public_server)) ||
         (host->guest_server && server_has_connections(host->guest_server));
}

static void drain(Timer *timer) {
  Host *host = CONTAINER_OF(timer, Host, drain_timer);
  if (host->draining == RUNS &&
      (!api_is_busy(host->api) || steady_clock_ms() >= host->drain_deadline)) {
    api_set_mode(host->api, ENGINE_HALTING);
    begin_stage(host, ATTEMPTS, FINISH_ATTEMPTS_MS);
  }
  if (host->draining == ATTEMPTS &&
      (!api_is_busy(host->api) || steady_clock_ms() >= host->drain_deadline))
    begin_stage(host, REPLIES, FINISH_REPLIES_MS);
  bool over = host->draining == REPLIES && sqlite_store_is_idle(host->store) &&
              (!has_clients(host) || steady_clock_ms() >= host->drain_deadline);
  if (over)
    loop_quit(host->loop);
  else
    host->loop->clock.start(&host->loop->clock, timer, POLL_MS);
}

static void on_stop(Errand *errand) {
  Host *host = CONTAINER_OF(errand, Host, stop);
  if (host->public_server) server_stop_listening(host->public_server);
  if (host->guest_server) server_stop_listening(host->guest_server);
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
  if (host->api) api_free(host->api);
  server_free(host->public_server);
  server_free(host->guest_server);
  if (host->guest_server) unlink(host->socket_path.name.data);
  socket_path_close(&host->socket_path);
  services_free(host->transport);
  if (host->store) sqlite_store_close(host->store);
  loop_free(host->loop);
  if (failure && host->failure.data) buffer_add_text(failure, host->failure.data);
  buffer_free(&host->failure);
  free(host);
}

// Starting

// Nobody can connect before `listen`, so the socket is never open to other users.
static int listen_for_guests(SocketPath *socket_path, const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (!socket_path_open(socket_path, path)) return -1;
  errno = ENAMETOOLONG;
  if (socket_path->name.size >= sizeof address.sun_path) return -1;
  memcpy(address.sun_path, socket_path->name.data, socket_path->name.size);
  unlink(address.sun_path); // a killed owner's; the database is ours now
  int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listener < 0) return -1;
  if (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
      chmod(address.sun_path, 0600) == 0 && listen(listener, SOMAXCONN) == 0)
    return listener;
  close(listener);
  return -1;
}

static Server *serve(Host *host, int socket, const char *token, size_t max_body_bytes) {
  ServerOptions options = {socket, token, max_body_bytes, CALLBACKS, on_remote_request, host};
  return server_new(host->loop->base, options);
}

static bool open_servers(Host *host, Buffer *error) {
  const HostSettings *settings = &host->settings;
  if (settings->takes_guests) {
    Buffer path = {0};
    buffer_printf(&path, "%s-socket", settings->database);
    int listener = listen_for_guests(&host->socket_path, path.data);
    if (listener < 0) buffer_printf(error, "cannot listen on %s: %s", path.data, strerror(errno));
    buffer_free(&path);
    if (listener < 0) return false;
    host->guest_server =
        serve(host, listener, NULL, GUEST_BODY_FACTOR * settings->api.limits.body_bytes);
  }
  if (settings->listener >= 0)
    host->public_server =
        serve(host, settings->listener, settings->token, settings->api.limits.body_bytes);
  return true;
}

Host *host_open(const HostSettings *settings, bool *busy, Buffer *error) {
  Host *host = NEW(Host);
  Loop *loop = loop_new();
  Transport *transport =
      services_new(loop, settings->services, settings->service_count, settings->secrets);
  *host = (Host){*settings, loop, transport};
  SqliteStoreOptions options = {settings->database, settings->may_create, on_store_failed, host};
  host->store = sqlite_store_open(loop, options, busy, error);
  if (!host->store || !open_servers(host, error)) {
    host_close(host, NULL);
    return NULL;
  }
  host->api = api_new(&loop->clock, host->store, transport, &settings->api);
  return host;
}

bool host_deploy(Host *host, Slice bundle, Buffer *error) {
  return library_deploy(host->api->library, bundle, error);
}

void host_start(Host *host) {
  host->started = true;
  loop_start(host->loop, "engine");
}
