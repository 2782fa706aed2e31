// Private to the SQLite store: a connection's prepared statements, and how they are run.
//
// Errors are sticky. Once one statement has failed, no other runs until `failure` is cleared, for
// SQLite may have ended the transaction, and the rest of a batch would commit piecemeal.
#pragma once

#include "store/database.h"

#include <sqlite3.h>
#include <uthash.h>

struct Database {
  sqlite3 *db;
  struct Prepared *prepared; // by the address of the SQL
  int failure;               // the first error code in the present piece of work, or 0
  Buffer error;              // its text
  Buffer fatal;
  Buffer tally_changes; // of the transaction that is open
};

// A value for a "?".
typedef struct {
  int type; // SQLITE_INTEGER, _TEXT, _BLOB or _NULL
  int64_t integer;
  Slice bytes; // absent is NULL
} Value;

#define INTEGER(number) ((Value){SQLITE_INTEGER, (int64_t)(number)})
#define TEXT(slice) ((Value){SQLITE_TEXT, 0, slice})
#define BLOB(slice) ((Value){SQLITE_BLOB, 0, slice})
#define TIME_OR_NULL(time, none) ((time) == (none) ? (Value){SQLITE_NULL} : INTEGER(time))
#define ID(uuid) BLOB(uuid_slice(&(uuid)))
#define VALUES(...) ((const Value[]){__VA_ARGS__, {0}})

// Binds the values, which must outlive the stepping. `sql` is a constant, and is prepared once.
sqlite3_stmt *sql_query(Database *database, const char *sql, const Value *values);

// True while there is a row. Resets the statement after the last.
bool sql_step(Database *database, sqlite3_stmt *statement);

// Whether it changed a row.
bool sql_run(Database *database, const char *sql, const Value *values);

Slice column_bytes(sqlite3_stmt *statement, int at);
Uuid column_id(sqlite3_stmt *statement, int at);

void sql_finalize_all(Database *database);

// writes.c and reads.c
StoreResult database_write(Database *database, StoreRequest *request);
void database_read(Database *database, StoreRequest *request);
void database_find_holder(Database *database, StoreLock *lock);

// tallies.c. The changes of a transaction mostly cancel out, so they are added up before it
// commits.
typedef struct {
  Slice saga, status, version;
} RunKind;

RunKind column_kind(sqlite3_stmt *row); // its first three
void tally_change(Database *database, RunKind kind, int by);
void tallies_write(Database *database);

// prune.c
void database_prune(Database *database, StorePrune *prune);
