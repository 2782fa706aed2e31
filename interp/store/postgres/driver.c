// Connections and statements on libpq. See postgres.h.
#include "store/postgres/postgres.h"

#include <ctype.h>
#include <endian.h>
#include <poll.h>
#include <stdio.h>

enum {
  MOST_AWAITED = 512,
  BETWEEN_CONNECTS_MS = 200, // so that the rest of a batch fails at once
  LONGEST_SILENCE_MS = 10 * 1000,
  LONGEST_READ_MS = 60 * 1000,
};

void postgres_disconnect(Database *database) {
  Postgres *postgres = postgres_of(database);
  PQfinish(postgres->connection);
  postgres->connection = nullptr;
  buffer_truncate(&postgres->awaited, 0);
}

// libpq's messages go on with hints, on further lines.
static void fail(Postgres *postgres, int code, const char *message) {
  sql_fail(&postgres->database, code, "%.*s", (int)strcspn(message, "\n"), message);
  postgres_disconnect(&postgres->database);
}

static void fail_as_libpq_says(Postgres *postgres) {
  fail(postgres, FAILED_STATEMENT, PQerrorMessage(postgres->connection));
}

// Connecting

// A plan is kept, and may have been made while its table was empty, so all go by index. A node that
// is frozen in a transaction is thrown out of it.
static const char SETTINGS[] =
    "select set_config(name, value, false) from (values ('search_path', case ?1 when 1"
    "  then 'pg_temp' else 'skald' end), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),"
    " ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'), ('jit', 'off'),"
    " ('plan_cache_mode', case ?2 when 1 then 'force_custom_plan' else 'force_generic_plan' end),"
    " ('default_transaction_isolation', 'read committed'),"
    " ('idle_in_transaction_session_timeout', '3s'),"
    " ('synchronous_commit', case ?3 when 1 then 'off'"
    "  else replace(current_setting('synchronous_commit'), 'off', 'on') end)) given (name, value)";

static void ignore_notice(void *unused, const char *message) {}

static bool is_readable(const Postgres *postgres) {
  return poll(&(struct pollfd){PQsocket(postgres->connection), POLLIN}, 1, 0) > 0;
}

bool postgres_connect(Database *database) {
  static const char *const NAMES[] = {"connect_timeout", "fallback_application_name",
                                      "target_session_attrs", "dbname", nullptr};
  Postgres *postgres = postgres_of(database);
  if (postgres->connection && !postgres->awaited.size &&
      PQtransactionStatus(postgres->connection) == PQTRANS_IDLE && is_readable(postgres))
    postgres_disconnect(database); // a server speaks unasked only to say goodbye
  if (postgres->connection || database->failure) return !database->failure;
  if (steady_clock_ms() < postgres->refused_until) {
    database->failure = FAILED_CONNECTION; // with the words of the last time
    return false;
  }
  const char *values[] = {"3", "skald", "read-write", postgres->url.data, nullptr};
  PGconn *connection = postgres->connection = must(PQconnectdbParams(NAMES, values, true));
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, true) ||
      !PQenterPipelineMode(connection)) {
    fail(postgres, FAILED_CONNECTION, PQerrorMessage(connection));
    postgres->refused_until = steady_clock_ms() + BETWEEN_CONNECTS_MS;
    return false;
  }
  PQsetNoticeProcessor(connection, ignore_notice, nullptr);
  postgres->session++;
  sql_run(database, SETTINGS,
          VALUES(INTEGER(postgres->mode == DATABASE_SCRATCH),
                 INTEGER(postgres->mode == DATABASE_READ_ONLY),
                 INTEGER(postgres->mode == DATABASE_PULSES)));
  if (sql_settle(database) && postgres->batch) postgres_settle_last_batch(database);
  return !database->failure;
}

// Waiting

static void await_socket(Postgres *postgres, bool has_unsent) {
  struct pollfd socket = {PQsocket(postgres->connection), has_unsent ? POLLIN | POLLOUT : POLLIN};
  int patience = postgres->mode == DATABASE_READ_ONLY ? LONGEST_READ_MS : LONGEST_SILENCE_MS;
  if (poll(&socket, 1, patience) == 0)
    fail(postgres, FAILED_CONNECTION, "PostgreSQL does not answer");
  else if (!PQconsumeInput(postgres->connection))
    fail_as_libpq_says(postgres);
}

// Returns whether that was the end of the pipeline.
static bool take_result(Postgres *postgres, size_t *taken) {
  PGresult *result = PQgetResult(postgres->connection);
  if (!result) { // one follows each command's result
    if (PQstatus(postgres->connection) != CONNECTION_OK) fail_as_libpq_says(postgres);
    return false;
  }
  ExecStatusType status = PQresultStatus(result);
  Statement *wanting = nullptr;
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) {
    wanting = ((Statement **)postgres->awaited.data)[(*taken)++];
  } else if (status != PGRES_PIPELINE_SYNC) {
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    fail(postgres, FAILED_STATEMENT, message ? message : PQresultErrorMessage(result));
  }
  if (wanting)
    wanting->handle = result;
  else
    PQclear(result);
  return status == PGRES_PIPELINE_SYNC;
}

static void settle(Database *database) {
  Postgres *postgres = postgres_of(database);
  if (!postgres->awaited.size) return;
  if (!PQpipelineSync(postgres->connection)) fail_as_libpq_says(postgres);
  for (size_t taken = 0; !database->failure;) {
    int unsent = PQflush(postgres->connection);
    if (unsent < 0)
      fail_as_libpq_says(postgres);
    else if (unsent || PQisBusy(postgres->connection))
      await_socket(postgres, unsent);
    else if (take_result(postgres, &taken))
      break;
  }
  buffer_truncate(&postgres->awaited, 0);
}

// Sending

static void expect(Postgres *postgres, bool is_sent, Statement *wanting) {
  if (is_sent)
    buffer_add(&postgres->awaited, &wanting, sizeof(Statement *));
  else
    fail_as_libpq_says(postgres);
}

static void prepare(Postgres *postgres, Statement *statement, const char *name,
                    const Value *values) {
  Buffer sql = {};
  int unnumbered = 0, count = 0;
  for (const char *at = statement->sql; *at; at++) {
    buffer_add(&sql, *at == '?' ? "$" : at, 1);
    if (*at == '?' && !isdigit((unsigned char)at[1])) buffer_add_integer(&sql, ++unnumbered);
  }
  Oid types[MOST_VALUES];
  for (; values && values[count].type; count++) types[count] = postgres_type_of(&values[count]);
  expect(postgres, PQsendPrepare(postgres->connection, name, sql.data, count, types), nullptr);
  statement->session = postgres->session;
  buffer_free(&sql);
}

static void send_statement(Statement *statement, const Value *values, bool wants_rows) {
  Postgres *postgres = postgres_of(statement->database);
  if (!postgres_connect(statement->database)) return;
  char name[32];
  snprintf(name, sizeof name, "%p", (void *)statement);
  if (statement->session != postgres->session) prepare(postgres, statement, name, values);
  const char *data[MOST_VALUES];
  uint64_t integers[MOST_VALUES];
  int sizes[MOST_VALUES], formats[MOST_VALUES], count = 0;
  for (const Value *value = values; value && value->type; value++, count++) {
    bool is_integer = value->type == VALUE_INTEGER && !value->is_null;
    integers[count] = htobe64((uint64_t)value->integer);
    data[count] = is_integer ? (const char *)&integers[count] : value->bytes.data;
    sizes[count] = (int)(is_integer ? sizeof *integers : value->bytes.size);
    formats[count] = 1; // binary
  }
  if (postgres->connection)
    expect(postgres,
           PQsendQueryPrepared(postgres->connection, name, count, data, sizes, formats, 1),
           wants_rows ? statement : nullptr);
}

static void leave(Statement *statement) {
  PQclear(statement->handle);
  statement->handle = nullptr;
  statement->row = -1;
}

static void query(Statement *statement, const Value *values) {
  leave(statement);
  send_statement(statement, values, true);
}

static void run(Statement *statement, const Value *values) {
  send_statement(statement, values, false);
  if (postgres_of(statement->database)->awaited.size > MOST_AWAITED * sizeof(Statement *))
    sql_settle(statement->database);
}

// Rows

static bool step(Statement *statement) {
  if (!statement->handle && !sql_settle(statement->database)) return false;
  return ++statement->row < PQntuples(statement->handle);
}

static Slice bytes_at(Statement *row, int at) {
  if (PQgetisnull(row->handle, row->row, at)) return ABSENT;
  return (Slice){PQgetvalue(row->handle, row->row, at),
                 (size_t)PQgetlength(row->handle, row->row, at)};
}

// A bigint, or a smaller integer or a boolean that is not negative.
static int64_t integer_at(Statement *row, int at) {
  Slice bytes = bytes_at(row, at);
  uint64_t integer = 0;
  for (size_t i = 0; i < bytes.size; i++) integer = integer << 8 | (uint8_t)bytes.data[i];
  return (int64_t)integer;
}

static void close_database(Database *database) {
  postgres_disconnect(database);
  buffer_free(&postgres_of(database)->url);
  buffer_free(&postgres_of(database)->awaited);
}

// libpq's own complaint may quote the password.
static bool is_url(const char *url) {
  PQconninfoOption *options = PQconninfoParse(url, nullptr);
  if (!options) return false;
  PQconninfoFree(options);
  return true;
}

Database *postgres_open(const char *url, DatabaseMode mode) {
  static const Driver DRIVER = {query,          run,
                                settle,         step,
                                leave,          bytes_at,
                                integer_at,     leave,
                                close_database, postgres_commit,
                                postgres_load,  postgres_answer_node};
  Postgres *postgres = NEW(Postgres);
  *postgres = (Postgres){{&DRIVER, &POSTGRES_DIALECT}, .mode = mode};
  buffer_add_text(&postgres->url, url);
  if (!is_url(url))
    sql_fail(&postgres->database, FAILED_CONNECTION,
             "libpq does not take this URL; look for a misspelt parameter, or a character that "
             "needs a %% escape");
  else if (mode < DATABASE_READ_ONLY)
    postgres_migrate(&postgres->database, mode);
  return &postgres->database;
}
