// Runs' rows and journals in SQLite. See schema.c for the chain that a journal is.
// Any error ends the whole batch, so "or fail" spares SQLite an undo log for each statement.
#include "store/sqlite/sqlite.h"

static bool changes_a_row(Database *database, const char *sql, const Value *values) {
  sql_run(database, sql, values);
  return !database->failure && sqlite3_changes(sqlite_of(database)) > 0;
}

static bool create_run(Database *database, const StoreAppend *append) {
  bool is_created = changes_a_row(
      database, "insert or ignore into runs values (?, ?, ?, ?, ?, ?, 0, null, ?, ?)",
      VALUES(ID(append->id), TEXT(append->saga), TEXT(append->version), TEXT(append->key),
             TEXT(slice_of(append->status)), TIME_OR_NULL(append->wake_at, NEVER),
             TIME_OR_NULL(append->finished_at, 0), BLOB(append->parent)));
  if (is_created) tally_change(database, append_kind(append), +1);
  return is_created;
}

// Setting an indexed column rewrites its index entry, even to the same value.
static bool update_row(Database *database, const StoreAppend *append) {
  RunKind kind = append_kind(append);
  Statement *row =
      sql_query(database, "select saga, status, version from runs where id = ? and seq = ?",
                VALUES(ID(append->id), INTEGER(append->from_seq)));
  if (!sql_step(row)) return false;
  bool differs = tally_move(database, column_kind(row), kind);
  sql_leave(row);
  sql_run(database,
          differs ? "update or fail runs set wake_at = ?2, finished_at = ?3, status = ?4,"
                    " version = ?5 where id = ?1"
                  : "update or fail runs set wake_at = ?2, finished_at = ?3 where id = ?1",
          VALUES(ID(append->id), TIME_OR_NULL(append->wake_at, NEVER),
                 TIME_OR_NULL(append->finished_at, 0), TEXT(kind.status), TEXT(kind.version)));
  return true;
}

StoreResult sqlite_append(Database *database, StoreAppend *append) {
  if (!append->events.size) return update_row(database, append) ? STORE_OK : STORE_CONFLICT;
  if (append->from_seq == 0 && !create_run(database, append))
    return database_explain_refusal(database, append);
  if (!changes_a_row(database,
                     "insert or fail into journal (previous, from_seq, events)"
                     " select head, seq, ? from runs where id = ? and seq = ?",
                     VALUES(BLOB(append->events), ID(append->id), INTEGER(append->from_seq))))
    return STORE_CONFLICT;
  Value head = INTEGER(sqlite3_last_insert_rowid(sqlite_of(database)));
  if (append->row_changed && append->from_seq > 0) update_row(database, append);
  sql_run(database, "update or fail runs set seq = ?, head = ? where id = ?",
          VALUES(INTEGER(append->to_seq), head, ID(append->id)));
  return STORE_OK;
}

static void read_journal(Database *database, StoredRun *run, int64_t head, int64_t after_seq) {
  Statement *read = sql_query(
      database,
      "with recursive chain (id, previous, from_seq) as ("
      "  select id, previous, from_seq from journal where id = ?1 union all"
      "  select j.id, j.previous, j.from_seq from chain, journal j"
      "  where j.id = chain.previous and j.id < chain.id and chain.from_seq > ?2)"
      "select from_seq, events from journal where id in (select id from chain) order by id",
      VALUES(INTEGER(head), INTEGER(after_seq)));
  while (sql_step(read)) {
    if (!run->events.data) run->from_seq = column_integer(read, 0);
    buffer_add_slice(&run->events, column_bytes(read, 1));
  }
}

static void load_run(Database *database, StoreLoad *load) {
  Statement *find =
      sql_query(database, "select head, wake_at, seq from runs where id = ?", VALUES(ID(load->id)));
  while (sql_step(find)) {
    load->found = true;
    load->wake_at = column_integer(find, 1);
    load->seq = column_integer(find, 2);
    read_journal(database, &load->run, column_integer(find, 0), load->after_seq);
  }
}

void sqlite_load(Database *database, StoreLoad **loads, size_t count) {
  for (size_t i = 0; i < count; i++) load_run(database, loads[i]);
}
