// See feed.h.
#include "api/feed.h"

#include "api/view.h"
#include "base/text.h"

#include <stdlib.h>

enum { FOLLOWED_FOR_MS = 10 * 1000 };

typedef struct Change {
  int64_t number;
  Buffer json;
} Change;

void feed_init(Feed *feed, Clock *clock) {
  int64_t first = clock->now(clock) * 1000;
  *feed = (Feed){clock, first, first};
}

void feed_add(Feed *feed, const RunState *state, Slice redacted) {
  int64_t number = feed->next++;
  if (!feed->changes || feed->clock->steady(feed->clock) > feed->followed_until) return;
  Change *change = &feed->changes[number % FEED_SIZE];
  change->number = number;
  buffer_truncate(&change->json, 0);
  view_add_change(&change->json, state, redacted);
}

void feed_read(Feed *feed, int64_t after, Buffer *out) {
  if (!feed->changes) feed->changes = allocate(FEED_SIZE * sizeof(Change));
  feed->followed_until = feed->clock->steady(feed->clock) + FOLLOWED_FOR_MS;
  int64_t from = !after || after >= feed->next ? feed->next
                 : after < feed->first         ? feed->first
                                               : after + 1;
  int64_t missed = feed->next - from;
  if (missed > FEED_SIZE) from = feed->next - FEED_SIZE;
  buffer_add_text(out, "{\"changes\":[");
  for (int64_t number = from; number < feed->next; number++) {
    const Change *change = &feed->changes[number % FEED_SIZE];
    if (change->number != number) continue;
    json_separate(out);
    buffer_add_slice(out, buffer_slice(&change->json));
    missed--;
  }
  buffer_add_char(out, ']');
  json_add_integer_member(out, "missed", missed);
  json_add_integer_member(out, "next", feed->next - 1);
  buffer_add_char(out, '}');
}

void feed_free(Feed *feed) {
  for (size_t i = 0; feed->changes && i < FEED_SIZE; i++) buffer_free(&feed->changes[i].json);
  free(feed->changes);
  feed->changes = nullptr;
}
