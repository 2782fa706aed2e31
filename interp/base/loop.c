// See loop.h.
#include "base/loop.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

static int64_t real_wall(Clock *clock) {
  int64_t origin = CONTAINER_OF(clock, Loop, clock)->origin_ms;
  return origin ? origin + steady_clock_ms() : wall_clock_ms();
}

// After the wall clock is set back, this one runs at half speed until they meet. Else every backoff
// would last as long as the jump. One of more than a day is taken to put a wrong date right.
static int64_t real_now(Clock *clock) {
  enum { LONGEST_LEAD_MS = 24 * 3600 * 1000 };
  Loop *loop = CONTAINER_OF(clock, Loop, clock);
  int64_t wall = real_wall(clock), steady = steady_clock_ms();
  int64_t slowed = loop->last_right.wall + (steady - loop->last_right.steady) / 2;
  if (wall < slowed && slowed - wall < LONGEST_LEAD_MS) return slowed;
  loop->last_right.steady = steady;
  return loop->last_right.wall = wall;
}

static int64_t real_steady(Clock *clock) {
  return steady_clock_ms();
}

static uint64_t real_random(Clock *clock) {
  Loop *loop = CONTAINER_OF(clock, Loop, clock);
  if (loop->random_left == 0) {
    arc4random_buf(loop->random, sizeof loop->random);
    loop->random_left = COUNT_OF(loop->random);
  }
  return loop->random[--loop->random_left];
}

static void real_stop(Clock *clock, Timer *timer) {
  if (timer->handle) event_free(timer->handle);
  timer->handle = nullptr;
}

static void on_timer(evutil_socket_t unused, short what, void *argument) {
  Timer *timer = argument;
  real_stop(nullptr, timer);
  timer->fire(timer);
}

static void real_start(Clock *clock, Timer *timer, int64_t delay_ms) {
  Loop *loop = CONTAINER_OF(clock, Loop, clock);
  if (!timer->handle) timer->handle = must(evtimer_new(loop->base, on_timer, timer));
  struct timeval delay = timeval_of_ms(delay_ms);
  event_base_update_cache_time(loop->base); // a script may have held this turn up
  evtimer_add(timer->handle, &delay);
}

static void run_errands(evutil_socket_t doorbell, short what, void *argument) {
  Loop *loop = argument;
  eventfd_t rings;
  eventfd_read(doorbell, &rings);
  pthread_mutex_lock(&loop->mutex);
  Errand *errands = loop->errands, *errand, *next;
  loop->errands = nullptr;
  pthread_mutex_unlock(&loop->mutex);
  DL_FOREACH_SAFE (errands, errand, next) errand->run(errand);
}

Loop *loop_new() {
  Loop *loop = NEW(Loop);
  struct event_config *config = must(event_config_new());
  // The default clock ticks every 4 ms, so timers would fire early.
  event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_PRECISE_TIMER);
  loop->base = must(event_base_new_with_config(config));
  event_config_free(config);
  loop->clock = (Clock){real_now, real_wall, real_steady, real_random, real_start, real_stop};
  pthread_mutex_init(&loop->mutex, nullptr);
  int doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  loop->doorbell = must(event_new(loop->base, doorbell, EV_READ | EV_PERSIST, run_errands, loop));
  event_add(loop->doorbell, nullptr);
  return loop;
}

pthread_t thread_start(const char *name, void *(*body)(void *), void *argument) {
  sigset_t blocked, before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  sigaddset(&blocked, SIGTERM);
  sigaddset(&blocked, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  pthread_t thread;
  if (pthread_create(&thread, nullptr, body, argument) != 0) must(nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setname_np(thread, name);
  return thread;
}

static void *dispatch(void *base) {
  event_base_dispatch(base);
  return nullptr;
}

void loop_start(Loop *loop, const char *thread_name) {
  loop->thread = thread_start(thread_name, dispatch, loop->base);
}

void loop_post(Loop *loop, Errand *errand) {
  pthread_mutex_lock(&loop->mutex);
  bool has_been_rung = loop->errands != nullptr;
  DL_APPEND(loop->errands, errand);
  pthread_mutex_unlock(&loop->mutex);
  if (!has_been_rung) eventfd_write(event_get_fd(loop->doorbell), 1);
}

void loop_quit(Loop *loop) {
  event_base_loopbreak(loop->base);
}

void loop_join(Loop *loop) {
  pthread_join(loop->thread, nullptr);
}

typedef struct {
  Errand errand;
  Loop *loop;
} StopErrand;

static void on_stop(Errand *errand) {
  loop_quit(CONTAINER_OF(errand, StopErrand, errand)->loop);
}

void loop_stop(Loop *loop) {
  StopErrand stop = {{on_stop}, loop};
  loop_post(loop, &stop.errand);
  loop_join(loop);
}

void loop_free(Loop *loop) {
  int doorbell = event_get_fd(loop->doorbell);
  event_free(loop->doorbell);
  close(doorbell);
  event_base_free(loop->base);
  pthread_mutex_destroy(&loop->mutex);
  free(loop);
}
