// What all stores share. See store.h.
#include "store/store.h"

#include <stdlib.h>

static void stored_run_free(StoredRun *run) {
  buffer_free(&run->events);
  buffer_free(&run->source);
}

void store_request_clear(StoreRequest *request) {
  if (request->kind == STORE_LOAD) stored_run_free(&request->load.run);
  if (request->kind == STORE_LIST) {
    for (size_t i = 0; i < request->list.count; i++) stored_run_free(&request->list.runs[i]);
    free(request->list.runs);
  }
  buffer_free(&request->error);
  *request = (StoreRequest){0};
}
