// This process as one of the nodes of a shared store. A pulse, many times a second, renews its
// lease and brings all that it knows of the others: who they are, what they have sent it, what is
// due, and whether a version or a pause has changed. With a store that is not shared, all this is
// idle.
#pragma once

#include "api/api.h"

void cluster_start(Api *api);
void cluster_open(Api *api);  // its sagas are deployed, so it can take its share of the runs
void cluster_hurry(Api *api); // pulses come faster for a while
void cluster_free(Api *api);  // the store must not answer any request afterwards

// As of the latest pulse.
Slice cluster_peers(const Api *api);
int64_t cluster_generation(const Api *api);
const Peer *cluster_find(const Api *api, Epoch epoch);

// The first server after an epoch, or 0.
Epoch cluster_next_server(const Api *api, Epoch after);

// Why the store is out of reach, or null.
const char *cluster_trouble(const Api *api);

// Calls the operation's `resume` after a pulse that has yet to begin, whether that succeeds or not.
void cluster_await_pulse(struct Operation *operation);
