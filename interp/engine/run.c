// The life of a run in memory: load, decide, commit, start attempts, and leave when idle.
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
    Buffer *owned[] = {&outcome->result,        &outcome->code, &outcome->message,
                       &outcome->detail,        &outcome->logs, &outcome->held_for,
                       &attempt->ledger.entries};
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
  if (run->waker) run->waker->resident--;
  Buffer *owned[] = {&run->decision.events,
                     &run->decision.attempts,
                     &run->decision.questions,
                     &run->letters,
                     &run->holds,
                     &run->mail};
  for (size_t i = 0; i < COUNT_OF(owned); i++) buffer_free(owned[i]);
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
  *attempt = (Attempt){run->program,
                       &run->state,
                       task.node,
                       task.phase,
                       .gates = &run->engine->gates,
                       .callback_address = run->engine->options.callback_address,
                       .finished = on_attempt_finished};
  if (task.phase != PHASE_NONE) {
    const Track *track = instance_track(state_find(&run->state, task.node->path), task.phase);
    attempt->ledger = (Ledger){run->state.id, task.node->path, task.phase, track};
  }
  DL_APPEND(run->open, attempt);
  run->engine->options.runner->start(run->engine->options.runner, attempt);
}

// Only while `pumping`, so that one which finishes at once decides nothing yet.
static void start_all(Run *run, Buffer *tasks) {
  FOR_EACH (const Task, task, *tasks) start_attempt(run, *task);
  buffer_truncate(tasks, 0);
}

// Driving

static void change_program(Run *run) {
  Runner *runner = run->engine->options.runner;
  free_attempts(&run->finished); // they point into the old plan
  runner->retain(runner, run->decision.migrated_to);
  runner->release(runner, run->program);
  run->program = run->decision.migrated_to;
  run->decision.migrated_to = NULL;
  run->migrated = true;
}

static void decide_and_commit(Run *run) {
  Engine *engine = run->engine;
  Clock *clock = engine->options.clock;
  int64_t from_seq = run->state.seq;
  for (;;) {
    DecisionInput input = {.now = clock->now(clock),
                           .random = clock->random(clock),
                           .start = run->start,
                           .recovering = run->recovering,
                           .halting = engine->mode == ENGINE_HALTING || run->on_trial ||
                                      run->program->unusable.data,
                           .finished = run->finished,
                           .messages = watches_collect_messages(run),
                           .check_signal = engine->options.runner->check_signal,
                           .gates = &engine->gates,
                           .callback_address = engine->options.callback_address,
                           .address_is_brief = !engine->options.drives_all};
    decide(run->program, &run->state, &input, &run->decision);
    run->start = NULL;
    if (run->decision.migrated_to) change_program(run);
    run->recovering = false;
    free_attempts(&run->finished);
    if (!run->decision.questions.size) break;
    start_all(run, &run->decision.questions);
  }
  if (run->decision.events.size)
    run_commit(run, from_seq);
  else
    watches_review(run); // for a message that was refused
}

static int64_t time_to_retry(const Run *run) {
  Clock *clock = run->engine->options.clock;
  return run->not_before ? run->not_before - clock->steady(clock) : 0;
}

static void drive(Run *run) {
  run_find_program(run, ABSENT);
  if (run->program)
    decide_and_commit(run);
  else if (run->driven)
    run_load(run, true);
}

static bool has_work(Run *run) {
  if (!run->driven) return false;
  return run->stage == RUN_STALE || !state_is_finished(&run->state) ||
         watches_collect_messages(run);
}

static void report_unusable(Run *run) {
  Program *program = run->program;
  if (program->reported_unusable || !run->engine->options.drives_all) return;
  log_line("ERROR", "run %s cannot go on: %s", uuid_format(run->state.id).text,
           program->unusable.data);
  program->reported_unusable = true;
}

// With no store request out: keeps the run for what it awaits, or lets go of it.
static void rest(Run *run) {
  Engine *engine = run->engine;
  Clock *clock = engine->options.clock;
  bool live = has_work(run);
  bool troubled = live && (run->stage == RUN_STALE || run->recovering); // the store has failed it
  if (live && !troubled && run->program->unusable.data) {
    report_unusable(run);
    live = false;
  }
  int64_t wake_at = live ? run->decision.wake_at : NEVER;
  int64_t delay = wake_at == NEVER ? NEVER : wake_at - clock->now(clock);
  if (troubled) delay = run->open ? NEVER : time_to_retry(run);
  if (engine->mode == ENGINE_HALTING && !troubled) delay = NEVER;
  // Without a waker, a run that leaves is gone for good.
  bool can_leave =
      engine->options.drives_all ? delay >= PARK_AFTER_MS : state_is_settled(&run->state);
  if (run->open || run->watches || troubled || (live && !can_leave)) {
    if (delay != NEVER) clock->start(clock, &run->timer, delay);
    return;
  }
  if (engine->options.drives_all) waker_expect(&engine->waker, wake_at);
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
    if (may_retry && has_work(run)) drive(run);
  } else if (!run->open && (run->watches || (run->driven && may_retry))) {
    free_attempts(&run->finished);
    run_load(run, false);
  }
  run->pumping = false;
  if (run->stage == RUN_READY || run->stage == RUN_STALE) rest(run);
}
