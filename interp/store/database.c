// See database.h. The tables are in schema.c.
#include "store/database.h"

#include "store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { PAGE_OF_JOURNALS_BYTES = 4 << 20 };

typedef enum {
  BEGIN,
  COMMIT,
  ROLLBACK,
  ADD_VERSION,
  ADD_RUN,
  FIND_KEY,
  ADD_EVENTS,
  ADVANCE,
  ADVANCE_AND_MOVE,
  FIND_HEAD,
  READ_EVENTS,
  READ_SOURCE,
  READ_WAKES,
  STATEMENT_COUNT
} Statement;

// Any error ends the whole batch, so "or fail" spares SQLite an undo log for each statement.
static const char *const SQL[STATEMENT_COUNT] = {
    [BEGIN] = "begin immediate",
    [COMMIT] = "commit",
    [ROLLBACK] = "rollback",
    [ADD_VERSION] = "insert or ignore into versions values (?, ?, ?)",
    [ADD_RUN] = "insert or ignore into runs values (?, ?, ?, ?, ?, ?, 0, null)",
    [FIND_KEY] = "select id from runs where key = ? and saga = ?",
    [ADD_EVENTS] = "insert or fail into journal (previous, from_seq, events)"
                   " select head, seq, ?3 from runs where id = ?1 and seq = ?2",
    [ADVANCE] = "update or fail runs set seq = ?2, head = ?3 where id = ?1",
    [ADVANCE_AND_MOVE] =
        "update or fail runs set seq = ?2, head = ?3, status = ?4, wake_at = ?5 where id = ?1",
    [FIND_HEAD] = "select head from runs where id = ?",
    [READ_EVENTS] = "with recursive chain (id, previous, from_seq) as ("
                    "  select id, previous, from_seq from journal where id = ?1 union all"
                    "  select j.id, j.previous, j.from_seq from chain, journal j"
                    "  where j.id = chain.previous and j.id < chain.id and chain.from_seq > ?2)"
                    "select from_seq, events from journal where id in (select id from chain)"
                    " order by id",
    [READ_SOURCE] = "select source from versions, runs where runs.id = ? and versions.id = version",
    [READ_WAKES] = "select wake_at, id from runs where wake_at is not null"
                   " and (wake_at, id) > (?, ?) order by wake_at, id limit ?",
};

// A larger WAL means fewer checkpoints, each of which stalls a commit.
static const char WRITER_SETTINGS[] =
    "pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = off;"
    "pragma wal_autocheckpoint = 8000; pragma journal_size_limit = 67108864;"
    "pragma cache_size = -8000; pragma temp_store = memory;";

struct Database {
  sqlite3 *db;
  sqlite3_stmt *statements[STATEMENT_COUNT];
  int failure;  // the first error code in the present piece of work, or 0
  Buffer error; // its text
  Buffer fatal;
};

static void note_failure(Database *database) {
  if (database->failure) return;
  database->failure = sqlite3_extended_errcode(database->db);
  buffer_truncate(&database->error, 0);
  buffer_add_text(&database->error, sqlite3_errmsg(database->db));
  if (database->failure == SQLITE_IOERR_FSYNC) buffer_add_text(&database->error, " in a sync");
}

// True while there is a row, and resets the statement after the last. Once anything has failed it
// runs nothing, for SQLite may have ended the transaction, and the rest would commit piecemeal.
static bool step(Database *database, sqlite3_stmt *statement) {
  int code = database->failure ? SQLITE_DONE : sqlite3_step(statement);
  if (code == SQLITE_ROW) return true;
  if (code != SQLITE_DONE) note_failure(database);
  sqlite3_reset(statement);
  return false;
}

static bool changes_a_row(Database *database, sqlite3_stmt *statement) {
  step(database, statement);
  return !database->failure && sqlite3_changes(database->db) > 0;
}

static void bind_text(sqlite3_stmt *statement, int at, Slice text) {
  sqlite3_bind_text64(statement, at, text.data, text.size, SQLITE_STATIC, SQLITE_UTF8);
}

static void bind_blob(sqlite3_stmt *statement, int at, Slice bytes) {
  sqlite3_bind_blob64(statement, at, bytes.data, bytes.size, SQLITE_STATIC);
}

static void bind_status_and_wake(sqlite3_stmt *statement, int at, const StoreAppend *append) {
  bind_text(statement, at, slice_of(append->status));
  if (append->wake_at == NEVER)
    sqlite3_bind_null(statement, at + 1);
  else
    sqlite3_bind_int64(statement, at + 1, append->wake_at);
}

static Slice column_bytes(sqlite3_stmt *statement, int at) {
  const char *data = sqlite3_column_blob(statement, at);
  return (Slice){data, (size_t)sqlite3_column_bytes(statement, at)};
}

static Uuid column_id(sqlite3_stmt *statement, int at) {
  Uuid id = {{0}};
  Slice bytes = column_bytes(statement, at);
  if (bytes.size == sizeof id.bytes) memcpy(id.bytes, bytes.data, bytes.size);
  return id;
}

static StoreResult create_run(Database *database, StoreAppend *append) {
  sqlite3_stmt *add = database->statements[ADD_RUN];
  bind_blob(add, 1, uuid_slice(&append->id));
  bind_text(add, 2, append->saga);
  bind_text(add, 3, append->version);
  bind_text(add, 4, append->key);
  bind_status_and_wake(add, 5, append);
  if (changes_a_row(database, add)) return STORE_OK;

  StoreResult result = STORE_CONFLICT;
  sqlite3_stmt *find = database->statements[FIND_KEY];
  bind_text(find, 1, append->key);
  bind_text(find, 2, append->saga);
  while (step(database, find)) {
    append->key_holder = column_id(find, 0);
    result = STORE_KEY_TAKEN;
  }
  return result;
}

static void add_version(Database *database, const StoreAppend *append) {
  sqlite3_stmt *add = database->statements[ADD_VERSION];
  bind_text(add, 1, append->version);
  bind_text(add, 2, append->saga);
  bind_text(add, 3, append->source);
  step(database, add);
}

static StoreResult append_events(Database *database, StoreAppend *append) {
  bool creating = append->from_seq == 0;
  StoreResult result = creating ? create_run(database, append) : STORE_OK;
  if (result != STORE_OK) return result;

  sqlite3_stmt *add = database->statements[ADD_EVENTS];
  bind_blob(add, 1, uuid_slice(&append->id));
  sqlite3_bind_int64(add, 2, append->from_seq);
  bind_blob(add, 3, append->events);
  if (!changes_a_row(database, add)) return STORE_CONFLICT;

  // Setting an indexed column rewrites its index entry, even to the same value.
  bool move = append->row_changed && !creating;
  sqlite3_stmt *advance = database->statements[move ? ADVANCE_AND_MOVE : ADVANCE];
  bind_blob(advance, 1, uuid_slice(&append->id));
  sqlite3_bind_int64(advance, 2, append->to_seq);
  sqlite3_bind_int64(advance, 3, sqlite3_last_insert_rowid(database->db));
  if (move) bind_status_and_wake(advance, 4, append);
  step(database, advance);
  if (append->source.data) add_version(database, append);
  return STORE_OK;
}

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

static bool commit_appends(Database *database, StoreRequest *requests) {
  database->failure = 0;
  step(database, database->statements[BEGIN]);
  StoreRequest *request;
  DL_FOREACH (requests, request)
    if (request->kind == STORE_APPEND) request->result = append_events(database, &request->append);
  step(database, database->statements[COMMIT]);
  if (!database->failure) return true;

  if (!sqlite3_get_autocommit(database->db)) {
    sqlite3_step(database->statements[ROLLBACK]);
    sqlite3_reset(database->statements[ROLLBACK]);
  }
  if (!is_passing(database->failure) || !sqlite3_get_autocommit(database->db))
    buffer_add_slice(&database->fatal, buffer_slice(&database->error));
  return false;
}

static void read_journal(Database *database, StoredRun *run, int64_t head, int64_t after_seq) {
  sqlite3_stmt *read = database->statements[READ_EVENTS];
  sqlite3_bind_int64(read, 1, head);
  sqlite3_bind_int64(read, 2, after_seq);
  while (step(database, read)) {
    if (!run->events.data) run->from_seq = sqlite3_column_int64(read, 0);
    buffer_add_slice(&run->events, column_bytes(read, 1));
  }
}

static void load_run(Database *database, StoreLoad *load) {
  load->run.id = load->id;
  sqlite3_stmt *find = database->statements[FIND_HEAD];
  bind_blob(find, 1, uuid_slice(&load->id));
  while (step(database, find)) {
    load->found = true;
    read_journal(database, &load->run, sqlite3_column_int64(find, 0), load->after_seq);
  }
  if (!load->with_source) return;
  sqlite3_stmt *read = database->statements[READ_SOURCE];
  bind_blob(read, 1, uuid_slice(&load->id));
  while (step(database, read)) buffer_add_slice(&load->run.source, column_bytes(read, 0));
}

// Names the index, since SQLite has no statistics to tell which filter is the narrowest.
static sqlite3_stmt *prepare_list(Database *database, const StoreList *list) {
  bool by_status = list->status.data && !slice_equal(list->status, SLICE("completed"));
  const char *index = list->key.data    ? "indexed by runs_by_key"
                      : by_status       ? "indexed by runs_by_status"
                      : list->saga.data ? "indexed by runs_by_saga"
                                        : "";
  Buffer sql = {0};
  buffer_printf(&sql, "select id, head from runs %s where true%s%s%s%s%s order by id desc", index,
                list->saga.data ? " and saga = ?1" : "", list->key.data ? " and key = ?2" : "",
                list->status.data ? " and status = ?3" : "",
                by_status ? " and status <> 'completed'" : "",
                list->older_than ? " and id < ?4" : "");
  sqlite3_stmt *query;
  if (sqlite3_prepare_v2(database->db, sql.data, -1, &query, NULL) == SQLITE_OK) {
    bind_text(query, 1, list->saga);
    bind_text(query, 2, list->key);
    bind_text(query, 3, list->status);
    if (list->older_than) bind_blob(query, 4, uuid_slice(list->older_than));
  } else {
    note_failure(database);
  }
  buffer_free(&sql);
  return query;
}

static void list_runs(Database *database, StoreList *list) {
  sqlite3_stmt *query = prepare_list(database, list);
  list->runs = allocate(list->limit * sizeof(StoredRun));
  size_t bytes = 0;
  while (step(database, query)) {
    list->more = list->count == list->limit || bytes > PAGE_OF_JOURNALS_BYTES;
    if (list->more) break;
    StoredRun *run = &list->runs[list->count++];
    run->id = column_id(query, 0);
    read_journal(database, run, sqlite3_column_int64(query, 1), 0);
    bytes += run->events.size;
  }
  sqlite3_finalize(query);
}

static void read_wakes(Database *database, StoreWakes *page) {
  sqlite3_stmt *read = database->statements[READ_WAKES];
  sqlite3_bind_int64(read, 1, page->after.at);
  bind_blob(read, 2, uuid_slice(&page->after.id));
  sqlite3_bind_int(read, 3, COUNT_OF(page->wakes));
  page->count = 0;
  while (step(database, read))
    page->wakes[page->count++] = (Wake){sqlite3_column_int64(read, 0), column_id(read, 1)};
}

static void answer_read(Database *database, StoreRequest *request) {
  database->failure = 0;
  request->result = STORE_OK;
  if (request->kind == STORE_LOAD) load_run(database, &request->load);
  if (request->kind == STORE_LIST) list_runs(database, &request->list);
  if (request->kind == STORE_WAKES) read_wakes(database, request->wakes);
  if (database->failure) fail_request(request, &database->error);
}

void database_answer(Database *database, StoreRequest *requests) {
  StoreRequest *request;
  DL_SEARCH_SCALAR(requests, request, kind, STORE_APPEND);
  if (request && (database->fatal.data || !commit_appends(database, requests))) {
    const Buffer *error = database->fatal.data ? &database->fatal : &database->error;
    DL_FOREACH (requests, request)
      if (request->kind == STORE_APPEND) fail_request(request, error);
  }
  DL_FOREACH (requests, request)
    if (request->kind != STORE_APPEND) answer_read(database, request);
}

const char *database_fatal_error(const Database *database) {
  return database->fatal.data;
}

static bool connect_to(Database *database, const char *path, DatabaseMode mode, Buffer *error) {
  if (mode == DATABASE_CREATE && strcmp(path, ":memory:") != 0) {
    // SQLite would let everyone read it. Its WAL takes the same mode.
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) {
      buffer_add_text(error, strerror(errno));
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
  for (int i = 0; i < STATEMENT_COUNT && !code; i++)
    code = sqlite3_prepare_v2(db, SQL[i], -1, &database->statements[i], NULL);
  if (code) buffer_add_text(error, sqlite3_errmsg(db));
  return code == SQLITE_OK;
}

Database *database_open(const char *path, DatabaseMode mode, Buffer *error) {
  Database *database = NEW(Database);
  if (connect_to(database, path, mode, error)) return database;
  database_close(database);
  return NULL;
}

void database_close(Database *database) {
  if (!database) return;
  for (int i = 0; i < STATEMENT_COUNT; i++) sqlite3_finalize(database->statements[i]);
  sqlite3_close(database->db);
  buffer_free(&database->error);
  buffer_free(&database->fatal);
  free(database);
}
