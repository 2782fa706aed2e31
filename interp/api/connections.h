// A server's connections, from the moment they are accepted.
//
// Callers get a third of the process's descriptors and a bounded amount of memory, so that they
// cannot take those from runs. At either bound the ones that have been silent longest are dropped,
// but never one that is waiting for its reply, or is taking it.
#pragma once

#include <event2/http.h>

typedef struct Connections Connections;

Connections *connections_new(struct event_base *base, struct evhttp *http, int listener,
                             size_t max_body_bytes);
void connections_free(Connections *all); // and with them `http`

// False if the requests that are waiting for their replies take too much memory for this one too.
bool connections_note_request(Connections *all, struct evhttp_request *request);
void connections_note_reply(Connections *all, struct evhttp_request *request, size_t size);

void connections_stop_listening(Connections *all);
bool connections_are_listening(const Connections *all);
bool connections_have_callers(const Connections *all); // any that have made a request
