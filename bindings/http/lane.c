// See lane.h.
//
// libcurl stops watching a connection after each transfer and starts again for the next, which
// would cost two system calls. The lane goes on watching it until it closes or stirs while idle.
#include "http/lane.h"

#include "base/loop.h"

#include <stdlib.h>
#include <unistd.h>
#include <uthash.h>

typedef struct {
  curl_socket_t socket;
  Lane *lane;
  struct event *event;
  short watched; // what `event` waits for; 0 if it is not added
  bool wanted;   // by libcurl
  bool lasting;  // a connection, whose closing we will hear of; else the resolver's
  UT_hash_handle hh;
} Socket;

struct Lane {
  struct event_base *base;
  CURLM *multi;
  struct event *timer;
  Socket *sockets;
  void (*finished)(CURL *, CURLcode);
};

static void act(Lane *lane, curl_socket_t socket, int happened) {
  int count;
  curl_multi_socket_action(lane->multi, socket, happened, &count);
  for (CURLMsg *message; (message = curl_multi_info_read(lane->multi, &count));) {
    CURL *transfer = message->easy_handle;
    CURLcode result = message->data.result;
    lane_remove(lane, transfer);
    lane->finished(transfer, result);
  }
}

static void on_ready(evutil_socket_t descriptor, short what, void *argument) {
  Socket *socket = argument;
  if (socket->wanted) {
    act(socket->lane, descriptor,
        (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
  } else {
    event_del(socket->event);
    socket->watched = 0;
  }
}

static Socket *find_socket(const Lane *lane, curl_socket_t descriptor) {
  Socket *socket;
  HASH_FIND_INT(lane->sockets, &descriptor, socket);
  return socket;
}

static Socket *obtain_socket(Lane *lane, curl_socket_t descriptor) {
  Socket *socket = find_socket(lane, descriptor);
  if (socket) return socket;
  socket = NEW(Socket);
  *socket =
      (Socket){descriptor, lane, must(event_new(lane->base, descriptor, 0, on_ready, socket))};
  HASH_ADD_INT(lane->sockets, socket, socket);
  return socket;
}

static void forget_socket(Lane *lane, Socket *socket) {
  if (!socket) return;
  HASH_DEL(lane->sockets, socket); // NOLINT(clang-analyzer-unix.Malloc): it misreads uthash
  event_free(socket->event);
  free(socket);
}

static int on_interest(CURL *transfer, curl_socket_t descriptor, int interest, void *argument,
                       void *unused) {
  Lane *lane = argument;
  Socket *socket = obtain_socket(lane, descriptor);
  socket->wanted = interest != CURL_POLL_REMOVE && interest != CURL_POLL_NONE;
  short watch =
      (short)((interest & CURL_POLL_IN ? EV_READ : 0) | (interest & CURL_POLL_OUT ? EV_WRITE : 0));
  if (!socket->wanted && !socket->lasting) {
    forget_socket(lane, socket);
  } else if (socket->wanted && watch != socket->watched) {
    event_del(socket->event);
    event_assign(socket->event, lane->base, descriptor, (short)(watch | EV_PERSIST), on_ready,
                 socket);
    event_add(socket->event, nullptr);
    socket->watched = watch;
  }
  return 0;
}

static int on_connection_opened(void *lane, curl_socket_t descriptor, curlsocktype purpose) {
  obtain_socket(lane, descriptor)->lasting = true;
  return CURL_SOCKOPT_OK;
}

static int close_connection(void *lane, curl_socket_t descriptor) {
  forget_socket(lane, find_socket(lane, descriptor));
  return close(descriptor);
}

static void on_timer(evutil_socket_t unused, short what, void *lane) {
  act(lane, CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long delay_ms, void *argument) {
  Lane *lane = argument;
  struct timeval delay = timeval_of_ms(delay_ms);
  if (delay_ms < 0)
    evtimer_del(lane->timer);
  else if (delay_ms == 0)
    event_active(lane->timer, EV_TIMEOUT, 0); // in this turn of the loop
  else
    evtimer_add(lane->timer, &delay);
  return 0;
}

Lane *lane_new(struct event_base *base, void (*finished)(CURL *, CURLcode)) {
  Lane *lane = NEW(Lane);
  *lane = (Lane){base, must(curl_multi_init()), must(evtimer_new(base, on_timer, lane)),
                 .finished = finished};
  curl_multi_setopt(lane->multi, CURLMOPT_SOCKETFUNCTION, on_interest);
  curl_multi_setopt(lane->multi, CURLMOPT_SOCKETDATA, lane);
  curl_multi_setopt(lane->multi, CURLMOPT_TIMERFUNCTION, set_timer);
  curl_multi_setopt(lane->multi, CURLMOPT_TIMERDATA, lane);
  curl_multi_setopt(lane->multi, CURLMOPT_MAXCONNECTS, (long)TRANSFERS_PER_LANE);
  return lane;
}

void lane_free(Lane *lane) {
  curl_multi_cleanup(lane->multi);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misreads uthash
  while (lane->sockets) forget_socket(lane, lane->sockets);
  event_free(lane->timer);
  free(lane);
}

CURL *lane_new_handle(Lane *lane) {
  CURL *handle = must(curl_easy_init());
  curl_easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, on_connection_opened);
  curl_easy_setopt(handle, CURLOPT_SOCKOPTDATA, lane);
  curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, close_connection);
  curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, lane);
  return handle;
}

void lane_add(Lane *lane, CURL *transfer) {
  curl_multi_add_handle(lane->multi, transfer);
}

void lane_remove(Lane *lane, CURL *transfer) {
  curl_multi_remove_handle(lane->multi, transfer);
}
