// The life of a run in memory: load, decide, commit, start attempts, and leave when idle.
//
// A commit that does not succeed drops everything that was decided. The run waits for its open
// attempts, forgets their outcomes and is loaded again, which is exactly what follows a crash.
#include "engine/scheduler.h"

#include "base/text.h"

#include <stdlib.h>
#include <utlist.h>

// A run with less than this to wait stays in memory, which is cheaper than loading it again.
enum { PARK_AFTER_MS = 1000 };

typedef struct {
  Attempt attempt;
  Run *run;
} RunAttempt;

static void on_timer(Timer *timer) {
  run_pump(CONTAINER_OF(timer, Run, timer));
}

Run *run_obtain(Engine *engine, Uuid id) {
  Run *run;
  HASH_FIND(hh, engine->runs, &id, sizeof id, run);
  if (run) return run;
  run = NEW(Run);
  run->engine = engine;
  run->timer.fire = on_timer;
  state_init(&run->state, id);
  HASH_ADD(hh, engine->runs, state.id, sizeof id, run);
  return run;
}

static void free_attempts(Attempt **list) {
  Attempt *attempt, *next;
  DL_FOREACH_SAFE (*list, attempt, next) {
    Outcome *outcome = &attempt->outcome;
    Buffer *owned[] = {&outcome->result, &outcome->code, &outcome->message,
                       &outcome->detail, &outcome->logs, &attempt->ledger.entries};
    for (size_t i = 0; i < COUNT_OF(owned); i++) buffer_free(owned[i]);
    free(CONTAINER_OF(attempt, RunAttempt, attempt));
  }
  *list = NULL;
}

static void run_free(Run *run) {
  const EngineOptions *options = &run->engine->options;
  HASH_DEL(run->engine->runs, run);
  options->clock->stop(options->clock, &run->timer);
  free_attempts(&run->open);
  free_attempts(&run->finished);
  if (run->program) options->runner->release(options->runner, run->program);
  store_request_clear(&run->request);
  buffer_free(&run->decision.events);
  buffer_free(&run->decision.attempts);
  buffer_free(&run->decision.questions);
  state_free(&run->state);
  free(run);
}

void run_abandon(Run *run) {
  Runner *runner = run->engine->options.runner;
  Attempt *attempt;
  DL_FOREACH (run->open, attempt) runner->abandon(runner, attempt);
  watches_fail(run, WATCH_FAILED, "the engine has stopped");
  run_free(run);
}

// Attempts

static void on_attempt_finished(Attempt *attempt) {
  Run *run = CONTAINER_OF(attempt, RunAttempt, attempt)->run;
  DL_DELETE(run->open, attempt);
  DL_APPEND(run->finished, attempt);
  run_pump(run);
}

static void start_attempt(Run *run, Task task) {
  RunAttempt *owned = NEW(RunAttempt);
  Attempt *attempt = &owned->attempt;
  owned->run = run;
  *attempt =
      (Attempt){run->program, &run->state, task.node, task.phase, .finished = on_attempt_finished};
  if (task.phase != PHASE_NONE) {
    const Track *track = instance_track(state_find(&run->state, task.node->path), task.phase);
    attempt->ledger = (Ledger){run->state.id, task.node->path, task.phase, track};
  }
  DL_APPEND(run->open, attempt);
  run->engine->options.runner->start(run->engine->options.runner, attempt);
}

// Only while `pumping`, so that one which finishes at once decides nothing yet.
static void start_all(Run *run, Buffer *tasks) {
  for (size_t i = 0; i < tasks->size / sizeof(Task); i++)
    start_attempt(run, ((const Task *)tasks->data)[i]);
  buffer_truncate(tasks, 0);
}

// The store

static void submit(Run *run, RunStage stage) {
  run->stage = stage;
  run->engine->options.store->submit(run->engine->options.store, &run->request);
}

static void try_again_later(Run *run) {
  Clock *clock = run->engine->options.clock;
  run->not_before = clock->steady(clock) + STORE_RETRY_MS;
}

// The run stays in the store as it is, for an engine that can load it.
static void give_up(Run *run, const char *why) {
  log_line("ERROR", "run %s cannot go on: %s", uuid_format(run->state.id).text, why);
  run->driven = false;
  watches_fail(run, WATCH_FAILED, why);
}

static void find_program(Run *run, Slice source) {
  Runner *runner = run->engine->options.runner;
  Buffer error = {0};
  run->program = runner->acquire(runner, run->state.version, source, &error);
  if (error.data) give_up(run, error.data);
  buffer_free(&error);
}

static void restore(Run *run, const StoreLoad *load) {
  state_free(&run->state);
  state_init(&run->state, load->id);
  if (!state_replay(&run->state, buffer_slice(&load->run.events))) {
    give_up(run, "its journal is damaged");
    return;
  }
  run->stage = RUN_READY;
  run->recovering = true;
  run->stored_status = STATUS_NONE;
  if (!load->with_source) return;
  find_program(run, load->run.source.data ? buffer_slice(&load->run.source) : SLICE(""));
}

static void on_loaded(StoreRequest *request) {
  Run *run = CONTAINER_OF(request, Run, request);
  run->stage = RUN_STALE;
  if (request->result != STORE_OK) {
    watches_fail(run, WATCH_FAILED, request->error.data);
    try_again_later(run);
  } else if (request->load.found) {
    restore(run, &request->load);
  } else {
    run->driven = false;
    watches_fail(run, WATCH_NOT_FOUND, NULL);
  }
  store_request_clear(request);
  run_pump(run);
}

static void load(Run *run, bool with_source) {
  free_attempts(&run->finished);
  run->request = (StoreRequest){STORE_LOAD, .load = {run->state.id, .with_source = with_source},
                                .done = on_loaded};
  submit(run, RUN_LOADING);
}

static void after_failed_commit(Run *run, const StoreRequest *request) {
  const char *error = request->error.data ? request->error.data : "the run was changed elsewhere";
  run->stage = RUN_STALE;
  buffer_truncate(&run->decision.attempts, 0);
  if (request->append.from_seq > 0) {
    try_again_later(run);
    return;
  }
  run->driven = false;
  if (request->result != STORE_KEY_TAKEN) {
    watches_fail(run, WATCH_FAILED, error);
    return;
  }
  Run *holder = run_obtain(run->engine, request->append.key_holder);
  watches_redirect(run, holder);
  run_pump(holder);
}

static void on_committed(StoreRequest *request) {
  Run *run = CONTAINER_OF(request, Run, request);
  const EngineOptions *options = &run->engine->options;
  if (request->result == STORE_OK) {
    run->stage = RUN_READY;
    run->program->stored = true;
    if (options->on_commit) options->on_commit(&run->state, request->append.events);
  } else {
    after_failed_commit(run, request);
  }
  buffer_truncate(&run->decision.events, 0);
  store_request_clear(request);
  run_pump(run);
}

static void commit(Run *run, int64_t from_seq) {
  const RunState *state = &run->state;
  Status status = state_status(state);
  int64_t wake_at = state->tracks_at[STAGE_OPEN] ? WAKE_AT_RECOVERY : run->decision.wake_at;
  StoreAppend append = {
      .id = state->id,
      .from_seq = from_seq,
      .to_seq = state->seq,
      .events = buffer_slice(&run->decision.events),
      .status = STATUS_NAMES[status],
      .wake_at = wake_at,
      .row_changed = status != run->stored_status || wake_at != run->stored_wake_at,
      .saga = state->saga,
      .version = state->version,
      .key = state->key,
      .source = run->program->stored ? ABSENT : run->program->source,
  };
  run->stored_status = status;
  run->stored_wake_at = wake_at;
  run->request = (StoreRequest){STORE_APPEND, .append = append, .done = on_committed};
  submit(run, RUN_COMMITTING);
}

// Driving

static void decide_and_commit(Run *run) {
  Clock *clock = run->engine->options.clock;
  int64_t from_seq = run->state.seq;
  for (;;) {
    DecisionInput input = {clock->now(clock),
                           clock->random(clock),
                           run->start,
                           run->recovering,
                           run->engine->mode == ENGINE_HALTING,
                           run->finished};
    decide(&run->program->plan, &run->state, &input, &run->decision);
    run->start = NULL;
    run->recovering = false;
    free_attempts(&run->finished);
    if (!run->decision.questions.size) break;
    start_all(run, &run->decision.questions);
  }
  if (run->decision.events.size) commit(run, from_seq);
}

static int64_t time_to_retry(const Run *run) {
  Clock *clock = run->engine->options.clock;
  return run->not_before ? run->not_before - clock->steady(clock) : 0;
}

static void drive(Run *run) {
  if (!run->program) find_program(run, ABSENT);
  if (run->program)
    decide_and_commit(run);
  else if (run->driven)
    load(run, true);
}

// With no store request out: keeps the run for what it awaits, or lets go of it.
static void rest(Run *run) {
  Engine *engine = run->engine;
  Clock *clock = engine->options.clock;
  bool live = run->driven && (run->stage == RUN_STALE || !run->state.ended_at);
  bool troubled = live && (run->stage == RUN_STALE || run->recovering); // the store has failed it
  int64_t wake_at = live ? run->decision.wake_at : NEVER;
  int64_t delay = wake_at == NEVER ? NEVER : wake_at - clock->now(clock);
  if (troubled) delay = run->open ? NEVER : time_to_retry(run);
  if (engine->mode == ENGINE_HALTING) delay = NEVER;
  bool parks = engine->options.drives_all && !troubled && delay >= PARK_AFTER_MS;
  if (run->open || run->watches || (delay != NEVER && !parks)) {
    if (delay != NEVER) clock->start(clock, &run->timer, delay);
    return;
  }
  if (parks) waker_expect(engine, wake_at);
  run_free(run);
}

void run_pump(Run *run) {
  if (run->pumping || run->stage == RUN_LOADING || run->stage == RUN_COMMITTING) return;
  if (run->engine->mode == ENGINE_DEAD) return;
  run->pumping = true;
  bool may_retry = time_to_retry(run) <= 0;
  if (run->stage == RUN_READY) {
    start_all(run, &run->decision.attempts);
    if (!run->start) watches_review(run);
    if (run->driven && !run->state.ended_at && may_retry) drive(run);
  } else if (!run->open && (run->watches || (run->driven && may_retry))) {
    load(run, false);
  }
  run->pumping = false;
  if (run->stage == RUN_READY || run->stage == RUN_STALE) rest(run);
}
