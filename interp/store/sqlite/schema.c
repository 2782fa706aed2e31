// See schema.h. The format version is the number of migrations applied. A released migration is
// never edited: a change to the tables, or to what an event may hold, is a new entry.
#include "store/sqlite/schema.h"

static constexpr int APPLICATION_ID = 0x534b4c44; // "SKLD"

static const char *const MIGRATIONS[] = {
    // A run's journal is a chain of rows, from runs.head back through journal.previous. Every
    // append therefore lands at the end of one table, and a commit dirties few pages.
    "create table versions (id text primary key, saga text not null, source text not null,"
    "  deployed_at integer, replaced text);"
    "create index versions_by_saga on versions (saga, deployed_at);"
    "create table sagas (name text primary key, version text not null, file text,"
    "  file_version text, retired integer not null);"
    "create table journal (id integer primary key, previous integer,"
    "  from_seq integer not null, events blob not null);"
    "create table runs (id blob primary key, saga text not null, version text not null, key text,"
    "  status text not null, wake_at integer, seq integer not null, head integer) without rowid;"
    "create unique index runs_by_key on runs (key, saga) where key is not null;"
    "create index runs_by_saga on runs (saga);"
    "create index runs_by_status on runs (status) where status <> 'completed';"
    "create index runs_by_wake on runs (wake_at) where wake_at is not null;"
    "create table letters (run blob, step text, phase text, saga text not null, kind text not null,"
    "  code text, message text, parked_at integer not null, redrive_at integer not null,"
    "  primary key (run, step, phase)) without rowid;"
    "create table holds (run blob, service text, primary key (run, service)) without rowid;"
    "create index holds_by_service on holds (service);"
    "create table outbox (key text primary key, kind integer not null, service text,"
    "  body text not null, count integer not null, tries integer not null,"
    "  due_at integer not null, logged integer not null);"
    "create index outbox_by_due on outbox (kind, due_at);"
    "create table records (kind text, name text, value text not null, primary key (kind, name));",

    // With it come the events of loops, scopes, children, locks, listeners, pending steps,
    // hooks, steering and labels.
    "create table locks (ticket integer primary key, value text not null, level integer not null,"
    "  run blob not null unique);"
    "create index locks_by_value on locks (value, level);"
    "alter table letters add column pattern text;"
    "alter table outbox add column target text;"
    "alter table runs add column finished_at integer;"
    "alter table runs add column parent blob;"
    "update runs set finished_at = unixepoch() * 1000 where wake_at is null"
    "  and status in ('completed', 'compensated') and id not in (select run from letters);"
    "drop index runs_by_saga;"
    "drop index runs_by_status;"
    "create index runs_by_status on runs (status, saga);"
    "create table tallies (saga text, status text, version text, count integer not null,"
    "  primary key (saga, status, version)) without rowid;"
    "insert into tallies select saga, status, version, count(*) from runs group by 1, 2, 3;"
    "create table labels (name text, value text, run blob, primary key (name, value, run))"
    "  without rowid;"
    "create index labels_by_run on labels (run);"
    "create index letters_by_cause"
    "  on letters (saga, coalesce(pattern, step), phase, kind, code, parked_at);",
};

static const int FORMAT_VERSION = COUNT_OF(MIGRATIONS);

typedef struct {
  int application_id, version, objects;
} Header;

static int read_header(sqlite3 *db, Header *header) {
  sqlite3_stmt *query;
  int code = sqlite3_prepare_v2(db,
                                "select *, (select count(*) from sqlite_schema)"
                                " from pragma_application_id, pragma_user_version",
                                -1, &query, nullptr);
  if (code != SQLITE_OK) return code;
  if (sqlite3_step(query) == SQLITE_ROW)
    *header = (Header){sqlite3_column_int(query, 0), sqlite3_column_int(query, 1),
                       sqlite3_column_int(query, 2)};
  return sqlite3_finalize(query);
}

bool schema_check(sqlite3 *db, bool may_create, Buffer *error) {
  Header header = {};
  int code = read_header(db, &header);
  bool blank = code == SQLITE_OK && !header.application_id && !header.version && !header.objects;
  if (blank && may_create) return true;
  if (code != SQLITE_OK && code != SQLITE_NOTADB)
    buffer_add_text(error, sqlite3_errmsg(db));
  else if (header.application_id != APPLICATION_ID || header.version < 1)
    buffer_add_text(error, "it is not a Skald database");
  else if (header.version > FORMAT_VERSION)
    buffer_printf(error, "it is from a newer Skald (format %d; this one reads up to %d)",
                  header.version, FORMAT_VERSION);
  else
    return true;
  return false;
}

int schema_migrate(sqlite3 *db) {
  Header header = {};
  int code = read_header(db, &header);
  if (code != SQLITE_OK || header.version == FORMAT_VERSION) return code;
  Buffer script = {};
  buffer_add_text(&script, "begin immediate;");
  for (int i = header.version; i < FORMAT_VERSION; i++) buffer_add_text(&script, MIGRATIONS[i]);
  buffer_printf(&script, "pragma application_id = %d; pragma user_version = %d; commit;",
                APPLICATION_ID, FORMAT_VERSION);
  code = sqlite3_exec(db, script.data, nullptr, nullptr, nullptr);
  buffer_free(&script);
  return code;
}
