// A batch of writes in PostgreSQL: one transaction, and mostly two round trips. The first changes
// the rows of all its runs at once; the second adds the journals of those that it could change.
//
// It begins by putting its number in its epoch's row of `writers`. That fences it, since the row
// goes with the lease, and tells afterwards whether it has committed. Rows are locked in one order
// on every node, so that batches do not deadlock.
#include "store/postgres/postgres.h"

#include <stdlib.h>
#include <utlist.h>

static const char FENCE[] = "update writers set batch = ?2 where epoch = ?1"
                            " returning set_config('application_name', 'skald ' || epoch, false)";

// A row is found by its id and then changed by its address, so that no other plan is possible.
static const char CHANGE_RUNS[] =
    "update runs set seq = given.to_seq, owner = given.kept_by, status = given.status,"
    " version = given.version, wake_at = given.wake_at, finished_at = given.finished_at"
    " from unnest(?, ?, ?, ?, ?, ?, ?, ?, ?) with ordinality"
    "  given (id, from_seq, to_seq, owner, kept_by, status, version, wake_at, finished_at, n),"
    " lateral (select ctid, status, version from runs where id = given.id limit 1) was"
    " where runs.ctid = was.ctid and runs.status is not distinct from was.status"
    " and runs.seq = given.from_seq and runs.owner = given.owner"
    " returning runs.saga, was.status, was.version, n";

// Gives those that it could not create.
static const char CREATE_RUNS[] =
    "with given as (select * from unnest(?, ?, ?, ?, ?, ?, ?, ?, ?, ?) with ordinality"
    "  given (id, saga, version, key, status, wake_at, finished_at, parent, seq, owner, n)),"
    " created as (insert into runs select id, saga, version, key, status, wake_at, finished_at,"
    "  parent, seq, owner from given on conflict do nothing returning id)"
    " select n from given where id not in (select id from created)";

// What runs on several nodes may contend for: a lock's queue, and an alert's entry.
static void list_contended(const StoreRequest *request, Columns *contended) {
  if (request->kind == STORE_POST || request->kind == STORE_RESOLVE) {
    if (request->mail.kind == MAIL_ALERT)
      columns_add_row(contended, VALUES(TEXT(request->mail.key)));
  } else if (request->kind == STORE_APPEND) {
    if (request->append.lock.value.data)
      columns_add_row(contended, VALUES(TEXT(request->append.lock.value)));
    FOR_EACH (const Mail, mail, request->append.mail)
      if (mail->kind == MAIL_ALERT) columns_add_row(contended, VALUES(TEXT(mail->key)));
  }
}

// They share 2,048 turns, since PostgreSQL has room for only so many locks.
static void take_turns(Database *database, const StoreRequest *requests) {
  Columns contended = {};
  bool is_news = false;
  for (const StoreRequest *request = requests; request; request = request->next) {
    list_contended(request, &contended);
    is_news |= request->kind == STORE_DEPLOY || request->kind == STORE_PUT;
  }
  if (contended.rows)
    sql_run(database,
            TAKE_TURN("turn") " from (select distinct hashtext(encode(name, 'hex')) & 2047 as turn"
                              " from unnest(?) name order by 1) turns",
            contended.values);
  if (is_news) sql_run(database, "update cluster set generation = generation + 1", nullptr);
  columns_free(&contended);
}

// Appends

typedef struct {
  Buffer requests;   // pointers, in the order that they are sent in
  Statement *answer; // null if there are none
} Group;

static int compare_slices(Slice a, Slice b) {
  if (a.size != b.size) return a.size < b.size ? -1 : 1;
  return a.size ? memcmp(a.data, b.data, a.size) : 0;
}

static int compare_appends(const void *first, const void *second) {
  const StoreAppend *a = &(*(StoreRequest *const *)first)->append;
  const StoreAppend *b = &(*(StoreRequest *const *)second)->append;
  int order = a->from_seq ? 0 : compare_slices(a->key, b->key);
  if (!order && !a->from_seq) order = compare_slices(a->saga, b->saga);
  return order ? order : memcmp(&a->id, &b->id, sizeof a->id);
}

static void add_append(Columns *columns, const StoreAppend *append) {
  Value status = TEXT(slice_of(append->status)), wake_at = TIME_OR_NULL(append->wake_at, NEVER),
        finished_at = TIME_OR_NULL(append->finished_at, 0);
  columns_add_row(
      columns, append->from_seq
                   ? VALUES(ID(append->id), INTEGER(append->from_seq), INTEGER(append->to_seq),
                            INTEGER(append->owner), INTEGER(append->kept_by), status,
                            TEXT(append->version), wake_at, finished_at)
                   : VALUES(ID(append->id), TEXT(append->saga), TEXT(append->version),
                            TEXT(append->key), status, wake_at, finished_at, BLOB(append->parent),
                            INTEGER(append->to_seq), INTEGER(append->kept_by)));
}

static Group send_group(Database *database, StoreRequest *requests, bool are_new) {
  Group group = {};
  StoreRequest *request;
  DL_FOREACH (requests, request) {
    if (request->kind != STORE_APPEND || (request->append.from_seq == 0) != are_new) continue;
    request->append.kept_by = request->append.keeps ? database->node.epoch : 0;
    request->result = are_new ? STORE_OK : STORE_CONFLICT; // unless the answer names it
    buffer_add(&group.requests, &request, sizeof(StoreRequest *));
  }
  if (!group.requests.size) return group;
  qsort(group.requests.data, group.requests.size / sizeof(StoreRequest *), sizeof(StoreRequest *),
        compare_appends);
  Columns columns = {};
  FOR_EACH (StoreRequest *, each, group.requests) add_append(&columns, &(*each)->append);
  group.answer = sql_query(database, are_new ? CREATE_RUNS : CHANGE_RUNS, columns.values);
  columns_free(&columns);
  return group;
}

static StoreRequest *named_in(const Group *group, int column) {
  return ((StoreRequest **)group->requests.data)[column_integer(group->answer, column) - 1];
}

static void take_answers(Database *database, const Group *changed, const Group *created) {
  while (changed->answer && sql_step(changed->answer)) {
    StoreRequest *request = named_in(changed, 3);
    request->result = STORE_OK;
    tally_move(database, column_kind(changed->answer), append_kind(&request->append));
  }
  while (created->answer && sql_step(created->answer)) {
    StoreRequest *request = named_in(created, 0);
    request->result = database_explain_refusal(database, &request->append);
  }
  FOR_EACH (StoreRequest *, each, created->requests)
    if ((*each)->result == STORE_OK) tally_change(database, append_kind(&(*each)->append), +1);
}

static void write_journals(Database *database, const StoreRequest *requests) {
  Columns parts = {};
  for (const StoreRequest *request = requests; request; request = request->next) {
    const StoreAppend *append = &request->append;
    if (request->kind == STORE_APPEND && request->result == STORE_OK && append->events.size)
      columns_add_row(&parts, VALUES(ID(append->id), INTEGER(append->from_seq),
                                     INTEGER(append->to_seq), BLOB(append->events)));
  }
  if (parts.rows)
    sql_run(database, "insert into journal select * from unnest(?, ?, ?, ?)", parts.values);
  columns_free(&parts);
}

// The transaction

// Returns whether it has come as far as asking for the commit.
static bool try_to_commit(Database *database, StoreRequest *requests) {
  sql_run(database, "begin", nullptr);
  Statement *fence =
      sql_query(database, FENCE,
                VALUES(INTEGER(database->node.epoch), INTEGER(++postgres_of(database)->batch)));
  take_turns(database, requests);
  Group created = send_group(database, requests, true); // first: it may wait for a key's holder
  Group changed = send_group(database, requests, false);
  if (!sql_step(fence)) {
    fail_for_lease(database);
    postgres_disconnect(database);
  }
  sql_leave(fence);
  take_answers(database, &changed, &created);
  buffer_free(&changed.requests);
  buffer_free(&created.requests);
  write_journals(database, requests);
  database_write_rest(database, requests);
  bool asks = !database->failure;
  sql_run(database, "commit", nullptr);
  sql_settle(database);
  return asks;
}

// A batch that could still commit has this row locked. Locking it is a write, whose own commit
// waits for any synchronous standby to have that batch too.
void postgres_settle_last_batch(Database *database) {
  const Value *epoch = VALUES(INTEGER(database->node.epoch));
  sql_run(database, END_WRITERS("epoch = ?"), epoch);
  postgres_of(database)->stored_batch =
      sql_number(database, "select batch from writers where epoch = ? for update", epoch);
}

// It is tried again only if it is known not to be stored.
bool postgres_commit(Database *database, StoreRequest *requests) {
  const Postgres *postgres = postgres_of(database);
  for (int tries = 1;; tries++) {
    bool has_asked = try_to_commit(database, requests);
    int failure = database->failure;
    if (!failure) return true;
    database->failure = 0;
    if (has_asked && !postgres_connect(database)) return false;
    if (has_asked && postgres->stored_batch == postgres->batch) return true;
    if (tries == 2 || failure != FAILED_STATEMENT) return false;
  }
}
