// See copies.h.
#include "store/copies.h"
#include "store/driver.h"
#include "store/sqlite/owner.h"

#include <errno.h>

enum { MOST_COLUMNS = 10, REPORTED_EVERY = 500 };

typedef struct {
  const char *read, *write;
  const char *types; // of its columns: i for an integer, b for bytes
} Table;

static const Table RUNS = {
    "select id, saga, version, key, status, wake_at, finished_at, parent, seq from runs",
    "insert into runs values (?, ?, ?, ?, ?, ?, ?, ?, ?)", "bbbbbiibi"};

static const Table OTHERS[] = {
    {"select * from versions", "insert into versions values (?, ?, ?, ?, ?)", "bbbib"},
    {"select * from sagas", "insert into sagas values (?, ?, ?, ?, ? <> 0)", "bbbbi"},
    {"select * from letters", "insert into letters values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
     "bbbbbbbiib"},
    {"select * from holds", "insert into holds values (?, ?)", "bb"},
    {"select value, level, run from locks order by ticket",
     "insert into locks (value, level, run) values (?, ?, ?)", "bib"},
    {"select * from outbox", "insert into outbox values (?, ?, ?, ?, ?, ?, ?, ?, ?)", "bibbiiiib"},
    {"select * from records", "insert into records values (?, ?, ?)", "bbb"},
    {"select * from labels", "insert into labels values (?, ?, ?)", "bbb"},
    {"select * from tallies", "insert into tallies values (?, ?, ?, ?)", "bbbi"},
};

static void copy_row(Statement *row, Database *to, const Table *table) {
  Value values[MOST_COLUMNS + 1] = {};
  for (int at = 0; table->types[at]; at++) {
    Slice bytes = column_bytes(row, at);
    values[at] = table->types[at] == 'b'
                     ? BLOB(bytes)
                     : (Value){VALUE_INTEGER, !bytes.data, column_integer(row, at)};
  }
  sql_run(to, table->write, values);
}

static void copy_runs(Database *from, Database *to, CopyProgress *progress) {
  progress->total = sql_number(from, "select sum(count) from tallies", nullptr);
  Statement *row = sql_query(from, RUNS.read, nullptr);
  while (!to->failure && sql_step(row)) {
    StoreLoad load = {column_id(row, 0)};
    copy_row(row, to, &RUNS);
    database_load(from, &(StoreLoad *){&load}, 1);
    sql_run(to, "insert into journal values (?, 0, ?, ?)",
            VALUES(ID(load.id), INTEGER(load.seq), BLOB(buffer_slice(&load.run.events))));
    buffer_free(&load.run.events);
    if (++progress->runs % REPORTED_EVERY == 0) progress->report(progress);
  }
  sql_leave(row);
}

static void copy_all(Database *from, Database *to, CopyProgress *progress) {
  sql_run(to, "begin", nullptr);
  sql_run(to, "set local idle_in_transaction_session_timeout = 0", nullptr);
  sql_run(to, "lock table nodes in share row exclusive mode", nullptr); // so that none joins
  if (sql_number(to, "select exists (select from versions)", nullptr))
    sql_fail(to, 1, "the target has sagas or runs already");
  if (sql_number(to,
                 "select count(*) from nodes where expires_at > extract(epoch from now()) * 1000",
                 nullptr))
    sql_fail(to, 1, "a Skald is using the target; stop it first");
  copy_runs(from, to, progress);
  for (const Table *table = OTHERS; table < OTHERS + COUNT_OF(OTHERS); table++) {
    Statement *row = sql_query(from, table->read, nullptr);
    while (sql_step(row)) copy_row(row, to, table);
  }
  if (from->failure) sql_fail(to, 1, "%s", from->error.data);
  sql_run(to, "commit", nullptr);
}

bool copy_to_postgres(const char *from, const char *to, CopyProgress *progress, Buffer *error) {
  Ownership ownership = {};
  int problem = ownership_take(&ownership, from);
  if (problem)
    buffer_add_text(error, problem == EWOULDBLOCK ? "a Skald is using the file; stop it first"
                                                  : strerror(problem));
  Database *source = problem ? nullptr : database_open(from, DATABASE_EXISTING, error);
  Database *target = source ? database_open(to, DATABASE_CREATE, error) : nullptr;
  if (target) copy_all(source, target, progress);
  if (target && !sql_settle(target)) buffer_add_slice(error, buffer_slice(&target->error));
  database_close(target);
  database_close(source);
  ownership_release(&ownership);
  return !error->data;
}
