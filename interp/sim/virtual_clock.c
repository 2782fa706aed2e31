// See virtual_clock.h.
#include "sim/virtual_clock.h"

#include <stdlib.h>
#include <utlist.h>

typedef struct Alarm {
  int64_t at;
  Timer *timer;
  struct Alarm *prev, *next;
} Alarm;

static int64_t virtual_steady(Clock *clock) {
  return CONTAINER_OF(clock, VirtualClock, clock)->now;
}

static int64_t virtual_now(Clock *clock) {
  return virtual_steady(clock) + CONTAINER_OF(clock, VirtualClock, clock)->skew;
}

static uint64_t virtual_random(Clock *clock) {
  unsigned short *state = CONTAINER_OF(clock, VirtualClock, clock)->random_state;
  uint64_t high = (uint32_t)jrand48(state);
  return high << 32 | (uint32_t)jrand48(state);
}

static void virtual_stop(Clock *clock, Timer *timer) {
  Alarm *alarm = timer->handle;
  if (!alarm) return;
  DL_DELETE(CONTAINER_OF(clock, VirtualClock, clock)->alarms, alarm);
  free(alarm);
  timer->handle = nullptr;
}

static void virtual_start(Clock *contract, Timer *timer, int64_t delay_ms) {
  VirtualClock *clock = CONTAINER_OF(contract, VirtualClock, clock);
  virtual_stop(contract, timer);
  Alarm *alarm = timer->handle = NEW(Alarm), *later = clock->alarms;
  *alarm = (Alarm){clock->now + (delay_ms > 0 ? delay_ms : 0), timer};
  while (later && later->at <= alarm->at) later = later->next;
  DL_PREPEND_ELEM(clock->alarms, later, alarm);
}

void virtual_clock_init(VirtualClock *clock, int64_t now, uint64_t seed) {
  *clock = (VirtualClock){
      {virtual_now, virtual_now, virtual_steady, virtual_random, virtual_start, virtual_stop}, now};
  memcpy(clock->random_state, &seed, sizeof clock->random_state);
}

bool virtual_clock_step(VirtualClock *clock, int64_t limit) {
  if (!clock->alarms || clock->alarms->at > limit) return false;
  Timer *timer = clock->alarms->timer;
  clock->now = clock->alarms->at;
  virtual_stop(&clock->clock, timer);
  timer->fire(timer);
  return true;
}
