// See farewell.h.
#include "api/farewell.h"

#include "api/problem.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

// How libevent's status line ends. Our own 413 has another reason phrase.
static const char LIBEVENT_413[] = "HTTP/1.x 413 Request Entity Too Large\r\n";
enum { VERSION_SIZE = sizeof "HTTP/1.x" - 1, LINE_SIZE = sizeof LIBEVENT_413 - 1 };

enum { LONGEST_S = 5 }; // that a client may go on sending

static void discard_input(evutil_socket_t socket, short what, void *base) {
  char bytes[1 << 16];
  if (what & EV_TIMEOUT || recv(socket, bytes, sizeof bytes, 0) <= 0)
    close(socket);
  else
    event_base_once(base, socket, EV_READ, discard_input, base, &(struct timeval){1, 0});
}

// It has a descriptor of its own, since the other may have been closed by now.
static void stop_listening(evutil_socket_t unused, short what, void *socket) {
  shutdown((int)(intptr_t)socket, SHUT_RD);
  close((int)(intptr_t)socket);
}

static void say_farewell(struct bufferevent *stream) {
  int socket = fcntl(bufferevent_getfd(stream), F_DUPFD_CLOEXEC, 0);
  if (socket < 0) return;
  Buffer problem = {}, reply = {};
  problem_write(&problem, 413, "too_large",
                "the body is past the size limit (limits.body in skald.conf; 4 MiB by default)");
  buffer_printf(&reply,
                "HTTP/1.1 413 %s\r\nContent-Type: application/problem+json\r\n"
                "Connection: close\r\nContent-Length: %zu\r\n\r\n%s",
                status_title(413), problem.size, problem.data);
  send(socket, reply.data, reply.size, MSG_NOSIGNAL);
  shutdown(socket, SHUT_WR); // libevent's own write now fails, and it drops the connection
  struct event_base *base = bufferevent_get_base(stream);
  event_base_once(base, socket, EV_READ, discard_input, base, &(struct timeval){1, 0});
  intptr_t twin = fcntl(socket, F_DUPFD_CLOEXEC, 0);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  event_base_once(base, -1, EV_TIMEOUT, stop_listening, (void *)twin,
                  &(struct timeval){LONGEST_S, 0});
  buffer_free(&problem);
  buffer_free(&reply);
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change,
                      void *stream) {
  if (change->orig_size != 0 || change->n_added != LINE_SIZE) return;
  const char *line = (const char *)evbuffer_pullup(output, LINE_SIZE);
  if (memcmp(line + VERSION_SIZE, &LIBEVENT_413[VERSION_SIZE], LINE_SIZE - VERSION_SIZE) == 0)
    say_farewell(stream);
}

void farewells_watch(struct bufferevent *stream) {
  evbuffer_add_cb(bufferevent_get_output(stream), on_output, stream);
}
