// Connections and transactions. See database.h; the SQL is in schema.c, writes.c and reads.c.
#include "store/schema.h"
#include "store/statements.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

// A larger WAL means fewer checkpoints, each of which stalls a commit.
static const char WRITER_SETTINGS[] =
    "pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = off;"
    "pragma wal_autocheckpoint = 8000; pragma journal_size_limit = 67108864;"
    "pragma cache_size = -8000; pragma temp_store = memory;";

// These leave the file as it was, so the next batch may succeed.
static bool is_passing(int failure) {
  int primary = failure & 0xff;
  return failure == SQLITE_IOERR_WRITE || failure == SQLITE_IOERR_SHMSIZE ||
         primary == SQLITE_FULL || primary == SQLITE_BUSY || primary == SQLITE_NOMEM;
}

static void fail_request(StoreRequest *request, const Buffer *error) {
  request->result = STORE_UNKNOWN;
  buffer_add_slice(&request->error, buffer_slice(error));
}

static bool commit_writes(Database *database, StoreRequest *requests) {
  database->failure = 0;
  sql_run(database, "begin immediate", NULL);
  StoreRequest *request;
  DL_FOREACH (requests, request)
    if (store_request_writes(request)) request->result = database_write(database, request);
  tallies_write(database);
  sql_run(database, "commit", NULL);
  if (!database->failure) return true;

  if (!sqlite3_get_autocommit(database->db))
    sqlite3_exec(database->db, "rollback", NULL, NULL, NULL);
  if (!is_passing(database->failure) || !sqlite3_get_autocommit(database->db))
    buffer_add_slice(&database->fatal, buffer_slice(&database->error));
  return false;
}

static void answer_read(Database *database, StoreRequest *request) {
  database->failure = 0;
  request->result = STORE_OK;
  database_read(database, request);
  if (database->failure) fail_request(request, &database->error);
}

void database_answer(Database *database, StoreRequest *requests) {
  StoreRequest *request;
  if (store_first_write(requests) && (database->fatal.data || !commit_writes(database, requests))) {
    const Buffer *error = database->fatal.data ? &database->fatal : &database->error;
    DL_FOREACH (requests, request)
      if (store_request_writes(request)) fail_request(request, error);
  }
  DL_FOREACH (requests, request)
    if (!store_request_writes(request)) answer_read(database, request);
}

const char *database_fatal_error(const Database *database) {
  return database->fatal.data;
}

static bool connect_to(Database *database, const char *path, DatabaseMode mode, Buffer *error) {
  if (mode == DATABASE_CREATE && strcmp(path, ":memory:") != 0) {
    // SQLite would let everyone read it. Its WAL takes the same mode.
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0) {
      // The path is resolved, so a link here dangles, and its target would get a lock of its own.
      buffer_add_text(error, errno == ELOOP ? "it is a link to a file that does not exist"
                                            : strerror(errno));
      return false;
    }
    close(file);
  }
  bool writes = mode != DATABASE_READ_ONLY;
  int flags = (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY) | SQLITE_OPEN_NOMUTEX;
  int code = sqlite3_open_v2(path, &database->db, flags, NULL);
  sqlite3 *db = database->db;
  if (!code) code = sqlite3_busy_timeout(db, 5000);
  if (!code && !schema_check(db, mode == DATABASE_CREATE, error)) return false;
  if (!code && writes) code = sqlite3_exec(db, WRITER_SETTINGS, NULL, NULL, NULL);
  if (!code && writes) code = schema_migrate(db);
  if (code) buffer_add_text(error, sqlite3_errmsg(db));
  return code == SQLITE_OK;
}

Database *database_open(const char *path, DatabaseMode mode, Buffer *error) {
  Database *database = NEW(Database);
  if (connect_to(database, path, mode, error)) return database;
  database_close(database);
  return NULL;
}

static bool sync_path(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  bool synced = file >= 0 && fsync(file) == 0;
  if (file >= 0) close(file);
  return synced;
}

static bool put_in_place(const char *draft, char *path) {
  return sync_path(draft) && link(draft, path) == 0 && sync_path(dirname(path));
}

bool database_back_up(Database *database, const char *path, Buffer *error) {
  Buffer draft = {0}, target = {0};
  buffer_printf(&draft, "%s.partial-XXXXXX", path);
  buffer_add_text(&target, path);
  int file = mkostemp(draft.data, O_CLOEXEC);
  if (file >= 0) {
    close(file);
    sql_run(database, "vacuum into ?", VALUES(TEXT(buffer_slice(&draft))));
  }
  bool is_made = file >= 0 && !database->failure && put_in_place(draft.data, target.data);
  if (!is_made) buffer_add_text(error, database->failure ? database->error.data : strerror(errno));
  if (file >= 0) unlink(draft.data);
  buffer_free(&draft);
  buffer_free(&target);
  return is_made;
}

void database_empty(Database *database) {
  static const char *const STATEMENTS[] = {"begin",
                                           "delete from journal",
                                           "delete from runs",
                                           "delete from letters",
                                           "delete from holds",
                                           "delete from labels",
                                           "delete from tallies",
                                           "delete from locks",
                                           "delete from outbox",
                                           "delete from records",
                                           "delete from sagas",
                                           "commit"};
  database->failure = 0;
  for (size_t i = 0; i < COUNT_OF(STATEMENTS); i++) sql_run(database, STATEMENTS[i], NULL);
}

void database_close(Database *database) {
  if (!database) return;
  sql_finalize_all(database);
  sqlite3_close(database->db);
  buffer_free(&database->error);
  buffer_free(&database->fatal);
  buffer_free(&database->tally_changes);
  free(database);
}
