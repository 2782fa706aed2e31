// See server.h.
#include "api/server.h"

#include "api/connections.h"
#include "api/problem.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/http_struct.h>
#include <event2/keyvalq_struct.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/queue.h>

enum { MAX_HEADER_BYTES = 64 << 10, IDLE_SECONDS = 120 };

struct Server {
  ServerOptions options;
  Connections *connections;
};

const char *request_method(const struct evhttp_request *request) {
  switch (evhttp_request_get_command(request)) {
  case EVHTTP_REQ_GET:
  case EVHTTP_REQ_HEAD: return "GET";
  case EVHTTP_REQ_POST: return "POST";
  case EVHTTP_REQ_PUT: return "PUT";
  case EVHTTP_REQ_PATCH: return "PATCH";
  case EVHTTP_REQ_DELETE: return "DELETE";
  default: return "OPTIONS";
  }
}

const char *request_header(struct evhttp_request *request, const char *name) {
  return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

const char *request_join_headers(struct evhttp_request *request, const char *name, Buffer *joined) {
  const struct evkeyval *header;
  TAILQ_FOREACH (header, evhttp_request_get_input_headers(request), next)
    if (strcasecmp(header->key, name) == 0)
      buffer_printf(joined, "%s%s", joined->size ? "," : "", header->value);
  return joined->data;
}

const char *request_peer(struct evhttp_request *request) {
  return request->remote_host;
}

Slice request_body(struct evhttp_request *request) {
  struct evbuffer *body = evhttp_request_get_input_buffer(request);
  size_t size = evbuffer_get_length(body);
  return (Slice){size ? (const char *)evbuffer_pullup(body, -1) : "", size};
}

void request_add_head(Buffer *head, struct evhttp_request *request) {
  const struct evkeyval *header;
  buffer_add_text(head, "");
  TAILQ_FOREACH (header, evhttp_request_get_input_headers(request), next)
    buffer_printf(head, "%s: %s\n", header->key, header->value);
}

void request_add_reply_header(struct evhttp_request *request, const char *name, const char *value) {
  evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void request_set_reply_type(struct evhttp_request *request, const char *type) {
  request_add_reply_header(request, "Content-Type", type);
}

void server_reply(Server *server, struct evhttp_request *request, int status, Slice body) {
  connections_note_reply(server->connections, request, body.size);
  struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
  if (status >= 400 && !evhttp_find_header(headers, "Content-Type"))
    request_set_reply_type(request, "application/problem+json");
  if (status == 401) evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
  if (status == 429 || status == 503) evhttp_add_header(headers, "Retry-After", "1");
  if (!connections_are_listening(server->connections))
    evhttp_add_header(headers, "Connection", "close");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
  evhttp_send_reply(request, status, status_title(status), nullptr);
}

static void refuse(Server *server, struct evhttp_request *request, int status, const char *code,
                   const char *detail) {
  Buffer problem = {};
  problem_write(&problem, status, code, detail);
  server_reply(server, request, status, buffer_slice(&problem));
  buffer_free(&problem);
}

// A page on another site can reach loopback under a name of its own that resolves there.
static bool names_loopback(const char *host) {
  struct in_addr address;
  if (inet_pton(AF_INET, host, &address) == 1) return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static bool is_local(struct evhttp_request *request) {
  const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");
  if (!host) return !origin;
  if (!names_loopback(evhttp_request_get_host(request))) return false;
  return !origin || (strncmp(origin, "http://", 7) == 0 && strcasecmp(origin + 7, host) == 0);
}

bool request_has_token(struct evhttp_request *request, const char *token) {
  const char *given = request_header(request, "Authorization");
  if (!token || !given || strncasecmp(given, "Bearer ", 7) != 0) return false;
  return strlen(given + 7) == strlen(token) && !CRYPTO_memcmp(given + 7, token, strlen(token));
}

static void on_request(struct evhttp_request *request, void *argument) {
  Server *server = argument;
  const char *token = server->options.token, *target = evhttp_request_get_uri(request);
  bool has_room = connections_note_request(server->connections, request);
  bool is_open = server->options.is_open && server->options.is_open(target);
  if (!is_open && token && strcmp(target, "/healthz") != 0 && !request_has_token(request, token) &&
      !request_has_token(request, server->options.client_token))
    refuse(server, request, 401, "unauthorized",
           "this server needs its token, as 'Authorization: Bearer TOKEN'");
  else if (!is_open && !token && !is_local(request))
    refuse(server, request, 403, "foreign_origin",
           "the Host or Origin header is not this machine's; to be reached under another name,"
           " the server needs SKALD_TOKEN");
  else if (!has_room)
    refuse(server, request, 429, "too_many_runs",
           "too many large requests are waiting for their replies");
  else
    server->options.handle(server->options.context, server, request);
}

Server *server_new(struct event_base *base, ServerOptions options) {
  Server *server = NEW(Server);
  struct evhttp *http = must(evhttp_new(base));
  *server = (Server){options, connections_new(base, http, options.socket, options.max_body_bytes)};
  evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                       EVHTTP_REQ_PUT | EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE |
                                       EVHTTP_REQ_OPTIONS);
  evhttp_set_default_content_type(http, "application/json");
  evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
  evhttp_set_max_body_size(http, (ev_ssize_t)options.max_body_bytes);
  evhttp_set_timeout(http, IDLE_SECONDS);
  evhttp_set_gencb(http, on_request, server);
  return server;
}

void server_stop_listening(Server *server) {
  connections_stop_listening(server->connections);
}

bool server_has_connections(const Server *server) {
  return connections_have_callers(server->connections);
}

void server_free(Server *server) {
  if (server) connections_free(server->connections);
  free(server);
}
