// See statements.h.
#include "store/statements.h"

#include <stdlib.h>

typedef struct Prepared {
  const char *sql;
  sqlite3_stmt *statement;
  UT_hash_handle hh;
} Prepared;

static void note_failure(Database *database) {
  if (database->failure) return;
  database->failure = sqlite3_extended_errcode(database->db);
  buffer_truncate(&database->error, 0);
  buffer_add_text(&database->error, sqlite3_errmsg(database->db));
  if (database->failure == SQLITE_IOERR_FSYNC) buffer_add_text(&database->error, " in a sync");
}

static sqlite3_stmt *prepare(Database *database, const char *sql) {
  sqlite3_stmt *statement = NULL;
  if (sqlite3_prepare_v2(database->db, sql, -1, &statement, NULL)) note_failure(database);
  return statement;
}

static sqlite3_stmt *bind_all(sqlite3_stmt *statement, const Value *values) {
  for (int at = 1; statement && values && values->type; at++, values++) {
    Slice bytes = values->bytes;
    if (values->type == SQLITE_INTEGER)
      sqlite3_bind_int64(statement, at, values->integer);
    else if (values->type == SQLITE_BLOB)
      sqlite3_bind_blob64(statement, at, bytes.data, bytes.size, SQLITE_STATIC);
    else
      sqlite3_bind_text64(statement, at, bytes.data, bytes.size, SQLITE_STATIC, SQLITE_UTF8);
  }
  return statement;
}

sqlite3_stmt *sql_query(Database *database, const char *sql, const Value *values) {
  Prepared *prepared;
  HASH_FIND_PTR(database->prepared, &sql, prepared);
  if (!prepared) {
    prepared = NEW(Prepared);
    prepared->sql = sql;
    HASH_ADD_PTR(database->prepared, sql, prepared);
  }
  if (!prepared->statement) prepared->statement = prepare(database, sql);
  return bind_all(prepared->statement, values);
}

bool sql_step(Database *database, sqlite3_stmt *statement) {
  int code = database->failure ? SQLITE_DONE : sqlite3_step(statement);
  if (code == SQLITE_ROW) return true;
  if (code != SQLITE_DONE) note_failure(database);
  sqlite3_reset(statement);
  return false;
}

bool sql_run(Database *database, const char *sql, const Value *values) {
  sql_step(database, sql_query(database, sql, values));
  return !database->failure && sqlite3_changes(database->db) > 0;
}

Slice column_bytes(sqlite3_stmt *statement, int at) {
  const char *data = sqlite3_column_blob(statement, at);
  return (Slice){data, (size_t)sqlite3_column_bytes(statement, at)};
}

Uuid column_id(sqlite3_stmt *statement, int at) {
  Uuid id = {{0}};
  Slice bytes = column_bytes(statement, at);
  if (bytes.size == sizeof id.bytes) memcpy(id.bytes, bytes.data, bytes.size);
  return id;
}

void sql_finalize_all(Database *database) {
  Prepared *prepared = database->prepared;
  HASH_CLEAR(hh, database->prepared);
  for (Prepared *next; prepared; prepared = next) {
    next = prepared->hh.next;
    sqlite3_finalize(prepared->statement);
    free(prepared);
  }
}
