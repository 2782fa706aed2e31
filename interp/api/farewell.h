// Answers a request whose body is too large.
//
// libevent refuses one as soon as it knows, which is what we want, but with an HTML page and no
// hook to change it. It also closes at once, so that a client who is still sending gets a reset
// instead of the reason. This sees that reply being written, and sends a better one ahead of it.
#pragma once

#include <event2/bufferevent.h>

void farewells_watch(struct bufferevent *stream);
