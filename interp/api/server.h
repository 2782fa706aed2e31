// An HTTP server on libevent, with the rules on who may call it. The API and hosted participants
// both stand behind one.
//
// With a token, a request must carry it. Without one the socket is on loopback or a Unix socket,
// and a request must not look like one that a web page has made a browser send.
#pragma once

#include "base/bytes.h"

#include <event2/http.h>

typedef struct Server Server;

typedef struct {
  int socket; // listening and non-blocking; the server closes it
  const char *token;
  size_t max_body_bytes;
  bool (*is_open)(const char *target); // to anyone, since such a request has a proof of its own
  // Must lead to one server_reply, now or later.
  void (*handle)(void *context, Server *, struct evhttp_request *);
  void *context;
  const char *client_token; // another that lets a request in; see request_has_token
} ServerOptions;

Server *server_new(struct event_base *base, ServerOptions options);
void server_free(Server *server);

// The body is JSON, unless its type has been set.
void server_reply(Server *server, struct evhttp_request *request, int status, Slice body);
void request_add_reply_header(struct evhttp_request *request, const char *name, const char *value);
void request_set_reply_type(struct evhttp_request *request, const char *type);

// Takes no new connection, and closes each of the others after its next reply.
void server_stop_listening(Server *server);
bool server_has_connections(const Server *server);

const char *request_method(const struct evhttp_request *request);
const char *request_header(struct evhttp_request *request, const char *name);
bool request_has_token(struct evhttp_request *request, const char *token); // which may be null
const char *request_join_headers(struct evhttp_request *request, const char *name, Buffer *joined);
const char *request_peer(struct evhttp_request *request);
Slice request_body(struct evhttp_request *request);
void request_add_head(Buffer *head, struct evhttp_request *request); // a line for each header
