// Has another node do something, and brings its answer back. Both go through the store.
//
// A node takes what it is sent at most once. If it is gone before that, nothing has been done, and
// the work can go elsewhere. If it is gone afterwards, or the store is, the outcome is unknown.
#pragma once

#include "api/api.h"

void relay_message(Api *api, Epoch owner, Uuid run, Watch *watch); // see Messenger.forward

// Its reply is a 503 "draining" if that node is gone, and "node_lost" if it may have acted.
void relay_request(Api *api, Epoch node, ApiRequest *request);

// Takes the Relays of a pulse, and gives up on nodes that are not among its peers.
void relays_receive(Api *api, Slice relays);

void relays_fail(Api *api, const char *why); // all that await an answer
