// Private to the store: a connection's prepared statements, and how they are run.
//
// Errors are sticky. Once one statement has failed, no other runs until `failure` is cleared, for
// the transaction may have ended, and the rest of a batch would commit piecemeal.
#pragma once

#include "store/database.h"

#include <uthash.h>

// A driver's own struct begins with this.
struct Database {
  const struct Driver *driver;
  const struct Dialect *dialect;
  Membership node;
  struct Statement *statements; // by the address of the SQL
  int failure;                  // the first error code in the present piece of work, or 0
  Buffer error;                 // its text
  Buffer fatal;
  Buffer tally_changes; // of the transaction that is open
};

typedef struct Statement {
  const char *sql;
  Database *database;
  void *handle; // these are the driver's
  int row, session;
  UT_hash_handle hh;
} Statement;

// A value for a "?" or "?N". The arrays are PostgreSQL's.
typedef struct {
  enum { VALUE_END, VALUE_INTEGER, VALUE_TEXT, VALUE_BLOB, VALUE_INTEGERS, VALUE_BLOBS } type;
  bool is_null; // for an integer
  int64_t integer;
  Slice bytes; // absent is NULL
} Value;

#define INTEGER(number) ((Value){VALUE_INTEGER, .integer = (int64_t)(number)})
#define TEXT(slice) ((Value){VALUE_TEXT, .bytes = (slice)})
#define BLOB(slice) ((Value){VALUE_BLOB, .bytes = (slice)})
#define TIME_OR_NULL(time, none) ((Value){VALUE_INTEGER, (time) == (none), time})
#define ID(uuid) BLOB(uuid_slice(&(uuid)))
#define VALUES(...) ((const Value[]){__VA_ARGS__, {}})

// The values must outlive the stepping. `sql` is a constant, and is prepared once.
Statement *sql_query(Database *database, const char *sql, const Value *values);

bool sql_step(Statement *statement);  // true while there is a row
void sql_leave(Statement *statement); // before the last

// It may only be run, and fail, with the next step or sql_settle.
void sql_run(Database *database, const char *sql, const Value *values);
bool sql_settle(Database *database); // whether nothing has failed

// The first column of the first row, or 0.
int64_t sql_number(Database *database, const char *sql, const Value *values);

[[gnu::format(printf, 3, 4)]]
void sql_fail(Database *database, int code, const char *format, ...);

Slice column_bytes(Statement *row, int at);     // absent for NULL
int64_t column_integer(Statement *row, int at); // 0 for NULL
Uuid column_id(Statement *row, int at);

void sql_forget_all(Database *database);
