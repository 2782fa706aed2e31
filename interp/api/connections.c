// See connections.h.
#include "api/connections.h"

#include "api/farewell.h"
#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http_struct.h>
#include <event2/listener.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <uthash.h>
#include <utlist.h>

enum { MOST_CONNECTIONS = 65536, BODIES_IN_TRANSIT = 64, LEAST_BYTES_IN_TRANSIT = 256 << 20 };
enum { RELIEF_US = 20 * 1000, STALLED_AFTER_MS = 1000, SMALL_REQUEST_BYTES = 16 << 10 };

typedef struct Connection {
  struct evhttp_connection *handle;
  Connections *all;
  struct evbuffer_cb_entry *counter;
  size_t received;                // of its latest request
  size_t unsent;                  // of its reply, at the last round
  int64_t moved_at;               // when it was accepted, or that last changed
  struct evhttp_request *waiting; // for its reply
  bool waits_long;                // it was waiting at the last round too
  bool has_called;
  struct Connection *prev, *next; // among those that are not waiting
  UT_hash_handle hh;
} Connection;

struct Connections {
  struct evhttp *http;
  struct evhttp_bound_socket *listening;
  Connection *by_handle, *idle; // the longest silent first
  struct bufferevent *newest;   // which libevent has yet to make a connection of
  size_t most, most_bytes, bytes_since_round, bytes_waiting;
  struct event *round, *relief, *adoption;
};

static struct bufferevent *stream_of(const Connection *connection) {
  return evhttp_connection_get_bufferevent(connection->handle);
}

static void count_bytes(Connections *all, size_t size) {
  all->bytes_since_round += size;
  if (all->bytes_since_round > all->most_bytes / 4) event_active(all->round, 0, 0);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
                     void *argument) {
  Connection *connection = argument;
  if (connection->waiting || !change->n_added) return;
  DL_DELETE(connection->all->idle, connection);
  DL_APPEND(connection->all->idle, connection);
  connection->received += change->n_added;
  count_bytes(connection->all, change->n_added);
}

static void on_closed(struct evhttp_connection *handle, void *argument) {
  Connection *connection = argument;
  Connections *all = connection->all;
  evbuffer_remove_cb_entry(bufferevent_get_input(stream_of(connection)), connection->counter);
  if (connection->waiting)
    all->bytes_waiting -= connection->received;
  else
    DL_DELETE(all->idle, connection);
  HASH_DEL(all->by_handle, connection);
  free(connection);
}

// Accepting

// libevent 2.1 tells nobody of a new connection, but gives it to its stream's callbacks.
static void adopt_newest(evutil_socket_t unused, short what, void *argument) {
  Connections *all = argument;
  if (!all->newest) return;
  void *handle = nullptr;
  bufferevent_getcb(all->newest, nullptr, nullptr, nullptr, &handle);
  if (handle) {
    Connection *connection = NEW(Connection);
    *connection = (Connection){
        handle, all, evbuffer_add_cb(bufferevent_get_input(all->newest), on_input, connection)};
    connection->moved_at = steady_clock_ms();
    HASH_ADD_PTR(all->by_handle, handle, connection);
    DL_APPEND(all->idle, connection);
    evhttp_connection_set_closecb(handle, on_closed, connection);
  }
  bufferevent_decref(all->newest);
  all->newest = nullptr;
}

// Rounds then come quickly, until one has made room.
static void stop_at_the_bound(Connections *all) {
  if (HASH_COUNT(all->by_handle) + 1 < all->most || !all->listening) return;
  evconnlistener_disable(evhttp_bound_socket_get_listener(all->listening));
  if (!event_pending(all->relief, EV_TIMEOUT, nullptr))
    event_add(all->relief, &(struct timeval){0, RELIEF_US});
}

static struct bufferevent *new_stream(struct event_base *base, void *argument) {
  Connections *all = argument;
  adopt_newest(-1, 0, all);
  stop_at_the_bound(all);
  all->newest = must(bufferevent_socket_new(base, -1, 0));
  bufferevent_incref(all->newest);
  farewells_watch(all->newest);
  event_active(all->adoption, 0, 0);
  return all->newest;
}

// Out of descriptors, the listener would stay ready and the loop would spin.
static void pause_listener(struct evconnlistener *listener, void *unused) {
  log_line("WARN", "cannot accept a connection: %s", strerror(errno));
  evconnlistener_disable(listener); // until the next round
}

// Rounds

// libevent does not read while a reply is owed, so it would keep a departed caller's socket.
static void drop_if_departed(Connection *connection) {
  struct pollfd socket = {bufferevent_getfd(stream_of(connection)), POLLRDHUP};
  if (poll(&socket, 1, 0) <= 0) return;
  struct evhttp_request *request = connection->waiting;
  evhttp_request_own(request);
  evhttp_connection_free(connection->handle);
  request->evcon = nullptr; // so that its reply only frees it
}

static size_t bytes_in_transit(const Connection *connection) {
  return connection->received + evbuffer_get_length(bufferevent_get_output(stream_of(connection)));
}

// It is reading its reply, or has only just come and has yet to send much.
static bool is_spared(Connection *connection) {
  size_t unsent = bytes_in_transit(connection) - connection->received;
  if (unsent != connection->unsent) connection->moved_at = steady_clock_ms();
  connection->unsent = unsent;
  bool is_new = !connection->has_called && connection->received < SMALL_REQUEST_BYTES;
  return (unsent || is_new) && steady_clock_ms() - connection->moved_at < STALLED_AFTER_MS;
}

// It frees a quarter of the places, for those who are waiting to get in.
static void shed(Connections *all) {
  size_t bytes = 0, count = HASH_COUNT(all->by_handle);
  size_t kept = count >= all->most ? all->most - all->most / 4 : count;
  Connection *connection, *next;
  DL_FOREACH (all->idle, connection) bytes += bytes_in_transit(connection);
  DL_FOREACH_SAFE (all->idle, connection, next) {
    size_t own = bytes_in_transit(connection);
    if (is_spared(connection) || (count <= kept && (bytes <= all->most_bytes || !own))) continue;
    bytes -= own;
    count--;
    evhttp_connection_free(connection->handle);
  }
}

static void make_round(evutil_socket_t unused, short what, void *argument) {
  Connections *all = argument;
  all->bytes_since_round = 0;
  Connection *connection, *next;
  HASH_ITER (hh, all->by_handle, connection, next) {
    if (connection->waiting && connection->waits_long)
      drop_if_departed(connection);
    else
      connection->waits_long = true;
  }
  shed(all);
  if (all->listening && HASH_COUNT(all->by_handle) < all->most)
    evconnlistener_enable(evhttp_bound_socket_get_listener(all->listening));
  else
    stop_at_the_bound(all);
}

// Requests

static Connection *find_connection(const Connections *all, struct evhttp_request *request) {
  struct evhttp_connection *handle = evhttp_request_get_connection(request);
  Connection *connection;
  HASH_FIND_PTR(all->by_handle, &handle, connection);
  return connection;
}

bool connections_note_request(Connections *all, struct evhttp_request *request) {
  adopt_newest(-1, 0, all);
  Connection *connection = find_connection(all, request);
  DL_DELETE(all->idle, connection);
  connection->waiting = request;
  connection->waits_long = false;
  connection->has_called = true;
  all->bytes_waiting += connection->received;
  return all->bytes_waiting <= all->most_bytes || connection->received < SMALL_REQUEST_BYTES;
}

void connections_note_reply(Connections *all, struct evhttp_request *request, size_t size) {
  Connection *connection = find_connection(all, request);
  if (!connection) return; // its caller has left
  all->bytes_waiting -= connection->received;
  connection->waiting = nullptr;
  connection->received = connection->unsent = 0;
  DL_APPEND(all->idle, connection);
  count_bytes(all, size);
}

bool connections_have_callers(const Connections *all) {
  const Connection *connection = all->by_handle;
  while (connection && !connection->has_called) connection = connection->hh.next;
  return connection != nullptr;
}

bool connections_are_listening(const Connections *all) {
  return all->listening != nullptr;
}

void connections_stop_listening(Connections *all) {
  if (all->listening) evhttp_del_accept_socket(all->http, all->listening);
  all->listening = nullptr;
}

Connections *connections_new(struct event_base *base, struct evhttp *http, int listener,
                             size_t max_body_bytes) {
  struct rlimit descriptors;
  getrlimit(RLIMIT_NOFILE, &descriptors);
  size_t share = descriptors.rlim_cur / 3, bytes = BODIES_IN_TRANSIT * max_body_bytes;
  Connections *all = NEW(Connections);
  *all =
      (Connections){http,
                    must(evhttp_accept_socket_with_handle(http, listener)),
                    .most = share < MOST_CONNECTIONS ? share : MOST_CONNECTIONS,
                    .most_bytes = bytes > LEAST_BYTES_IN_TRANSIT ? bytes : LEAST_BYTES_IN_TRANSIT,
                    .round = must(event_new(base, -1, EV_PERSIST, make_round, all)),
                    .relief = must(evtimer_new(base, make_round, all)),
                    .adoption = must(event_new(base, -1, 0, adopt_newest, all))};
  evhttp_set_bevcb(http, new_stream, all);
  evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(all->listening), pause_listener);
  event_add(all->round, &(struct timeval){1, 0});
  return all;
}

void connections_free(Connections *all) {
  adopt_newest(-1, 0, all);
  connections_stop_listening(all);
  event_free(all->round);
  event_free(all->relief);
  event_free(all->adoption);
  evhttp_free(all->http);
  free(all);
}
