// The life of a run in memory: load, decide, commit, start attempts, and leave when idle.
#include "engine/scheduler.h"

#include "base/log.h"

#include <stdlib.h>
#include <utlist.h>

// Loading takes time in proportion to the journal, so a long one stays for a while after each
// event.
enum { LINGERS_FROM_EVENTS = 200, EVENTS_PER_LINGERING_MS = 4, LONGEST_LINGER_MS = 60 * 1000 };

static void on_timer(Timer *timer) {
  run_pump(CONTAINER_OF(timer, Run, timer));
}

Run *run_find(const Engine *engine, Uuid id) {
  Run *run;
  HASH_FIND(hh, engine->runs, &id, sizeof id, run);
  return run;
}

Run *run_obtain(Engine *engine, Uuid id) {
  Run *run = run_find(engine, id);
  if (run) return run;
  run = NEW(Run);
  run->engine = engine;
  run->timer.fire = on_timer;
  state_init(&run->state, id);
  run->state_number = ++engine->states_made;
  HASH_ADD(hh, engine->runs, state.id, sizeof id, run);
  return run;
}

void run_wake(Engine *engine, Uuid id) {
  Run *run = run_obtain(engine, id);
  run->driven = true;
  run_doubt(run);
  run->asks_for_turn |= run->state.lock_stage == LOCK_QUEUED;
  run_pump(run);
}

void run_weigh(Run *run, size_t bytes) {
  run->engine->bytes += bytes - run->bytes;
  if (run->waker) run->waker->bytes += bytes - run->bytes;
  run->bytes = bytes;
}

static void run_free(Run *run) {
  const EngineOptions *options = &run->engine->options;
  HASH_DEL(run->engine->runs, run);
  options->clock->stop(options->clock, &run->timer);
  attempts_free(&run->open);
  attempts_free(&run->finished);
  if (run->program) options->runner->release(options->runner, run->program);
  store_request_clear(&run->request);
  run_weigh(run, 0);
  if (run->waker) run->waker->resident--;
  Buffer *owned[] = {&run->decision.events,
                     &run->decision.attempts,
                     &run->decision.questions,
                     &run->decision.labels,
                     &run->letters,
                     &run->holds,
                     &run->mail};
  for (size_t i = 0; i < COUNT_OF(owned); i++) buffer_free(owned[i]);
  state_free(&run->state);
  free(run);
}

void run_abandon(Run *run) {
  run_abandon_attempts(run);
  watches_fail(run, WATCH_FAILED, "the engine has stopped");
  run_free(run);
}

// Driving

static void change_program(Run *run) {
  Runner *runner = run->engine->options.runner;
  attempts_free(&run->finished); // they point into the old plan
  runner->retain(runner, run->decision.migrated_to);
  runner->release(runner, run->program);
  run->program = run->decision.migrated_to;
  run->decision.migrated_to = nullptr;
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
                           .halting = engine_is_halting(engine) || run->on_trial ||
                                      run->program->unusable.data,
                           .finished = run->finished,
                           .messages = watches_collect_messages(run),
                           .has_turn = run->has_turn,
                           .max_steps = engine->options.max_steps,
                           .max_depth = engine->options.max_depth,
                           .check_signal = engine->options.runner->check_signal,
                           .slow_ms = engine->options.slow_ms,
                           .redacted = engine->options.redacted,
                           .gates = &engine->gates,
                           .callback_address = engine->options.callback_address,
                           .address_is_brief = !engine->options.drives_all};
    decide(run->program, &run->state, &input, &run->decision);
    run->start = nullptr;
    if (run->decision.migrated_to) change_program(run);
    run->recovering = false;
    attempts_free(&run->finished);
    if (!run->decision.questions.size) break;
    run_start_tasks(run, &run->decision.questions);
  }
  if (!run->decision.has_changed && (!run_is_kept(run) || run_is_worth_keeping(run))) {
    watches_review(run); // for a message that was refused
    return;
  }
  run->decision.has_changed = false;
  run->has_turn = false; // it has taken the lock, or the commit will tell
  if (run->state.seq >= LINGERS_FROM_EVENTS) {
    int64_t linger = run->state.seq / EVENTS_PER_LINGERING_MS;
    run->leaves_at =
        clock->steady(clock) + (linger < LONGEST_LINGER_MS ? linger : LONGEST_LINGER_MS);
  }
  run_commit(run, from_seq);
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
  if (!run->driven || run->stage == RUN_STALE) return run->driven;
  if (run_is_foreign(run)) return false;
  return run->owner || !state_is_finished(&run->state) || watches_collect_messages(run);
}

static void report_unusable(Run *run) {
  Program *program = run->program;
  bool is_followed =
      !run->engine->options.drives_all && !run->state.parent; // and its watch is told
  if (program->reported_unusable || is_followed) return;
  log_line("ERROR", "run %s cannot go on: %s", uuid_format(run->state.id).text,
           program->unusable.data);
  program->reported_unusable = true;
}

static int64_t sooner(int64_t a, int64_t b) {
  return a < b ? a : b;
}

// How long until a live run has something to do, or may leave.
static int64_t time_to_rest(const Run *run, int64_t wake_at, bool *can_leave) {
  Clock *clock = run->engine->options.clock;
  int64_t delay = wake_at == NEVER ? NEVER : wake_at - clock->now(clock);
  int64_t steady = clock->steady(clock);
  // Without a waker, a run that leaves is gone for good.
  *can_leave =
      run->engine->options.drives_all ? delay >= PARK_AFTER_MS : state_is_settled(&run->state);
  if (run->state.notes) {
    *can_leave = false;
    return run->notes_wait_until > steady ? sooner(delay, run->notes_wait_until - steady) : delay;
  }
  if (!*can_leave || run->leaves_at <= steady) return delay;
  *can_leave = false;
  return sooner(delay, run->leaves_at - steady);
}

// With no store request out: keeps the run for what it awaits, or lets go of it.
static void rest(Run *run) {
  Engine *engine = run->engine;
  bool live = has_work(run);
  bool troubled = live && (run->stage == RUN_STALE || run->recovering); // the store has failed it
  if (live && !troubled && run->program->unusable.data) {
    report_unusable(run);
    live = run->state.notes != nullptr;
  }
  bool can_leave = true;
  int64_t wake_at =
      live && !troubled && !run->program->unusable.data ? run->decision.wake_at : NEVER;
  int64_t delay = live ? time_to_rest(run, wake_at, &can_leave) : NEVER;
  if (troubled) delay = run->open ? NEVER : time_to_retry(run);
  if (engine_is_halting(engine) && !troubled) delay = NEVER;
  if (run->open || run->watches || troubled || !can_leave) {
    if (delay != NEVER) engine->options.clock->start(engine->options.clock, &run->timer, delay);
    return;
  }
  engine_expect(engine, wake_at);
  run_free(run);
}

// No waker will find the children that an earlier process has left.
static void wake_children(Run *run) {
  run->drives_children = true;
  FOR_EACH_LIVE(track, &run->state) {
    const Link *child = track->stage == STAGE_DELEGATED ? track->instance->child : nullptr;
    Uuid id;
    if (child && child->delivered && uuid_parse(slice_of(child->run.text), &id))
      run_wake(run->engine, id);
  }
}

static void pump_ready(Run *run, bool may_retry) {
  Engine *engine = run->engine;
  run_start_tasks(run, &run->decision.attempts);
  if (!run->start) watches_review(run);
  if (run_is_foreign(run)) watches_forward(run);
  if (!may_retry || !run->driven || run_is_foreign(run)) return;
  if (run->asks_for_turn) {
    run_ask_for_turn(run);
    return;
  }
  bool was_on_trial = run->on_trial;
  if (!was_on_trial) {
    if (run->state.notes) run_find_program(run, ABSENT);
    if (run->state.notes && run->program) run_send_notes(run);
    if (!engine->options.drives_all && engine->mode == ENGINE_RUNNING && !run->drives_children)
      wake_children(run);
  }
  if (has_work(run)) drive(run);
  if (was_on_trial && !run->on_trial && run->stage == RUN_READY) pump_ready(run, may_retry);
}

// It must not wait for a delivery, whose receiver may be stale too, and waiting for one to it.
static void pump_stale(Run *run, bool may_retry) {
  run_abandon_deliveries(run);
  if (run->open || !(run->watches || (run->driven && may_retry))) return;
  attempts_free(&run->finished);
  run_load(run, false);
}

void run_pump(Run *run) {
  if (run->pumping || run->stage == RUN_LOADING || run->stage == RUN_COMMITTING) return;
  if (run->engine->mode == ENGINE_DEAD) return;
  run->pumping = true;
  if (run->is_forfeit) {
    run->is_forfeit = false;
    run->stage = RUN_STALE;
    buffer_truncate(&run->decision.attempts, 0);
  }
  bool may_retry = time_to_retry(run) <= 0;
  if (run->stage == RUN_READY) {
    pump_ready(run, may_retry);
    if (run->stage == RUN_READY && run->is_doubted && !run_is_kept(run))
      run_compare_with_store(run);
  } else {
    pump_stale(run, may_retry);
  }
  run->pumping = false;
  if (run->stage == RUN_READY || run->stage == RUN_STALE) rest(run);
}
