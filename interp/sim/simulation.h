// The real engine, scripts, API and SQL on virtual time, with no thread.
// Its owner plays the network and the disk, and can crash it at any moment.
#pragma once

#include "api/api.h"
#include "http/oauth.h"
#include "sim/virtual_clock.h"
#include "store/database.h"

typedef enum {
  COMMIT_SUCCEEDS,
  COMMIT_FAILS,       // and nothing is written
  COMMIT_UNCONFIRMED, // it is written, but reported as failed
} CommitFate;

typedef struct Simulation Simulation;
struct Simulation {
  // The owner's:
  ApiSettings settings;
  int64_t (*answer_call)(Simulation *, HttpCall *); // fills in the answer; returns its delay
  void (*observe_call)(Simulation *, HttpCall *);   // before any fault; it may set one
  CommitFate (*decide_commit)(Simulation *, const StoreRequest *writes);

  VirtualClock time;
  Api *api;
  bool is_up, is_shared, has_written;
  Database *database;
  Transport transport;
  OAuth oauth;
  Faults faults;
  Store store;
  Surroundings surroundings;
  StoreRequest *waiting, *answered;
  Timer write_timer, answer_timer;
};

// The owner's fields are set. A new simulation is down. Its tables are in memory, unless `where` is
// a URL of PostgreSQL's.
bool simulation_init(Simulation *simulation, uint64_t seed, const char *where, Buffer *error);
void simulation_free(Simulation *simulation);

// Starts a fresh engine on the same database, with fresh Lua states unless it `keeps_sagas`.
void simulation_boot(Simulation *simulation, bool keeps_sagas);

// Loses everything but the database and what is on the network.
void simulation_crash(Simulation *simulation);

// Crashes, loses those too, and turns the clock back.
void simulation_reset(Simulation *simulation, uint64_t seed);

// Whether an append would create a run whose business key is taken, and so will not be written.
bool simulation_has_key(Simulation *simulation, const StoreAppend *append);
