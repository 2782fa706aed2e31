// Private to the PostgreSQL driver.
//
// A connection is in pipeline mode: statements are only sent when a result is needed, so a batch
// takes few round trips. Any failure drops the connection, which also ends its transaction, and the
// next piece of work opens another.
#pragma once

#include "store/driver.h"

#include <libpq-fe.h>

typedef struct {
  Database database;
  Buffer url;
  DatabaseMode mode;
  PGconn *connection;
  int session;           // how many it has opened
  Buffer awaited;        // for each command that is out, the Statement that wants its rows, or null
  int64_t refused_until; // after it could not connect, on the steady clock
  int64_t batch, stored_batch; // the number of the latest that it has tried, and that is stored
} Postgres;

static inline Postgres *postgres_of(Database *database) {
  return CONTAINER_OF(database, Postgres, database);
}

enum { FAILED_STATEMENT = 1, FAILED_CONNECTION, FAILED_LEASE }; // for Database.failure

static inline void fail_for_lease(Database *database) {
  sql_fail(database, FAILED_LEASE, "this node's lease has run out, and it is taking a new one");
}

#define NOW "cast(extract(epoch from clock_timestamp()) * 1000 as bigint)"
#define IS_OF_SHARE(share, shares) "get_byte(id, 15) % nullif(" shares ", 0) = " share
#define IS_UNOWNED "not exists (select from nodes where epoch = owner)"

// Advisory locks, in a space of their own. Those from 0 up are for what appends contend for.
#define TAKE_TURN(number) "select pg_advisory_xact_lock(x'534b4c44'::int, " number ")"
#define TURN_TO_MIGRATE "-1"
#define TURN_TO_REAP "-2"

// Ends the sessions that write for some epochs, and with them any transaction that they are in.
#define END_WRITERS(epochs)                                                                        \
  "select pg_terminate_backend(pid) from pg_stat_activity where pid <> pg_backend_pid()"           \
  " and usename = current_user and datname = current_database()"                                   \
  " and application_name in (select 'skald ' || epoch from nodes where " epochs ")"

// driver.c
bool postgres_connect(Database *database); // unless it is connected
void postgres_disconnect(Database *database);

// arrays.c: rows, gathered into one array for each column, to be given to unnest.
enum { MOST_VALUES = 12 };

typedef struct {
  int rows;
  Buffer arrays[MOST_VALUES];
  Value values[MOST_VALUES + 1];
} Columns;

Oid postgres_type_of(const Value *value);
void columns_add_row(Columns *columns, const Value *row);
void columns_free(Columns *columns);

// schema.c
void postgres_migrate(Database *database, DatabaseMode mode);

// commit.c
bool postgres_commit(Database *database, StoreRequest *requests);
void postgres_settle_last_batch(Database *database); // sets `stored_batch`

// dialect.c
extern const Dialect POSTGRES_DIALECT;
void postgres_load(Database *database, StoreLoad **loads, size_t count);

// nodes.c
void postgres_answer_node(Database *database, StoreRequest *request);
