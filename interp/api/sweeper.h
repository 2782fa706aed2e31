// Keeps a server's `retention`: sweep after sweep, it has the store remove the runs that finished
// longer ago than that, one small batch at a time.
#pragma once

#include "store/store.h"

typedef struct {
  Clock *clock;
  Store *store;
  int64_t retention_ms; // 0 keeps everything
  int64_t removed;      // so far
  Timer timer;
  StoreRequest request;
  bool request_is_out;
} Sweeper;

// Also stops it, with 0.
void sweeper_keep(Sweeper *sweeper, int64_t retention_ms);
