// The tables in PostgreSQL, in the schema "skald". The format is the number of migrations applied,
// and a released one is never edited.
//
// Every text is a bytea, so that no byte and no encoding can fail a batch, and order is as in
// SQLite. Likewise no text of unbounded length is in a B-tree.
#include "store/postgres/postgres.h"

static const char *const FIRST[] = {
    "create table cluster (format bigint not null, generation bigint not null)",
    "insert into cluster values (0, 1)",
    "create table nodes (epoch bigint primary key, name bytea not null, role bigint not null,"
    " seen bigint not null, expires_at bigint not null)",
    // Apart from the lease, so that a commit that is held up does not hold up its renewal.
    "create table writers (epoch bigint primary key, batch bigint not null)",
    "create table relays (id bigint generated always as identity primary key,"
    " sender bigint not null, recipient bigint not null, body bytea not null)",
    "create index on relays (recipient)",

    "create table versions (id bytea primary key, saga bytea not null, source bytea not null,"
    " deployed_at bigint, replaced bytea)",
    "create index on versions (saga, deployed_at)",
    "create table sagas (name bytea primary key, version bytea not null, file bytea,"
    " file_version bytea, retired boolean not null)",

    // Most appends change no indexed column, and the room lets those leave the indexes alone. Every
    // other index is partial, so that a lookup by id can only be planned one way.
    "create table runs (id bytea primary key, saga bytea not null, version bytea not null,"
    " key bytea, status bytea not null, wake_at bigint, finished_at bigint, parent bytea,"
    " seq bigint not null, owner bigint not null default 0) with (fillfactor = 70,"
    " autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000)",
    "create unique index on runs (key, saga) where key is not null",
    "create index on runs (status, saga, id) where status is not null",
    "create index on runs (wake_at, id) where wake_at is not null and owner = 0",
    "create index on runs (owner) where owner <> 0",
    "create table journal (run bytea, from_seq bigint not null, to_seq bigint,"
    " events bytea not null, primary key (run, to_seq))",

    "create table letters (run bytea not null, step bytea not null, phase bytea not null,"
    " saga bytea not null, kind bytea not null, code bytea, message bytea,"
    " parked_at bigint not null, redrive_at bigint not null, pattern bytea)",
    "create index on letters (run)", "create index on letters (parked_at)",
    "create table holds (run bytea, service bytea, primary key (run, service))",
    "create index on holds (service, run)",
    "create table locks (ticket bigint generated always as identity, value bytea not null,"
    " level bigint not null, run bytea primary key)",
    "create index on locks (value, level, ticket)",
    "create table outbox (key bytea not null, kind bigint not null, service bytea,"
    " body bytea not null, count bigint not null, tries bigint not null, due_at bigint not null,"
    " logged bigint not null, target bytea, owner bigint not null default 0)",
    "create unique index on outbox (sha256(key))", "create index on outbox using hash (key)",
    "create index on outbox (kind, due_at)",
    "create table records (kind bytea, name bytea, value bytea not null, primary key (kind, name))",
    "create table labels (name bytea, value bytea, run bytea, primary key (name, value, run))",
    "create index on labels (run)",
    // Each node counts in rows of its own, so that none waits for another's commit.
    "create table tallies (saga bytea, status bytea, version bytea, count bigint not null,"
    " owner bigint default 0, primary key (saga, status, version, owner))",
    nullptr};

static const char *const *const MIGRATIONS[] = {FIRST};

static const int64_t FORMAT_VERSION = COUNT_OF(MIGRATIONS);

static int64_t read_format(Database *database) {
  bool exists = sql_number(
      database,
      "select count(*) from pg_tables where schemaname = 'skald' and tablename = 'cluster'",
      nullptr);
  if (exists && !sql_number(database, "select has_schema_privilege('skald', 'usage')", nullptr))
    sql_fail(database, FAILED_STATEMENT,
             "its schema 'skald' belongs to another role; use that one");
  return exists ? sql_number(database, "select format from cluster", nullptr) : 0;
}

static void apply_migrations(Database *database, DatabaseMode mode, int64_t format) {
  if (mode == DATABASE_CREATE &&
      !sql_number(database, "select count(*) from pg_namespace where nspname = 'skald'", nullptr))
    sql_run(database, "create schema skald", nullptr);
  for (; format < FORMAT_VERSION; format++)
    for (const char *const *sql = MIGRATIONS[format]; *sql; sql++) sql_run(database, *sql, nullptr);
  sql_run(database, "update cluster set format = ?", VALUES(INTEGER(FORMAT_VERSION)));
}

void postgres_migrate(Database *database, DatabaseMode mode) {
  sql_run(database, "begin", nullptr);
  sql_run(database, TAKE_TURN(TURN_TO_MIGRATE), nullptr);
  int64_t format = mode == DATABASE_SCRATCH ? 0 : read_format(database);
  if (format > FORMAT_VERSION)
    sql_fail(database, FAILED_STATEMENT,
             "it is from a newer Skald (format %lld; this one reads up to %lld)", (long long)format,
             (long long)FORMAT_VERSION);
  else if (!format && mode == DATABASE_EXISTING)
    sql_fail(database, FAILED_STATEMENT, "it has no tables of Skald's; serve or run makes them");
  else if (format < FORMAT_VERSION)
    apply_migrations(database, mode, format);
  sql_run(database, "commit", nullptr);
  sql_settle(database);
}
