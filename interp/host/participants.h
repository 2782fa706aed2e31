// Hosts Lua participants over HTTP, each under /<name>, on a thread of their own so that their
// SQL never holds up an engine. Routing, handlers and the barrier are in the sandbox's entry.
// It also runs their deferred work when it is due, and carries their callbacks and webhooks.
#pragma once

#include "base/bytes.h"
#include "base/limits.h"

typedef struct Participants Participants;

Participants *participants_new(const Limits *limits);

// Loads a participant from its bundle and opens its database. Only before participants_start.
bool participants_add(Participants *participants, Slice bundle, const char *database,
                      Buffer *error);

// Takes over the listening socket.
void participants_start(Participants *participants, int socket, const char *token);

void participants_close(Participants *participants);
