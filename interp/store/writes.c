// The SQL of the requests that write. It runs inside the batch's transaction.
// Any error ends the whole batch, so "or fail" spares SQLite an undo log for each statement.
#include "store/statements.h"

static RunKind kind_of(const StoreAppend *append) {
  return (RunKind){append->saga, slice_of(append->status), append->version};
}

static StoreResult create_run(Database *database, StoreAppend *append) {
  if (sql_run(database, "insert or ignore into runs values (?, ?, ?, ?, ?, ?, 0, null, ?, ?)",
              VALUES(ID(append->id), TEXT(append->saga), TEXT(append->version), TEXT(append->key),
                     TEXT(slice_of(append->status)), TIME_OR_NULL(append->wake_at, NEVER),
                     TIME_OR_NULL(append->finished_at, 0), BLOB(append->parent)))) {
    tally_change(database, kind_of(append), +1);
    return STORE_OK;
  }
  StoreResult result = STORE_CONFLICT;
  sqlite3_stmt *find = sql_query(database, "select id from runs where key = ? and saga = ?",
                                 VALUES(TEXT(append->key), TEXT(append->saga)));
  while (sql_step(database, find)) {
    append->key_holder = column_id(find, 0);
    result = STORE_KEY_TAKEN;
  }
  return result;
}

// Setting an indexed column rewrites its index entry, even to the same value.
static bool update_row(Database *database, const StoreAppend *append) {
  RunKind kind = kind_of(append);
  bool found = false, differs = false;
  sqlite3_stmt *row =
      sql_query(database, "select saga, status, version from runs where id = ? and seq = ?",
                VALUES(ID(append->id), INTEGER(append->from_seq)));
  while (sql_step(database, row)) {
    RunKind old = column_kind(row);
    found = true;
    differs = !slice_equal(old.status, kind.status) || !slice_equal(old.version, kind.version);
    if (differs) tally_change(database, old, -1);
  }
  if (!found) return false;
  if (differs) tally_change(database, kind, +1);
  sql_run(database,
          differs ? "update or fail runs set wake_at = ?2, finished_at = ?3, status = ?4, version "
                    "= ?5 where id = ?1"
                  : "update or fail runs set wake_at = ?2, finished_at = ?3 where id = ?1",
          VALUES(ID(append->id), TIME_OR_NULL(append->wake_at, NEVER),
                 TIME_OR_NULL(append->finished_at, 0), differs ? TEXT(kind.status) : (Value){0},
                 TEXT(kind.version)));
  return true;
}

static void advance_row(Database *database, const StoreAppend *append) {
  Value head = INTEGER(sqlite3_last_insert_rowid(database->db));
  if (append->row_changed && append->from_seq > 0) update_row(database, append);
  sql_run(database, "update or fail runs set seq = ?, head = ? where id = ?",
          VALUES(INTEGER(append->to_seq), head, ID(append->id)));
}

static void change_letter(Database *database, Uuid id, const Letter *letter) {
  if (!letter->kind.data)
    sql_run(database, "delete from letters where run = ? and step = ? and phase = ?",
            VALUES(ID(id), TEXT(letter->step), TEXT(letter->phase)));
  else
    sql_run(database, "replace into letters values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            VALUES(ID(id), TEXT(letter->step), TEXT(letter->phase), TEXT(letter->saga),
                   TEXT(letter->kind), TEXT(letter->code), TEXT(letter->message),
                   INTEGER(letter->parked_at), INTEGER(letter->redrive_at), TEXT(letter->pattern)));
}

static void replace_holds(Database *database, const StoreAppend *append) {
  sql_run(database, "delete from holds where run = ?", VALUES(ID(append->id)));
  for (Slice holds = append->holds, service; slice_next_entry(&holds, &service);)
    sql_run(database, "insert or fail into holds values (?, ?)",
            VALUES(ID(append->id), TEXT(service)));
}

static void queue_for_lock(Database *database, StoreLock *lock, Uuid id) {
  if (lock->is_wanted)
    sql_run(database, "insert or ignore into locks (value, level, run) values (?, ?, ?)",
            VALUES(TEXT(lock->value), INTEGER(lock->level), ID(id)));
  database_find_holder(database, lock);
  bool is_first = lock->is_held && uuid_equal(lock->holder, id);
  if (!lock->is_wanted) {
    sql_run(database, "delete from locks where run = ?", VALUES(ID(id)));
    database_find_holder(database, lock);
  }
  if (is_first && lock->is_held && !lock->is_taken)
    sql_run(database, "update or fail runs set wake_at = ? where id = ?",
            VALUES(INTEGER(WAKE_AT_RECOVERY), ID(lock->holder)));
}

static void post(Database *database, const Mail *mail) {
  sql_run(database,
          "insert into outbox values (?, ?, ?, ?, 1, 0, ?, 0, ?) on conflict do update set"
          " count = count + 1, body = excluded.body, service = coalesce(excluded.service, service)",
          VALUES(TEXT(mail->key), INTEGER(mail->kind), TEXT(mail->service), TEXT(mail->body),
                 INTEGER(mail->due_at), TEXT(mail->target)));
}

static StoreResult append_events(Database *database, StoreAppend *append) {
  if (!append->events.size) return update_row(database, append) ? STORE_OK : STORE_CONFLICT;
  StoreResult result = append->from_seq == 0 ? create_run(database, append) : STORE_OK;
  if (result != STORE_OK) return result;
  if (!sql_run(database,
               "insert or fail into journal (previous, from_seq, events)"
               " select head, seq, ? from runs where id = ? and seq = ?",
               VALUES(BLOB(append->events), ID(append->id), INTEGER(append->from_seq))))
    return STORE_CONFLICT;
  advance_row(database, append);
  if (append->source.data)
    sql_run(database, "insert or ignore into versions values (?, ?, ?, null, null)",
            VALUES(TEXT(append->version), TEXT(append->saga), TEXT(append->source)));
  FOR_EACH (const Letter, letter, append->letters) change_letter(database, append->id, letter);
  if (append->holds_changed) replace_holds(database, append);
  if (append->lock.value.data) queue_for_lock(database, &append->lock, append->id);
  FOR_EACH (const Label, label, append->labels)
    sql_run(database, "insert or ignore into labels values (?, ?, ?)",
            VALUES(TEXT(label->name), TEXT(label->value), ID(append->id)));
  FOR_EACH (const Mail, mail, append->mail) post(database, mail);
  return STORE_OK;
}

static void resolve(Database *database, const Mail *mail) {
  bool drops = mail->due_at == NEVER;
  if (drops && sql_run(database, "delete from outbox where key = ? and count = ?",
                       VALUES(TEXT(mail->key), INTEGER(mail->count))))
    return;
  sql_run(database,
          "update outbox set count = count - ?, tries = ?, due_at = ?, logged = ? where key = ?",
          VALUES(INTEGER(mail->count), INTEGER(mail->tries), INTEGER(drops ? 0 : mail->due_at),
                 INTEGER(mail->logged), TEXT(mail->key)));
}

static void put(Database *database, const Record *record) {
  if (record->value.data)
    sql_run(database, "replace into records values (?, ?, ?)",
            VALUES(TEXT(record->kind), TEXT(record->name), TEXT(record->value)));
  else
    sql_run(database, "delete from records where kind = ? and name = ?",
            VALUES(TEXT(record->kind), TEXT(record->name)));
}

// A retired saga keeps its row, so that a rollback outlasts a file that is away for a moment.
static void deploy(Database *database, const StoredVersion *version) {
  if (!version->id.data) {
    sql_run(database, "update sagas set retired = true where name = ?",
            VALUES(TEXT(version->saga)));
    return;
  }
  // Later than all the others, even within one millisecond, since they are listed in this order.
  if (version->deployed_at)
    sql_run(database,
            "insert into versions values (?1, ?2, ?3, max(?4, 1 + coalesce((select max(deployed_at)"
            " from versions where saga = ?2), 0)),"
            " (select version from sagas where name = ?2 and version <> ?1))"
            " on conflict do update set deployed_at = excluded.deployed_at,"
            " replaced = coalesce(excluded.replaced, replaced)",
            VALUES(TEXT(version->id), TEXT(version->saga), TEXT(version->source),
                   INTEGER(version->deployed_at)));
  sql_run(database,
          "insert into sagas values (?1, ?2, ?3, ?4, false) on conflict do update set version = ?2,"
          " file = coalesce(?3, file), file_version = coalesce(?4, file_version), retired = false",
          VALUES(TEXT(version->saga), TEXT(version->id), TEXT(version->file),
                 TEXT(version->file_version)));
}

StoreResult database_write(Database *database, StoreRequest *request) {
  switch (request->kind) {
  case STORE_DEPLOY: deploy(database, &request->version); break;
  case STORE_POST: post(database, &request->mail); break;
  case STORE_RESOLVE: resolve(database, &request->mail); break;
  case STORE_PUT: put(database, &request->record); break;
  case STORE_PRUNE: database_prune(database, &request->prune); break;
  default: return append_events(database, &request->append);
  }
  return STORE_OK;
}
