// How other processes reach a host: its TCP listeners and its Unix socket.
#include "api/cluster.h"
#include "api/console.h"
#include "api/problem.h"
#include "host/parts.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

// Over the Unix socket, source and input come escaped inside one body.
enum { GUEST_BODY_FACTOR = 8 };

typedef struct {
  ApiRequest request;
  Server *server;
  struct evhttp_request *http;
  Buffer head, trace_state;
} RemoteRequest;

static void reply_remotely(ApiRequest *request, int status, Slice body) {
  RemoteRequest *remote = CONTAINER_OF(request, RemoteRequest, request);
  if (request->reply_type) request_set_reply_type(remote->http, request->reply_type);
  server_reply(remote->server, remote->http, status, body);
  buffer_free(&remote->head);
  buffer_free(&remote->trace_state);
  free(remote);
}

static bool is_hook(const char *target) {
  return strncmp(target, HOOKS_PREFIX, strlen(HOOKS_PREFIX)) == 0;
}

static bool is_for_outsiders(const char *target) {
  return is_hook(target) || strncmp(target, CALLBACKS_PREFIX, strlen(CALLBACKS_PREFIX)) == 0;
}

static bool is_anything(const char *target) {
  return true;
}

static bool is_public(const char *target) {
  return is_for_outsiders(target) || console_file(target).content.data;
}

static bool serve_file(Server *server, struct evhttp_request *http) {
  ConsoleFile file = console_file(evhttp_request_get_uri(http));
  if (!file.content.data || strcmp(request_method(http), "GET") != 0) return false;
  request_set_reply_type(http, file.type);
  request_add_reply_header(http, "Content-Security-Policy", CONSOLE_POLICY);
  request_add_reply_header(http, "X-Content-Type-Options", "nosniff");
  request_add_reply_header(http, "Cache-Control", "no-cache");
  server_reply(server, http, 200, file.content);
  return true;
}

static void on_remote_request(void *context, Server *server, struct evhttp_request *http) {
  Host *host = context;
  if (serve_file(server, http)) return;
  RemoteRequest *remote = NEW(RemoteRequest);
  ApiRequest request = {request_method(http),
                        evhttp_request_get_uri(http),
                        request_header(http, "Idempotency-Key"),
                        request_body(http),
                        server == host->servers[GUESTS] ? nullptr : request_peer(http),
                        false,
                        server == host->servers[GUESTS] || host->settings.token,
                        reply_remotely};
  request.is_client =
      !is_for_outsiders(request.target) && request_has_token(http, host->settings.client_token);
  *remote = (RemoteRequest){request, server, http};
  const char *parent = request_header(http, "traceparent");
  if (parent)
    remote->request.trace =
        trace_read(parent, request_join_headers(http, "tracestate", &remote->trace_state));
  if (is_hook(request.target)) request_add_head(&remote->head, http);
  remote->request.head = buffer_slice(&remote->head);
  api_handle(host->api, &remote->request);
}

static void on_outside_request(void *context, Server *server, struct evhttp_request *http) {
  const char *target = evhttp_request_get_uri(http);
  if (is_for_outsiders(target) || strcmp(target, "/healthz") == 0) {
    on_remote_request(context, server, http);
    return;
  }
  Buffer problem = {};
  problem_write(&problem, 404, "unknown_route", "this address takes only callbacks and webhooks");
  server_reply(server, http, 404, buffer_slice(&problem));
  buffer_free(&problem);
}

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
  ServerOptions options = {socket,
                           token,
                           max_body_bytes,
                           token ? is_public : is_for_outsiders,
                           on_remote_request,
                           host,
                           host->settings.client_token};
  return server_new(host->loop->base, options);
}

bool open_guest_socket(Host *host, Buffer *error) {
  Buffer path = {};
  buffer_printf(&path, "%s-socket", host->settings.database);
  host->guest_listener = listen_for_guests(&host->socket_path, path.data);
  if (host->guest_listener < 0)
    buffer_printf(error, "cannot listen on %s: %s", path.data, strerror(errno));
  buffer_free(&path);
  return host->guest_listener >= 0;
}

void open_doors(Host *host, const HostSettings *settings) {
  size_t body_bytes = settings->api.limits.body_bytes;
  cluster_open(host->api);
  if (host->guest_listener >= 0)
    host->servers[GUESTS] =
        serve(host, host->guest_listener, nullptr, GUEST_BODY_FACTOR * body_bytes);
  if (settings->listener >= 0)
    host->servers[CLIENTS] = serve(host, settings->listener, settings->token, body_bytes);
  ServerOptions outside = {settings->hooks_listener, nullptr, body_bytes, is_anything,
                           on_outside_request,       host};
  if (outside.socket >= 0) host->servers[OUTSIDERS] = server_new(host->loop->base, outside);
}
