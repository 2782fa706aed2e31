// An event loop on a thread of its own, with the real clock and a way in for other threads.
// Before loop_start and after loop_join the creating thread may use it; in between, only loop_post.
#pragma once

#include "base/clock.h"

#include <event2/event.h>
#include <pthread.h>

// Work for the loop's thread. Embedded in its owner, who keeps it alive until it has run.
typedef struct Errand {
  void (*run)(struct Errand *);
  struct Errand *prev, *next;
} Errand;

typedef struct {
  struct event_base *base;
  Clock clock;
  int64_t origin_ms; // unless 0, the time is this plus the steady clock, whatever the machine says
  struct {
    int64_t wall, steady;
  } last_right; // when `now` last was the wall clock
  pthread_t thread;
  pthread_mutex_t mutex; // guards errands
  Errand *errands;
  struct event *doorbell;
  uint64_t random[32]; // fetched in bulk, to save system calls
  size_t random_left;
} Loop;

Loop *loop_new();
void loop_start(Loop *loop, const char *thread_name);
void loop_post(Loop *loop, Errand *errand);
void loop_quit(Loop *loop); // from the loop's own thread; no further callback runs
void loop_join(Loop *loop);
void loop_stop(Loop *loop); // from another thread: quits and joins
void loop_free(Loop *loop);

// Starts a thread that leaves SIGINT, SIGTERM and SIGHUP to the main one.
pthread_t thread_start(const char *name, void *(*body)(void *), void *argument);

static inline struct timeval timeval_of_ms(int64_t milliseconds) {
  if (milliseconds < 0) milliseconds = 0;
  return (struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000};
}
