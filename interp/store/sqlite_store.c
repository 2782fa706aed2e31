// See sqlite_store.h.
#include "store/sqlite_store.h"

#include "base/log.h"
#include "store/database.h"
#include "store/owner.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <utlist.h>

typedef struct SqliteStore SqliteStore;

typedef struct {
  SqliteStore *store;
  Database *database;
  pthread_t thread;
  sem_t wake;            // posted with a batch, or without one to end the thread
  StoreRequest *batch;   // belongs to the thread from `wake` until `answered`
  StoreRequest *waiting; // the next batch
  struct event *hand_over;
  Errand answered;
  double seconds; // that the batch has taken
  bool failing;
} Worker;

struct SqliteStore {
  Store contract;
  Loop *loop;
  SqliteStoreOptions options;
  Ownership ownership;
  Worker writer, reader;
};

static void *work(void *argument) {
  Worker *worker = argument;
  for (;;) {
    if (sem_wait(&worker->wake) != 0) continue;
    if (!worker->batch) return NULL;
    double began = steady_clock_seconds();
    database_answer(worker->database, worker->batch);
    worker->seconds = steady_clock_seconds() - began;
    loop_post(worker->store->loop, &worker->answered);
  }
}

static void hand_over(evutil_socket_t unused, short what, void *argument) {
  Worker *worker = argument;
  if (worker->batch || !worker->waiting) return;
  worker->batch = worker->waiting;
  worker->waiting = NULL;
  sem_post(&worker->wake);
}

// One line when commits start to fail and one when they stop, however many runs are affected.
static void report_trouble(Worker *worker) {
  const StoreRequest *append = store_first_write(worker->batch);
  if (!append || worker->failing == (append->result == STORE_UNKNOWN)) return;
  worker->failing = !worker->failing;
  if (worker->failing)
    log_line("ERROR", "cannot write to %s: %s", worker->store->options.path, append->error.data);
  else
    log_line("INFO", "writes to %s work again", worker->store->options.path);
}

static void deliver_answers(Errand *errand) {
  Worker *worker = CONTAINER_OF(errand, Worker, answered);
  SqliteStoreOptions *options = &worker->store->options;
  const char *fatal = database_fatal_error(worker->database);
  if (fatal && options->on_fatal) {
    options->on_fatal(options->context, fatal);
    options->on_fatal = NULL;
  }
  report_trouble(worker);
  StoreRequest *answered = worker->batch, *request, *next;
  Store *contract = &worker->store->contract;
  if (store_first_write(answered)) histogram_add(&contract->commits, worker->seconds);
  worker->batch = NULL;
  if (worker->waiting) event_active(worker->hand_over, 0, 0);
  DL_FOREACH_SAFE (answered, request, next) {
    contract->unanswered--;
    request->done(request);
  }
}

static void submit(Store *contract, StoreRequest *request) {
  SqliteStore *store = CONTAINER_OF(contract, SqliteStore, contract);
  Worker *worker = request->kind >= STORE_LIST ? &store->reader : &store->writer;
  if (!worker->waiting && !worker->batch) event_active(worker->hand_over, 0, 0);
  DL_APPEND(worker->waiting, request);
  contract->unanswered++;
}

static bool worker_open(SqliteStore *store, Worker *worker, DatabaseMode mode, Buffer *error) {
  worker->database = database_open(store->options.path, mode, error);
  if (!worker->database) return false;
  worker->store = store;
  worker->answered.run = deliver_answers;
  worker->hand_over = must(event_new(store->loop->base, -1, 0, hand_over, worker));
  sem_init(&worker->wake, 0, 0);
  worker->thread = thread_start(mode == DATABASE_READ_ONLY ? "reader" : "writer", work, worker);
  return true;
}

static void worker_close(Worker *worker) {
  if (!worker->database) return;
  sem_post(&worker->wake);
  pthread_join(worker->thread, NULL);
  sem_destroy(&worker->wake);
  event_free(worker->hand_over);
  database_close(worker->database);
}

Store *sqlite_store_open(Loop *loop, SqliteStoreOptions options, bool *busy, Buffer *error) {
  SqliteStore *store = NEW(SqliteStore);
  *store = (SqliteStore){.contract = {submit}, .loop = loop, .options = options};
  int problem = ownership_take(&store->ownership, options.path);
  *busy = problem == EWOULDBLOCK;
  if (problem) buffer_add_text(error, strerror(problem));
  DatabaseMode mode = options.may_create ? DATABASE_CREATE : DATABASE_EXISTING;
  if (!problem && worker_open(store, &store->writer, mode, error) &&
      worker_open(store, &store->reader, DATABASE_READ_ONLY, error))
    return &store->contract;
  sqlite_store_close(&store->contract);
  return NULL;
}

void sqlite_store_close(Store *contract) {
  SqliteStore *store = CONTAINER_OF(contract, SqliteStore, contract);
  worker_close(&store->reader);
  worker_close(&store->writer); // last, so that it is the one to checkpoint and remove the WAL
  ownership_release(&store->ownership);
  free(store);
}
