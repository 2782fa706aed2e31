// One connection to a Skald database, in SQLite or PostgreSQL, answering store requests
// synchronously. One thread uses it at a time. A node has one connection that writes runs.
#pragma once

#include "store/store.h"

typedef struct Database Database;

typedef enum {
  DATABASE_CREATE, // these three write
  DATABASE_EXISTING,
  DATABASE_SCRATCH, // a new one, which goes with its connection
  DATABASE_READ_ONLY,
  DATABASE_PULSES, // for STORE_PULSE and STORE_RELAY
} DatabaseMode;

// Whether it is a URL of PostgreSQL's, and not the path of a file.
bool database_is_shared(const char *where);

// Null on failure, with the cause in `error`.
Database *database_open(const char *where, DatabaseMode mode, Buffer *error);
void database_close(Database *database);

// Whose requests it answers from now on.
void database_act_for(Database *database, Membership node);

// Fills in the answers of a list of requests, without calling `done`. The writes share one
// transaction and one sync. Reads come after it, so they never see what is not on disk.
void database_answer(Database *database, StoreRequest *requests);

// A pulse by itself, for a node that is joining or leaving. It then acts for that node. On failure
// the epoch is 0, and `error` has the cause.
Membership database_pulse(Database *database, StorePulse *pulse, Buffer *error);

// Set after a failed sync or the like. What is on disk is then unknown, so every append fails
// until a new process has recovered the file.
const char *database_fatal_error(const Database *database);

// For a simulation: deletes all but the versions, which never change.
void database_empty(Database *database);
