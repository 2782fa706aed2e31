// See database.h. What is particular to SQLite or PostgreSQL is behind a Driver.
#include "store/driver.h"

#include <stdlib.h>
#include <utlist.h>

bool database_is_shared(const char *where) {
  return strncmp(where, "postgres://", 11) == 0 || strncmp(where, "postgresql://", 13) == 0;
}

static Database *open_shared(const char *url, DatabaseMode mode) {
#ifdef SKALD_POSTGRES
  return postgres_open(url, mode);
#else
  return nullptr;
#endif
}

Database *database_open(const char *where, DatabaseMode mode, Buffer *error) {
  Database *database =
      database_is_shared(where) ? open_shared(where, mode) : sqlite_open(where, mode);
  if (database && !database->failure) return database;
  buffer_add_text(error, database
                             ? database->error.data
                             : "this Skald was built without libpq, so it cannot use PostgreSQL;"
                               " install libpq-dev and build it again");
  database_close(database);
  return nullptr;
}

void database_close(Database *database) {
  if (!database) return;
  sql_forget_all(database);
  database->driver->close(database);
  buffer_free(&database->error);
  buffer_free(&database->fatal);
  buffer_free(&database->tally_changes);
  free(database);
}

void database_act_for(Database *database, Membership node) {
  database->node = node;
}

static void fail_request(StoreRequest *request, const Buffer *error) {
  request->result = STORE_UNKNOWN;
  buffer_add_slice(&request->error, buffer_slice(error));
}

static void answer_writes(Database *database, StoreRequest *requests) {
  database->failure = 0;
  if (!database->fatal.data && database->driver->commit(database, requests)) return;
  StoreRequest *request;
  DL_FOREACH (requests, request)
    if (store_request_writes(request))
      fail_request(request, database->fatal.data ? &database->fatal : &database->error);
}

// All at once, since after a takeover there are thousands.
static void answer_loads(Database *database, StoreRequest *requests) {
  Buffer loads = {};
  StoreRequest *request;
  DL_FOREACH (requests, request)
    if (request->kind == STORE_LOAD)
      buffer_add(&loads, &(StoreLoad *){&request->load}, sizeof(void *));
  if (!loads.size) return;
  database->failure = 0;
  database_load(database, (StoreLoad **)loads.data, loads.size / sizeof(void *));
  FOR_EACH (StoreLoad *, load, loads) {
    request = CONTAINER_OF(*load, StoreRequest, load);
    request->result = STORE_OK;
    if (database->failure) fail_request(request, &database->error);
  }
  buffer_free(&loads);
}

static void answer_read(Database *database, StoreRequest *request) {
  database->failure = 0;
  request->result = STORE_OK;
  (request->kind >= STORE_PULSE ? database->driver->answer_node : database_read)(database, request);
  if (database->failure) fail_request(request, &database->error);
}

void database_answer(Database *database, StoreRequest *requests) {
  if (store_first_write(requests)) answer_writes(database, requests);
  answer_loads(database, requests);
  StoreRequest *request;
  DL_FOREACH (requests, request)
    if (request->kind > STORE_LOAD) answer_read(database, request);
}

Membership database_pulse(Database *database, StorePulse *pulse, Buffer *error) {
  StoreRequest request = {STORE_PULSE, .pulse = pulse};
  database_answer(database, &request);
  if (error && request.result != STORE_OK) buffer_add_slice(error, buffer_slice(&request.error));
  Membership node = request.result == STORE_OK ? pulse->membership : (Membership){};
  store_request_clear(&request);
  store_pulse_free(pulse);
  return node;
}

const char *database_fatal_error(const Database *database) {
  return database->fatal.data;
}

void database_empty(Database *database) {
  static const char *const STATEMENTS[] = {"begin",
                                           "delete from journal",
                                           "delete from runs",
                                           "delete from letters",
                                           "delete from holds",
                                           "delete from labels",
                                           "delete from tallies",
                                           "delete from locks",
                                           "delete from outbox",
                                           "delete from records",
                                           "delete from sagas",
                                           "commit"};
  database->failure = 0;
  for (size_t i = 0; i < COUNT_OF(STATEMENTS); i++) sql_run(database, STATEMENTS[i], nullptr);
  sql_settle(database);
}
