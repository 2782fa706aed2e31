// One connection to a Skald database in SQLite, answering store requests synchronously.
// One thread uses it at a time. A file has one writing connection, which also checkpoints it.
#pragma once

#include "store/store.h"

typedef struct Database Database;

typedef enum { DATABASE_CREATE, DATABASE_EXISTING, DATABASE_READ_ONLY } DatabaseMode;

// `path` may be ":memory:". NULL on failure, with the cause in `error`.
Database *database_open(const char *path, DatabaseMode mode, Buffer *error);

// Writes a snapshot to a new file, for its owner alone, which appears only once it is whole and
// synced.
bool database_back_up(Database *database, const char *path, Buffer *error);

// For a simulation: deletes all but the versions, which never change.
void database_empty(Database *database);

void database_close(Database *database);

// Fills in the answers of a list of requests, without calling `done`. The writes share one
// transaction and one sync. Reads come after it, so they never see what is not on disk.
void database_answer(Database *database, StoreRequest *requests);

// Non-NULL after a failed sync or the like. What is on disk is then unknown, so every append fails
// until a new process has recovered the file.
const char *database_fatal_error(const Database *database);
