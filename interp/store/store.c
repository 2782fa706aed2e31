// What all stores share. See store.h.
#include "store/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

Peer peer_of_this_process() {
  Peer peer = {};
  char host[65] = {};
  gethostname(host, sizeof host - 1);
  snprintf(peer.name, sizeof peer.name, "%s:%d", host, getpid());
  return peer;
}

static void stored_run_free(StoredRun *run) {
  buffer_free(&run->events);
  buffer_free(&run->source);
}

void store_pulse_free(StorePulse *pulse) {
  buffer_free(&pulse->followed);
  buffer_free(&pulse->peers);
  buffer_free(&pulse->changed);
}

const StoreRequest *store_first_write(const StoreRequest *requests) {
  while (requests && !store_request_writes(requests)) requests = requests->next;
  return requests;
}

Slice store_request_keep(StoreRequest *request, Slice text) {
  if (!request->texts) arena_init(request->texts = NEW(Arena));
  return arena_copy(request->texts, text);
}

void store_request_clear(StoreRequest *request) {
  if (request->kind == STORE_LOAD) stored_run_free(&request->load.run);
  if (request->kind == STORE_LIST) {
    for (size_t i = 0; i < request->list.count; i++) stored_run_free(&request->list.runs[i]);
    free(request->list.runs);
  }
  if (request->texts) arena_free(request->texts);
  free(request->texts);
  buffer_free(&request->rows);
  buffer_free(&request->error);
  *request = (StoreRequest){};
}
