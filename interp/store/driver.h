// Private to the store: what SQLite and PostgreSQL each supply, and the work that they share.
// SQL that both understand is in reads.c, writes.c and prune.c.
#pragma once

#include "store/statements.h"

typedef struct Driver {
  void (*query)(Statement *, const Value *);
  void (*run)(Statement *, const Value *);
  void (*settle)(Database *); // may be null
  bool (*step)(Statement *);
  void (*leave)(Statement *);
  Slice (*bytes)(Statement *, int at);
  int64_t (*integer)(Statement *, int at);
  void (*forget)(Statement *);
  void (*close)(Database *);

  bool (*commit)(Database *, StoreRequest *requests);        // those of the list that write
  void (*load)(Database *, StoreLoad **loads, size_t count); // all but their sources
  void (*answer_node)(Database *, StoreRequest *);
} Driver;

// The statements that differ. Their values and columns are as their one user has them.
typedef struct Dialect {
  const char *list_by_kind, *read_wakes, *count_causes, *read_mail;
  const char *post, *drop_mail, *put_mail_off;
  const char *change_tally, *drop_tally; // the second may be null
  const char *find_prunable, *remove_journal;
} Dialect;

// Their common parts.
#define IN_RANGE " and id < ?4 and id >= ?5"
#define MATCHES " and (?1 is null or saga = ?1) and (?3 is null or status = ?3)"
#define MATCHING_LETTERS                                                                           \
  " from letters where (run, step) > (?1, ?2) and parked_at <= ?3 and (?4 is null or saga = ?4)"   \
  " and (?5 is null or ?5 in (step, pattern)) and (?6 is null or kind = ?6)"                       \
  " and (?7 is null or code = ?7)"
#define MAIL_COLUMNS "key, service, body, count, tries, due_at, logged, target"
#define POST(conflict)                                                                             \
  "insert into outbox values (?, ?, ?, ?, 1, 0, ?, 0, ?) on conflict " conflict " do update set"   \
  " count = outbox.count + 1, body = excluded.body,"                                               \
  " service = coalesce(excluded.service, outbox.service)"
#define DROP_MAIL "delete from outbox where key = ?1 and count = ?2"
#define PUT_MAIL_OFF "update outbox set count = count - ?2, tries = ?3, due_at = ?4, logged = ?5"
#define FIND_PRUNABLE                                                                              \
  "select saga, status, version, id, seq from runs child where id > ?1 and id <= ?2"               \
  " and finished_at <= ?3 and not exists (select 1 from runs where id = child.parent)"             \
  " order by id limit ?4"

// They never return null, but may have a `failure`.
Database *sqlite_open(const char *path, DatabaseMode mode);
Database *postgres_open(const char *url, DatabaseMode mode);

// reads.c
void database_read(Database *database, StoreRequest *request);
void database_load(Database *database, StoreLoad **loads, size_t count);
void database_find_holder(Database *database, StoreLock *lock);

// writes.c. A driver first writes the rows and journals of the appends, and sets their results.
void database_write_rest(Database *database, StoreRequest *requests);
StoreResult database_explain_refusal(Database *database, StoreAppend *append); // of a new run

// tallies.c. The changes of a transaction mostly cancel out, so they are added up before it
// commits.
typedef struct {
  Slice saga, status, version;
} RunKind;

RunKind column_kind(Statement *row); // its first three
RunKind append_kind(const StoreAppend *append);
void tally_change(Database *database, RunKind kind, int by);
bool tally_move(Database *database, RunKind from, RunKind to); // whether they differ
void tallies_write(Database *database);

// prune.c
void database_prune(Database *database, StorePrune *prune);
