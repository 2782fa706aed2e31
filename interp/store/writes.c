// What a batch writes besides runs' rows and journals. It runs inside the batch's transaction.
#include "store/driver.h"

#include <utlist.h>

StoreResult database_explain_refusal(Database *database, StoreAppend *append) {
  StoreResult result = STORE_CONFLICT;
  Statement *find = sql_query(database, "select id from runs where key = ? and saga = ?",
                              VALUES(TEXT(append->key), TEXT(append->saga)));
  while (sql_step(find)) {
    append->key_holder = column_id(find, 0);
    result = STORE_KEY_TAKEN;
  }
  return result;
}

static void change_letter(Database *database, Uuid id, const Letter *letter) {
  sql_run(database, "delete from letters where run = ? and step = ? and phase = ?",
          VALUES(ID(id), TEXT(letter->step), TEXT(letter->phase)));
  if (!letter->kind.data) return;
  sql_run(database, "insert into letters values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
          VALUES(ID(id), TEXT(letter->step), TEXT(letter->phase), TEXT(letter->saga),
                 TEXT(letter->kind), TEXT(letter->code), TEXT(letter->message),
                 INTEGER(letter->parked_at), INTEGER(letter->redrive_at), TEXT(letter->pattern)));
}

static void replace_holds(Database *database, const StoreAppend *append) {
  sql_run(database, "delete from holds where run = ?", VALUES(ID(append->id)));
  for (Slice holds = append->holds, service; slice_next_entry(&holds, &service);)
    sql_run(database, "insert into holds values (?, ?)", VALUES(ID(append->id), TEXT(service)));
}

static void queue_for_lock(Database *database, StoreLock *lock, Uuid id) {
  if (lock->is_wanted)
    sql_run(database,
            "insert into locks (value, level, run) values (?, ?, ?) on conflict do nothing",
            VALUES(TEXT(lock->value), INTEGER(lock->level), ID(id)));
  database_find_holder(database, lock);
  bool is_first = lock->is_held && uuid_equal(lock->holder, id);
  if (!lock->is_wanted) {
    sql_run(database, "delete from locks where run = ?", VALUES(ID(id)));
    database_find_holder(database, lock);
  }
  if (is_first && lock->is_held && !lock->is_taken)
    sql_run(database, "update runs set wake_at = ? where id = ?",
            VALUES(INTEGER(WAKE_AT_RECOVERY), ID(lock->holder)));
}

static void post(Database *database, const Mail *mail) {
  sql_run(database, database->dialect->post,
          VALUES(TEXT(mail->key), INTEGER(mail->kind), TEXT(mail->service), TEXT(mail->body),
                 INTEGER(mail->due_at), TEXT(mail->target)));
}

static void finish_append(Database *database, StoreAppend *append) {
  if (append->source.data)
    sql_run(database, "insert into versions values (?, ?, ?, null, null) on conflict do nothing",
            VALUES(TEXT(append->version), TEXT(append->saga), TEXT(append->source)));
  FOR_EACH (const Letter, letter, append->letters) change_letter(database, append->id, letter);
  if (append->holds_changed) replace_holds(database, append);
  if (append->lock.value.data) queue_for_lock(database, &append->lock, append->id);
  FOR_EACH (const Label, label, append->labels)
    sql_run(database, "insert into labels values (?, ?, ?) on conflict do nothing",
            VALUES(TEXT(label->name), TEXT(label->value), ID(append->id)));
  FOR_EACH (const Mail, mail, append->mail) post(database, mail);
}

static void resolve(Database *database, const Mail *mail) {
  bool drops = mail->due_at == NEVER;
  const Value *values = VALUES(TEXT(mail->key), INTEGER(mail->count), INTEGER(mail->tries),
                               INTEGER(drops ? 0 : mail->due_at), INTEGER(mail->logged),
                               INTEGER(database->node.epoch));
  if (drops) sql_run(database, database->dialect->drop_mail, values);
  sql_run(database, database->dialect->put_mail_off, values);
}

static void put(Database *database, const Record *record) {
  sql_run(database,
          record->value.data ? "insert into records values (?, ?, ?)"
                               " on conflict (kind, name) do update set value = excluded.value"
                             : "delete from records where kind = ? and name = ?",
          VALUES(TEXT(record->kind), TEXT(record->name), TEXT(record->value)));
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
    sql_run(
        database,
        "insert into versions values (?1, ?2, ?3, (select max(soonest) from (select ?4 as soonest"
        " union all select deployed_at + 1 from versions where saga = ?2) times),"
        " (select version from sagas where name = ?2 and version <> ?1))"
        " on conflict (id) do update set deployed_at = excluded.deployed_at,"
        " replaced = coalesce(excluded.replaced, versions.replaced)",
        VALUES(TEXT(version->id), TEXT(version->saga), TEXT(version->source),
               INTEGER(version->deployed_at)));
  sql_run(database,
          "insert into sagas values (?1, ?2, ?3, ?4, false) on conflict (name) do update set"
          " version = ?2, file = coalesce(?3, sagas.file),"
          " file_version = coalesce(?4, sagas.file_version), retired = false",
          VALUES(TEXT(version->saga), TEXT(version->id), TEXT(version->file),
                 TEXT(version->file_version)));
}

void database_write_rest(Database *database, StoreRequest *requests) {
  StoreRequest *request;
  DL_FOREACH (requests, request) {
    switch (request->kind) {
    case STORE_APPEND:
      if (request->result == STORE_OK) finish_append(database, &request->append);
      continue;
    case STORE_DEPLOY: deploy(database, &request->version); break;
    case STORE_POST: post(database, &request->mail); break;
    case STORE_RESOLVE: resolve(database, &request->mail); break;
    case STORE_PUT: put(database, &request->record); break;
    case STORE_PRUNE: database_prune(database, &request->prune); break;
    default: continue;
    }
    request->result = STORE_OK;
  }
  tallies_write(database);
}
