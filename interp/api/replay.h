// Replays dead letters in bulk: an operator's retry for each that matches, at a set rate.
//
// A replay is stored until it is over, so a server that is killed takes it up again. It takes only
// letters that were parked before it began. Those that it has retried no longer are, so it needs no
// stored position.
#pragma once

#include "api/operation.h"

#define REPLAY_RECORD SLICE("replay")

typedef struct Replay {
  Api *api;
  UuidText id;
  json_object *fields; // the filter, rate, by and reason
  bool counted, exhausted, finished;
  int64_t total, settled, stuck, pending, passed_over; // docs/operating.md explains these

  StoreRequest request;
  bool request_is_out;
  Uuid after_run; // where the request's page begins
  Buffer after_step;
  size_t taken; // of the request's rows
  size_t in_flight;
  double credit; // how many retries the rate allows now
  int64_t credited_at;
  Timer timer;

  Operation *caller; // who is waiting for it, until `caller_leaves_at`
  int64_t caller_leaves_at;
  struct Replay *next;
} Replay;

// For a replay whose record is stored. `caller`, if any, is answered with its progress.
void replay_begin(Api *api, Uuid id, json_object *fields, Operation *caller);

// It retries nothing more.
void replay_stop(Replay *replay);

void replay_add_progress(Buffer *out, const Replay *replay);

Replay *replay_find(const Api *api, const char *id);

void replays_recall(Api *api); // takes up the stored ones whose node is gone
void replays_release_callers(Api *api);
void replays_free(Api *api);
