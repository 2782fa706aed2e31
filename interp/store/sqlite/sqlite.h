// Private to the SQLite driver. A file has one writing connection, which also checkpoints it.
#pragma once

#include "store/driver.h"

#include <sqlite3.h>

typedef struct {
  Database database;
  sqlite3 *db;
} Sqlite;

static inline sqlite3 *sqlite_of(Database *database) {
  return CONTAINER_OF(database, Sqlite, database)->db;
}

// runs.c
StoreResult sqlite_append(Database *database, StoreAppend *append);
void sqlite_load(Database *database, StoreLoad **loads, size_t count);

// dialect.c
extern const Dialect SQLITE_DIALECT;
