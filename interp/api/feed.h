// The latest changes of runs' statuses, for `skald runs --follow`. They are only in memory, and
// only while someone has lately asked for them. Each has a number, so a follower can tell what it
// missed.
#pragma once

#include "base/clock.h"
#include "engine/state.h"

enum { FEED_SIZE = 16384 };

typedef struct {
  Clock *clock;
  int64_t first, next; // numbers. They begin at the time, so that a restart repeats none
  int64_t followed_until;
  struct Change *changes; // a ring, once it is followed
} Feed;

void feed_init(Feed *feed, Clock *clock);
void feed_add(Feed *feed, const RunState *state, Slice redacted);

// As a JSON object. With `after` 0, there are none yet.
void feed_read(Feed *feed, int64_t after, Buffer *out);

void feed_free(Feed *feed);
