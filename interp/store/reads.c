// The SQL of the requests that only read.
#include "store/statements.h"

enum { PAGE_BYTES = 4 << 20 };

static void read_journal(Database *database, StoredRun *run, int64_t head, int64_t after_seq) {
  sqlite3_stmt *read = sql_query(
      database,
      "with recursive chain (id, previous, from_seq) as ("
      "  select id, previous, from_seq from journal where id = ?1 union all"
      "  select j.id, j.previous, j.from_seq from chain, journal j"
      "  where j.id = chain.previous and j.id < chain.id and chain.from_seq > ?2)"
      "select from_seq, events from journal where id in (select id from chain) order by id",
      VALUES(INTEGER(head), INTEGER(after_seq)));
  while (sql_step(database, read)) {
    if (!run->events.data) run->from_seq = sqlite3_column_int64(read, 0);
    buffer_add_slice(&run->events, column_bytes(read, 1));
  }
}

static void load_run(Database *database, StoreLoad *load) {
  load->run.id = load->id;
  sqlite3_stmt *find =
      sql_query(database, "select head, wake_at from runs where id = ?", VALUES(ID(load->id)));
  while (sql_step(database, find)) {
    load->found = true;
    load->wake_at = sqlite3_column_int64(find, 1);
    read_journal(database, &load->run, sqlite3_column_int64(find, 0), load->after_seq);
  }
  if (!load->with_source) return;
  sqlite3_stmt *read = sql_query(
      database, "select source from versions, runs where runs.id = ? and versions.id = version",
      VALUES(ID(load->id)));
  while (sql_step(database, read)) buffer_add_slice(&load->run.source, column_bytes(read, 0));
}

#define IN_RANGE(id) id " < ?4 and " id " >= ?5"
#define MATCHES " and (?1 is null or saga = ?1) and (?3 is null or status = ?3)"
#define HAS_LABEL "labels.name = ?7 and labels.value = ?8"

// Each names its index, since SQLite has no statistics to tell which filter is the narrowest.
static const char *sql_to_list(const StoreList *list) {
  if (list->key.data)
    return "select id, head from runs indexed by runs_by_key where key = ?2 and " IN_RANGE("id")
        MATCHES " and (?7 is null or exists (select 1 from labels where " HAS_LABEL
                " and run = id))"
                " order by id desc";
  if (list->label.name.data)
    return "select id, head from labels cross join runs on id = run where " HAS_LABEL
           " and " IN_RANGE("run") MATCHES " order by run desc";
  if (!list->saga.data && !list->status.data)
    return "select id, head from runs where " IN_RANGE("id") " order by id desc";
  // The newest of each saga and status that is wanted, and of those the newest.
  return "select id, head from runs where id in ("
         " select newest.id from (select distinct saga, status from tallies where true" MATCHES
         ") kind"
         " cross join runs newest where newest.id in ("
         "  select id from runs indexed by runs_by_status where status = kind.status"
         "  and saga = kind.saga and " IN_RANGE("id") " order by id desc limit ?6)"
                                                      " order by 1 desc limit ?6) order by id desc";
}

static sqlite3_stmt *query_runs(Database *database, const StoreList *list) {
  Slice before = list->older_than ? uuid_slice(list->older_than) : SLICE("\xff");
  return sql_query(database, sql_to_list(list),
                   VALUES(TEXT(list->saga), TEXT(list->key), TEXT(list->status), BLOB(before),
                          ID(list->from), INTEGER(list->limit + 1), TEXT(list->label.name),
                          TEXT(list->label.value)));
}

static void list_runs(Database *database, StoreList *list) {
  sqlite3_stmt *query = query_runs(database, list);
  list->runs = allocate(list->limit * sizeof(StoredRun));
  size_t bytes = 0;
  while (sql_step(database, query)) {
    list->more = list->count == list->limit || bytes > PAGE_BYTES;
    if (list->more) break;
    StoredRun *run = &list->runs[list->count++];
    run->id = column_id(query, 0);
    read_journal(database, run, sqlite3_column_int64(query, 1), 0);
    bytes += run->events.size;
  }
  sqlite3_reset(query);
}

static void read_wakes(Database *database, StoreWakes *page) {
  Value after = ID(page->after.id), limit = INTEGER(COUNT_OF(page->wakes));
  sqlite3_stmt *read =
      page->held_for.data
          ? sql_query(database,
                      "select 0, run from holds indexed by holds_by_service"
                      " where service = ?1 and run >= iif(?4, (select max(run) from holds where "
                      "service = ?1), ?2)"
                      " and (?4 or run > ?2) order by run limit ?3",
                      VALUES(TEXT(page->held_for), after, limit, INTEGER(page->only_newest)))
          : sql_query(database,
                      "select wake_at, id from runs where wake_at is not null"
                      " and (wake_at, id) > (?, ?) order by wake_at, id limit ?",
                      VALUES(INTEGER(page->after.at), after, limit));
  page->count = 0;
  while (sql_step(database, read))
    page->wakes[page->count++] = (Wake){sqlite3_column_int64(read, 0), column_id(read, 1)};
}

void database_find_holder(Database *database, StoreLock *lock) {
  sqlite3_stmt *first = sql_query(
      database, "select run from locks where value = ? and level = ? order by ticket limit 1",
      VALUES(TEXT(lock->value), INTEGER(lock->level)));
  lock->is_held = false;
  while (sql_step(database, first)) {
    lock->is_held = true;
    lock->holder = column_id(first, 0);
  }
}

static Slice keep_column(StoreRequest *request, sqlite3_stmt *row, int at) {
  return store_request_keep(request, column_bytes(row, at));
}

#define MATCHING_LETTERS                                                                           \
  " from letters where (run, step) > (?1, ?2) and parked_at <= ?3 and (?4 is null or saga = ?4)"   \
  " and (?5 is null or ?5 in (step, pattern)) and (?6 is null or kind = ?6) and (?7 is null or "   \
  "code = ?7)"

static void read_letters(Database *database, StoreRequest *request) {
  const StoreLetters *wanted = &request->letters;
  const Letter *filter = &wanted->filter;
  const char *sql = wanted->by_cause
                        ? "select run, saga, coalesce(pattern, step) as cause, phase, kind, code, "
                          "message, min(parked_at), 0,"
                          " count(*) as count" MATCHING_LETTERS
                          " group by saga, cause, phase, kind, code order by count desc limit ?8"
                        : "select run, saga, step, phase, kind, code, message, parked_at,"
                          " redrive_at, 1" MATCHING_LETTERS " order by run, step limit ?8";
  Slice after_step = wanted->after_step.data ? wanted->after_step : SLICE("");
  sqlite3_stmt *row =
      sql_query(database, sql,
                VALUES(ID(wanted->after_run), TEXT(after_step), INTEGER(filter->parked_at),
                       TEXT(filter->saga), TEXT(filter->step), TEXT(filter->kind),
                       TEXT(filter->code), INTEGER(wanted->limit)));
  while (sql_step(database, row)) {
    Letter letter = {column_id(row, 0),
                     keep_column(request, row, 1),
                     keep_column(request, row, 2),
                     keep_column(request, row, 3),
                     keep_column(request, row, 4),
                     keep_column(request, row, 5),
                     keep_column(request, row, 6),
                     sqlite3_column_int64(row, 7),
                     sqlite3_column_int64(row, 8),
                     sqlite3_column_int64(row, 9)};
    buffer_add(&request->rows, &letter, sizeof letter);
  }
}

static void read_mail(Database *database, StoreRequest *request) {
  sqlite3_stmt *row =
      sql_query(database,
                "select key, service, body, count, tries, due_at, logged, target from outbox"
                " where kind = ? order by due_at limit ?",
                VALUES(INTEGER(request->mail.kind), INTEGER(request->mail.count)));
  for (size_t bytes = 0; bytes < PAGE_BYTES && sql_step(database, row);) {
    Mail mail = {
        request->mail.kind,           keep_column(request, row, 0), keep_column(request, row, 1),
        keep_column(request, row, 2), sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4),
        sqlite3_column_int64(row, 5), sqlite3_column_int64(row, 6), keep_column(request, row, 7)};
    buffer_add(&request->rows, &mail, sizeof mail);
    bytes += mail.body.size;
  }
  sqlite3_reset(row);
}

static void read_records(Database *database, StoreRequest *request) {
  Slice kind = request->record.kind;
  sqlite3_stmt *row =
      sql_query(database, "select name, value from records where kind = ?", VALUES(TEXT(kind)));
  while (sql_step(database, row)) {
    Record record = {kind, keep_column(request, row, 0), keep_column(request, row, 1)};
    buffer_add(&request->rows, &record, sizeof record);
  }
}

#define VERSIONS(source, live_runs)                                                                \
  "select v.id, v.saga, " source                                                                   \
  ", v.deployed_at, s.retired is false, s.file, s.file_version, v.replaced, " live_runs            \
  " from versions v left join sagas s on s.name = v.saga and s.version = v.id"

static sqlite3_stmt *query_versions(Database *database, const StoredVersion *wanted) {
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
        VERSIONS("null", "0") " where v.id in (select version from sagas) order by v.saga", NULL);
  return sql_query(
      database,
      "with live as materialized (select version, sum(count) as runs from tallies"
      " where status not in ('completed', 'compensated')"
      " and saga = ?1 group by version) " VERSIONS(
          "null", "live.runs") " left join live on live.version = v.id"
                               " where v.saga = ?1 and (v.deployed_at or live.runs) order by "
                               "v.deployed_at desc",
      VALUES(TEXT(wanted->saga)));
}

static void read_versions(Database *database, StoreRequest *request) {
  sqlite3_stmt *row = query_versions(database, &request->version);
  while (sql_step(database, row)) {
    StoredVersion version = {
        keep_column(request, row, 0), keep_column(request, row, 1), keep_column(request, row, 2),
        sqlite3_column_int64(row, 3), sqlite3_column_int(row, 4),   keep_column(request, row, 5),
        keep_column(request, row, 6), keep_column(request, row, 7), sqlite3_column_int64(row, 8)};
    buffer_add(&request->rows, &version, sizeof version);
  }
}

static void read_tallies(Database *database, StoreRequest *request) {
  sqlite3_stmt *row = sql_query(
      database, "select saga, status, sum(count) from tallies group by saga, status", NULL);
  while (sql_step(database, row)) {
    Tally tally = {keep_column(request, row, 0), keep_column(request, row, 1),
                   sqlite3_column_int64(row, 2)};
    buffer_add(&request->rows, &tally, sizeof tally);
  }
}

void database_read(Database *database, StoreRequest *request) {
  switch (request->kind) {
  case STORE_LOAD: load_run(database, &request->load); break;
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
