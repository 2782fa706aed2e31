// See threaded.h.
#include "store/threaded.h"

#include "base/log.h"
#include "store/database.h"
#include "store/sqlite/owner.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <utlist.h>

static constexpr double QUICK_COMMIT_SECONDS = 0.001;

typedef struct ThreadedStore ThreadedStore;

typedef struct {
  ThreadedStore *store;
  Database *database;
  pthread_t thread;
  sem_t wake;            // posted with a batch, or without one to end the thread
  StoreRequest *batch;   // belongs to the thread from `wake` until `answered`
  StoreRequest *waiting; // the next batch
  struct event *hand_over;
  Errand answered;
  int64_t sent_at;
  double seconds;        // that the batch has taken
  bool failing, is_slow; // as its last commit was
} Worker;

struct ThreadedStore {
  Store contract;
  Loop *loop;
  StoreOptions options;
  Ownership ownership;
  Worker writer, reader, keeper;
};

static void answer_batch(Worker *worker) {
  double began = steady_clock_seconds();
  database_answer(worker->database, worker->batch);
  worker->seconds = steady_clock_seconds() - began;
}

static void *work(void *argument) {
  Worker *worker = argument;
  for (;;) {
    if (sem_wait(&worker->wake) != 0) continue;
    if (!worker->batch) return nullptr;
    answer_batch(worker);
    loop_post(worker->store->loop, &worker->answered);
  }
}

// On a quick disk, waking the thread and being woken by it take as long as the commit.
static bool is_quicker_on_the_loop(const Worker *worker) {
  const StoreRequest *only = worker->batch->next ? nullptr : worker->batch;
  return only && only->kind == STORE_APPEND && only->append.is_alone && !worker->is_slow &&
         !worker->failing && !store_is_shared(&worker->store->contract);
}

static void hand_over(evutil_socket_t unused, short what, void *argument) {
  Worker *worker = argument;
  if (worker->batch || !worker->waiting) return;
  worker->batch = worker->waiting;
  worker->waiting = nullptr;
  worker->sent_at = steady_clock_ms();
  database_act_for(worker->database, worker->store->contract.node);
  if (is_quicker_on_the_loop(worker)) {
    answer_batch(worker);
    loop_post(worker->store->loop, &worker->answered); // so that others get their turn
  } else {
    sem_post(&worker->wake);
  }
}

// One line when commits start to fail and one when they stop, however many runs are affected.
static void report_trouble(Worker *worker) {
  const StoreRequest *append = store_first_write(worker->batch);
  if (!append || worker->failing == (append->result == STORE_UNKNOWN)) return;
  worker->failing = !worker->failing;
  if (worker->failing)
    log_line("ERROR", "cannot write to %s: %s", worker->store->options.name, append->error.data);
  else
    log_line("INFO", "writes to %s work again", worker->store->options.name);
}

// The store's time was read at some moment since the pulse was sent.
static void take_pulse(ThreadedStore *store, const StorePulse *pulse, int64_t sent_at) {
  enum { TOLERANCE_MS = 100 };
  store->contract.node = pulse->membership;
  int64_t now = steady_clock_ms(), ahead = pulse->now - now - store->loop->origin_ms;
  if (ahead > TOLERANCE_MS || ahead < sent_at - now - TOLERANCE_MS) store->loop->origin_ms += ahead;
}

static bool have_all_failed(const StoreRequest *requests) {
  while (requests && requests->result == STORE_UNKNOWN) requests = requests->next;
  return !requests;
}

static void deliver_answers(Errand *errand) {
  Worker *worker = CONTAINER_OF(errand, Worker, answered);
  StoreOptions *options = &worker->store->options;
  const char *fatal = database_fatal_error(worker->database);
  if (fatal && options->on_fatal) {
    options->on_fatal(options->context, fatal);
    options->on_fatal = nullptr;
  }
  report_trouble(worker);
  StoreRequest *answered = worker->batch, *request, *next;
  Store *contract = &worker->store->contract;
  if (store_first_write(answered)) {
    histogram_add(&contract->commits, worker->seconds);
    worker->is_slow = worker->seconds > QUICK_COMMIT_SECONDS;
  }
  if (worker == &worker->store->writer) contract->is_cut_off = have_all_failed(answered);
  DL_FOREACH (answered, request)
    if (request->kind == STORE_PULSE && request->result == STORE_OK)
      take_pulse(worker->store, request->pulse, worker->sent_at);
  worker->batch = nullptr;
  hand_over(-1, 0, worker); // now, so that the thread works while these answers are acted on
  DL_FOREACH_SAFE (answered, request, next) {
    contract->unanswered--;
    request->done(request);
  }
}

static void submit(Store *contract, StoreRequest *request) {
  ThreadedStore *store = CONTAINER_OF(contract, ThreadedStore, contract);
  Worker *worker = request->kind >= STORE_PULSE  ? &store->keeper
                   : request->kind >= STORE_LIST ? &store->reader
                                                 : &store->writer;
  if (!worker->waiting && !worker->batch) event_active(worker->hand_over, 0, 0);
  DL_APPEND(worker->waiting, request);
  contract->unanswered++;
}

static bool worker_open(ThreadedStore *store, Worker *worker, DatabaseMode mode, Buffer *error) {
  worker->database = database_open(store->options.where, mode, error);
  if (!worker->database) return false;
  worker->store = store;
  worker->answered.run = deliver_answers;
  worker->hand_over = must(event_new(store->loop->base, -1, 0, hand_over, worker));
  sem_init(&worker->wake, 0, 0);
  worker->thread = thread_start(mode == DATABASE_PULSES      ? "keeper"
                                : mode == DATABASE_READ_ONLY ? "reader"
                                                             : "writer",
                                work, worker);
  return true;
}

static void worker_close(Worker *worker) {
  if (!worker->database) return;
  sem_post(&worker->wake);
  pthread_join(worker->thread, nullptr);
  sem_destroy(&worker->wake);
  event_free(worker->hand_over);
  database_close(worker->database);
}

static bool own_file(ThreadedStore *store, bool *busy, Buffer *error) {
  int problem = ownership_take(&store->ownership, store->options.where);
  *busy = problem == EWOULDBLOCK;
  if (problem) buffer_add_text(error, strerror(problem));
  return !problem;
}

static bool join(ThreadedStore *store, Buffer *error) {
  if (!worker_open(store, &store->keeper, DATABASE_PULSES, error)) return false;
  StorePulse pulse = {store->options.lease_ms, peer_of_this_process(), .renews = true};
  int64_t sent_at = steady_clock_ms();
  if (!database_pulse(store->keeper.database, &pulse, error).epoch) return false;
  take_pulse(store, &pulse, sent_at);
  return true;
}

Store *threaded_store_open(Loop *loop, StoreOptions options, bool *busy, Buffer *error) {
  ThreadedStore *store = NEW(ThreadedStore);
  *store = (ThreadedStore){.contract = {submit}, .loop = loop, .options = options};
  bool is_shared = database_is_shared(options.where);
  DatabaseMode mode = options.may_create ? DATABASE_CREATE : DATABASE_EXISTING;
  if ((is_shared || own_file(store, busy, error)) &&
      worker_open(store, &store->writer, mode, error) &&
      worker_open(store, &store->reader, DATABASE_READ_ONLY, error) &&
      (!is_shared || join(store, error)))
    return &store->contract;
  threaded_store_close(&store->contract);
  return nullptr;
}

void threaded_store_close(Store *contract) {
  ThreadedStore *store = CONTAINER_OF(contract, ThreadedStore, contract);
  if (store_is_shared(contract))
    database_pulse(store->keeper.database, &(StorePulse){.leaves = true}, nullptr);
  worker_close(&store->keeper);
  worker_close(&store->reader);
  worker_close(&store->writer); // last, so that it is the one to checkpoint and remove the WAL
  ownership_release(&store->ownership);
  free(store);
}
