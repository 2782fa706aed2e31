// The real engine, scripts, API and SQLite (in memory) on virtual time, with no thread or socket.
// Its owner plays the network and the disk, and can crash it at any moment.
#pragma once

#include "api/api.h"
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
  CommitFate (*decide_commit)(Simulation *);

  VirtualClock time;
  Api *api; // NULL while it is down
  Database *database;
  Transport transport;
  Store store;
  Surroundings surroundings;
  StoreRequest *waiting, *answered;
  Timer write_timer, answer_timer;
};

// The owner's fields are set. A new simulation is down.
void simulation_init(Simulation *simulation, uint64_t seed);
void simulation_free(Simulation *simulation);

// Starts a fresh engine and fresh Lua states on the same database.
void simulation_boot(Simulation *simulation);

// Loses everything but the database.
void simulation_crash(Simulation *simulation);
