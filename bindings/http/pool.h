// One service's libcurl handles and connections. It grows to as many as there are calls in flight.
//
// libcurl takes more time for a call than the engine does. So only the first lane runs on the
// pool's own loop, where a call starts soonest, and the others run on a second loop, the wire. A
// call that is on the wire belongs to that thread until it has been answered or cancelled.
#pragma once

#include "base/loop.h"
#include "http/transfer.h"

typedef struct Pool Pool;
struct Pool {
  Loop *loop, *wire;                    // without a wire, every lane runs on the loop
  void (*answered)(Pool *, HttpCall *); // on the loop, never from inside pool_send

  // Its own:
  struct Slot *newest;
  struct Slot *idle, *idle_on_wire; // stacks, which keep the fewest connections warm
  size_t slot_count;
};

// Uses the call's `carrier`.
void pool_send(Pool *pool, HttpCall *call, const Endpoint *endpoint, int64_t timeout_ms);

// Afterwards nothing touches the call. The wire must still be running. Returns the call's pool.
Pool *pool_cancel(HttpCall *call);

// Once both loops have stopped, and every call is answered or cancelled.
void pool_free(Pool *pool);
