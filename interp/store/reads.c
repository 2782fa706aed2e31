// The SQL of the requests that only read.
#include "store/driver.h"

enum { PAGE_BYTES = 4 << 20, LOADED_AT_ONCE = 25 };

void database_load(Database *database, StoreLoad **loads, size_t count) {
  database->driver->load(database, loads, count);
  for (StoreLoad **load = loads; load < loads + count; load++) {
    (*load)->run.id = (*load)->id;
    if (!(*load)->with_source) continue;
    Statement *read = sql_query(
        database, "select source from versions where id = (select version from runs where id = ?)",
        VALUES(ID((*load)->id)));
    while (sql_step(read)) buffer_add_slice(&(*load)->run.source, column_bytes(read, 0));
  }
}

#define HAS_LABEL "labels.name = ?7 and labels.value = ?8"

// Each begins from the narrowest of its filters, which SQLite has no statistics to find.
static const char *sql_to_list(const Database *database, const StoreList *list) {
  if (list->key.data)
    return "with keyed as materialized (select id, saga, status from runs where key = ?2)"
           " select id from keyed where (?7 is null or exists (select 1 from labels "
           "where " HAS_LABEL " and run = id))" IN_RANGE MATCHES " order by id desc limit ?6";
  if (list->label.name.data)
    return "select id from labels cross join runs where id = run and run < ?4 and run >= ?5"
           " and " HAS_LABEL MATCHES " order by run desc limit ?6";
  if (list->saga.data || list->status.data) return database->dialect->list_by_kind;
  return "select id from runs where true" IN_RANGE " order by id desc limit ?6";
}

// One more than it asks for, if there is one.
static void find_runs(Database *database, const StoreList *list, Buffer *ids) {
  Slice before = list->older_than ? uuid_slice(list->older_than) : SLICE("\xff");
  Statement *row = sql_query(database, sql_to_list(database, list),
                             VALUES(TEXT(list->saga), TEXT(list->key), TEXT(list->status),
                                    BLOB(before), ID(list->from), INTEGER(list->limit + 1),
                                    TEXT(list->label.name), TEXT(list->label.value)));
  while (sql_step(row)) {
    Uuid id = column_id(row, 0);
    buffer_add(ids, &id, sizeof id);
  }
}

// Returns how many of them it has dealt with. One may have been pruned meanwhile.
static size_t add_runs(Database *database, StoreList *list, const Uuid *ids, size_t count,
                       size_t *bytes) {
  StoreLoad loads[LOADED_AT_ONCE] = {}, *pointers[LOADED_AT_ONCE];
  if (count > LOADED_AT_ONCE) count = LOADED_AT_ONCE;
  for (size_t i = 0; i < count; i++) (pointers[i] = &loads[i])->id = ids[i];
  database_load(database, pointers, count);
  size_t taken = 0;
  for (; taken < count && *bytes <= PAGE_BYTES; taken++) {
    if (loads[taken].found) list->runs[list->count++] = loads[taken].run;
    *bytes += loads[taken].run.events.size;
  }
  for (size_t i = taken; i < count; i++) buffer_free(&loads[i].run.events);
  return taken;
}

static void list_runs(Database *database, StoreList *list) {
  Buffer ids = {};
  find_runs(database, list, &ids);
  size_t found = ids.size / sizeof(Uuid), wanted = found < list->limit ? found : list->limit;
  size_t done = 0, bytes = 0;
  list->runs = allocate(list->limit * sizeof(StoredRun));
  while (done < wanted && bytes <= PAGE_BYTES)
    done += add_runs(database, list, (const Uuid *)ids.data + done, wanted - done, &bytes);
  list->more = done < found && list->count;
  buffer_free(&ids);
}

static void read_wakes(Database *database, StoreWakes *page) {
  const char *sql =
      !page->held_for.data ? database->dialect->read_wakes
      : page->only_newest
          ? "select 0, run from holds where service = ?4 order by run desc limit 1"
          : "select 0, run from holds where service = ?4 and run > ?2 order by run limit ?3";
  Statement *read = sql_query(
      database, sql,
      VALUES(INTEGER(page->after.at), ID(page->after.id), INTEGER(COUNT_OF(page->wakes)),
             TEXT(page->held_for), INTEGER(database->node.share), INTEGER(database->node.shares)));
  page->count = 0;
  while (sql_step(read))
    page->wakes[page->count++] = (Wake){column_integer(read, 0), column_id(read, 1)};
}

void database_find_holder(Database *database, StoreLock *lock) {
  Statement *first = sql_query(
      database, "select run from locks where value = ? and level = ? order by ticket limit 1",
      VALUES(TEXT(lock->value), INTEGER(lock->level)));
  lock->is_held = false;
  while (sql_step(first)) {
    lock->is_held = true;
    lock->holder = column_id(first, 0);
  }
}

static Slice keep_column(StoreRequest *request, Statement *row, int at) {
  return store_request_keep(request, column_bytes(row, at));
}

static void read_letters(Database *database, StoreRequest *request) {
  const StoreLetters *wanted = &request->letters;
  const Letter *filter = &wanted->filter;
  const char *sql = wanted->by_cause
                        ? database->dialect->count_causes
                        : "select run, saga, step, phase, kind, code, message, parked_at,"
                          " redrive_at, 1" MATCHING_LETTERS " order by run, step limit ?8";
  Slice after_step = wanted->after_step.data ? wanted->after_step : SLICE("");
  Statement *row =
      sql_query(database, sql,
                VALUES(ID(wanted->after_run), TEXT(after_step), INTEGER(filter->parked_at),
                       TEXT(filter->saga), TEXT(filter->step), TEXT(filter->kind),
                       TEXT(filter->code), INTEGER(wanted->limit)));
  while (sql_step(row)) {
    Letter letter = {column_id(row, 0),
                     keep_column(request, row, 1),
                     keep_column(request, row, 2),
                     keep_column(request, row, 3),
                     keep_column(request, row, 4),
                     keep_column(request, row, 5),
                     keep_column(request, row, 6),
                     column_integer(row, 7),
                     column_integer(row, 8),
                     column_integer(row, 9)};
    buffer_add(&request->rows, &letter, sizeof letter);
  }
}

static void read_mail(Database *database, StoreRequest *request) {
  Statement *row = sql_query(database, database->dialect->read_mail,
                             VALUES(INTEGER(request->mail.kind), INTEGER(request->mail.count),
                                    INTEGER(request->mail.due_at), INTEGER(database->node.epoch)));
  for (size_t bytes = 0; bytes < PAGE_BYTES && sql_step(row);) {
    Mail mail = {
        request->mail.kind,           keep_column(request, row, 0), keep_column(request, row, 1),
        keep_column(request, row, 2), column_integer(row, 3),       column_integer(row, 4),
        column_integer(row, 5),       column_integer(row, 6),       keep_column(request, row, 7)};
    buffer_add(&request->rows, &mail, sizeof mail);
    bytes += mail.body.size;
  }
  sql_leave(row);
}

static void read_records(Database *database, StoreRequest *request) {
  Slice kind = request->record.kind;
  Statement *row =
      sql_query(database, "select name, value from records where kind = ?", VALUES(TEXT(kind)));
  while (sql_step(row)) {
    Record record = {kind, keep_column(request, row, 0), keep_column(request, row, 1)};
    buffer_add(&request->rows, &record, sizeof record);
  }
}

#define VERSIONS(source, live_runs)                                                                \
  "select v.id, v.saga, " source                                                                   \
  ", v.deployed_at, s.retired is false, s.file, s.file_version, v.replaced, " live_runs            \
  " from versions v left join sagas s on s.name = v.saga and s.version = v.id"

static Statement *query_versions(Database *database, const StoredVersion *wanted) {
  if (wanted->id.data)
    return sql_query(database, VERSIONS("v.source", "0") " where v.id = ?",
                     VALUES(TEXT(wanted->id)));
  if (wanted->of_run)
    return sql_query(
        database,
        VERSIONS("v.source", "0") " where v.id = (select sagas.version from sagas, runs"
                                  " where runs.id = ? and name = runs.saga and not retired)",
        VALUES(ID(*wanted->of_run)));
  if (wanted->current)
    return sql_query(
        database,
        VERSIONS("v.source",
                 "0") " where v.id = (select version from sagas where name = ? and not retired)",
        VALUES(TEXT(wanted->saga)));
  if (!wanted->saga.data)
    return sql_query(
        database,
        VERSIONS("null", "0") " where v.id in (select version from sagas) order by v.saga",
        nullptr);
  return sql_query(
      database,
      "with live as materialized (select version, cast(sum(count) as bigint) as runs from tallies"
      " where status not in ('completed', 'compensated') and saga = ?1 group by version) " VERSIONS(
          "null", "live.runs") " left join live on live.version = v.id"
                               " where v.saga = ?1 and (v.deployed_at > 0 or live.runs > 0) order "
                               "by v.deployed_at desc nulls last",
      VALUES(TEXT(wanted->saga)));
}

static void read_versions(Database *database, StoreRequest *request) {
  Statement *row = query_versions(database, &request->version);
  while (sql_step(row)) {
    StoredVersion version = {
        keep_column(request, row, 0), keep_column(request, row, 1), keep_column(request, row, 2),
        column_integer(row, 3),       column_integer(row, 4),       keep_column(request, row, 5),
        keep_column(request, row, 6), keep_column(request, row, 7), column_integer(row, 8)};
    buffer_add(&request->rows, &version, sizeof version);
  }
}

static void read_tallies(Database *database, StoreRequest *request) {
  Statement *row = sql_query(database,
                             "select saga, status, cast(sum(count) as bigint) from tallies"
                             " group by saga, status having sum(count) > 0 order by saga, status",
                             nullptr);
  while (sql_step(row)) {
    Tally tally = {keep_column(request, row, 0), keep_column(request, row, 1),
                   column_integer(row, 2)};
    buffer_add(&request->rows, &tally, sizeof tally);
  }
}

void database_read(Database *database, StoreRequest *request) {
  switch (request->kind) {
  case STORE_WAKES: read_wakes(database, request->wakes); break;
  case STORE_LOCK: database_find_holder(database, &request->lock); break;
  case STORE_MAIL: read_mail(database, request); break;
  case STORE_RECORDS: read_records(database, request); break;
  case STORE_VERSIONS: read_versions(database, request); break;
  case STORE_LETTERS: read_letters(database, request); break;
  case STORE_TALLIES: read_tallies(database, request); break;
  default: list_runs(database, &request->list);
  }
}
