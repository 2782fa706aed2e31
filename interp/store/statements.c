// See statements.h.
#include "store/driver.h"

#include <stdlib.h>

void sql_fail(Database *database, int code, const char *format, ...) {
  if (database->failure) return;
  database->failure = code;
  buffer_truncate(&database->error, 0);
  va_list arguments;
  va_start(arguments, format);
  buffer_vprintf(&database->error, format, arguments);
  va_end(arguments); // NOLINT(clang-analyzer-security.VAList): it misses C23's va_start
}

static Statement *obtain(Database *database, const char *sql) {
  Statement *statement;
  HASH_FIND_PTR(database->statements, &sql, statement);
  if (statement) return statement;
  statement = NEW(Statement);
  *statement = (Statement){sql, database};
  HASH_ADD_PTR(database->statements, sql, statement);
  return statement;
}

Statement *sql_query(Database *database, const char *sql, const Value *values) {
  Statement *statement = obtain(database, sql);
  database->driver->query(statement, values);
  return statement;
}

bool sql_step(Statement *statement) {
  if (!statement->database->failure && statement->database->driver->step(statement)) return true;
  sql_leave(statement);
  return false;
}

void sql_leave(Statement *statement) {
  statement->database->driver->leave(statement);
}

void sql_run(Database *database, const char *sql, const Value *values) {
  if (!database->failure) database->driver->run(obtain(database, sql), values);
}

bool sql_settle(Database *database) {
  if (!database->failure && database->driver->settle) database->driver->settle(database);
  return !database->failure;
}

int64_t sql_number(Database *database, const char *sql, const Value *values) {
  Statement *row = sql_query(database, sql, values);
  int64_t number = sql_step(row) ? column_integer(row, 0) : 0;
  sql_leave(row);
  return number;
}

Slice column_bytes(Statement *row, int at) {
  return row->database->driver->bytes(row, at);
}

int64_t column_integer(Statement *row, int at) {
  return row->database->driver->integer(row, at);
}

Uuid column_id(Statement *row, int at) {
  Uuid id = {};
  Slice bytes = column_bytes(row, at);
  if (bytes.size == sizeof id.bytes) memcpy(id.bytes, bytes.data, bytes.size);
  return id;
}

void sql_forget_all(Database *database) {
  Statement *statement = database->statements;
  HASH_CLEAR(hh, database->statements);
  for (Statement *next; statement; statement = next) {
    next = statement->hh.next;
    database->driver->forget(statement);
    free(statement);
  }
}
