// A libcurl multi handle, driven by libevent.
//
// libcurl scans a multi handle's connections for every transfer, so many small ones are much
// cheaper than one large one. Each is a lane, with a few transfers and its own connection cache.
#pragma once

#include <curl/curl.h>
#include <event2/event.h>

enum { TRANSFERS_PER_LANE = 16 };

typedef struct Lane Lane;

// `finished` is called with each transfer that ends, after it has left the lane.
Lane *lane_new(struct event_base *base, void (*finished)(CURL *, CURLcode));
void lane_free(Lane *lane);

// A handle for this lane alone. Clean it up before the lane is freed.
CURL *lane_new_handle(Lane *lane);

void lane_add(Lane *lane, CURL *transfer);
void lane_remove(Lane *lane, CURL *transfer);
