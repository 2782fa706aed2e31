// Connections, statements and transactions in SQLite. See driver.h.
#include "store/sqlite/schema.h"
#include "store/sqlite/sqlite.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <utlist.h>

// A larger WAL means fewer checkpoints, each of which stalls a commit.
static const char WRITER_SETTINGS[] =
    "pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = off;"
    "pragma wal_autocheckpoint = 8000; pragma journal_size_limit = 67108864;"
    "pragma cache_size = -8000; pragma temp_store = memory;";

static void note_failure(Database *database) {
  int code = sqlite3_extended_errcode(sqlite_of(database));
  sql_fail(database, code, "%s%s", sqlite3_errmsg(sqlite_of(database)),
           code == SQLITE_IOERR_FSYNC ? " in a sync" : "");
}

// Statements

static void bind(sqlite3_stmt *handle, int at, const Value *value) {
  Slice bytes = value->bytes;
  if (value->is_null)
    sqlite3_bind_null(handle, at);
  else if (value->type == VALUE_INTEGER)
    sqlite3_bind_int64(handle, at, value->integer);
  else if (value->type == VALUE_BLOB)
    sqlite3_bind_blob64(handle, at, bytes.data, bytes.size, SQLITE_STATIC);
  else
    sqlite3_bind_text64(handle, at, bytes.data, bytes.size, SQLITE_STATIC, SQLITE_UTF8);
}

static void query(Statement *statement, const Value *values) {
  sqlite3_stmt *handle = statement->handle;
  if (!handle &&
      sqlite3_prepare_v2(sqlite_of(statement->database), statement->sql, -1, &handle, nullptr))
    note_failure(statement->database);
  statement->handle = handle;
  for (int at = 1; at <= sqlite3_bind_parameter_count(handle); at++) bind(handle, at, values++);
}

static bool step(Statement *statement) {
  int code = sqlite3_step(statement->handle);
  if (code != SQLITE_ROW && code != SQLITE_DONE) note_failure(statement->database);
  return code == SQLITE_ROW;
}

static void leave(Statement *statement) {
  sqlite3_reset(statement->handle);
}

static void run(Statement *statement, const Value *values) {
  query(statement, values);
  if (!statement->database->failure) step(statement);
  leave(statement);
}

static Slice bytes_at(Statement *row, int at) {
  if (sqlite3_column_type(row->handle, at) == SQLITE_NULL) return ABSENT;
  const char *data = sqlite3_column_blob(row->handle, at);
  return data ? (Slice){data, (size_t)sqlite3_column_bytes(row->handle, at)} : SLICE("");
}

static int64_t integer_at(Statement *row, int at) {
  return sqlite3_column_int64(row->handle, at);
}

static void forget(Statement *statement) {
  sqlite3_finalize(statement->handle);
}

// Transactions

// These leave the file as it was, so the next batch may succeed.
static bool is_passing(int failure) {
  int primary = failure & 0xff;
  return failure == SQLITE_IOERR_WRITE || failure == SQLITE_IOERR_SHMSIZE ||
         primary == SQLITE_FULL || primary == SQLITE_BUSY || primary == SQLITE_NOMEM;
}

static bool commit(Database *database, StoreRequest *requests) {
  sql_run(database, "begin immediate", nullptr);
  StoreRequest *request;
  DL_FOREACH (requests, request)
    if (request->kind == STORE_APPEND) request->result = sqlite_append(database, &request->append);
  database_write_rest(database, requests);
  sql_run(database, "commit", nullptr);
  if (!database->failure) return true;

  sqlite3 *db = sqlite_of(database);
  if (!sqlite3_get_autocommit(db)) sqlite3_exec(db, "rollback", nullptr, nullptr, nullptr);
  if (!is_passing(database->failure) || !sqlite3_get_autocommit(db))
    buffer_add_slice(&database->fatal, buffer_slice(&database->error));
  return false;
}

// Connections

static void disconnect(Database *database) {
  sqlite3_close(sqlite_of(database));
}

// SQLite would let everyone read it. Its WAL takes the same mode.
static bool create_privately(Database *database, const char *path) {
  int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (file >= 0) return close(file) == 0;
  // The path is resolved, so a link here dangles, and its target would get a lock of its own.
  sql_fail(database, SQLITE_CANTOPEN, "%s",
           errno == ELOOP ? "it is a link to a file that does not exist" : strerror(errno));
  return false;
}

static void connect_to(Sqlite *sqlite, const char *path, DatabaseMode mode) {
  Database *database = &sqlite->database;
  if (mode == DATABASE_CREATE && !create_privately(database, path)) return;
  bool writes = mode != DATABASE_READ_ONLY;
  int flags = (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY) | SQLITE_OPEN_NOMUTEX;
  int code =
      sqlite3_open_v2(mode == DATABASE_SCRATCH ? ":memory:" : path, &sqlite->db, flags, nullptr);
  sqlite3 *db = sqlite->db;
  if (!code) code = sqlite3_busy_timeout(db, 5000);
  if (!code && !schema_check(db, writes && mode != DATABASE_EXISTING, &database->error))
    code = database->failure = SQLITE_NOTADB;
  if (!code && writes) code = sqlite3_exec(db, WRITER_SETTINGS, nullptr, nullptr, nullptr);
  if (!code && writes) code = schema_migrate(db);
  if (code) sql_fail(database, code, "%s", sqlite3_errmsg(db));
}

Database *sqlite_open(const char *path, DatabaseMode mode) {
  static const Driver DRIVER = {query,      run,    nullptr,    step,   leave,      bytes_at,
                                integer_at, forget, disconnect, commit, sqlite_load};
  Sqlite *sqlite = NEW(Sqlite);
  sqlite->database = (Database){&DRIVER, &SQLITE_DIALECT};
  connect_to(sqlite, path, mode);
  return &sqlite->database;
}
