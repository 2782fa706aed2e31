// The engine's entry points. See engine.h.
#include "engine/scheduler.h"

#include <stdlib.h>

Engine *engine_new(EngineOptions options) {
  Engine *engine = NEW(Engine);
  engine->options = options;
  gates_start(&engine->gates);
  waker_init(&engine->waker, engine, options.max_active_runs / 4 + 1);
  engine_recover(engine);
  return engine;
}

void engine_free(Engine *engine) {
  Run *run, *next;
  HASH_ITER (hh, engine->runs, run, next) run_abandon(run);
  waker_free(&engine->waker);
  gates_free(&engine->gates);
  free(engine);
}

static void begin_run(Run *run, Program *program, Event start, Watch *watch) {
  Clock *clock = run->engine->options.clock;
  uint64_t secret[2] = {clock->random(clock), clock->random(clock)};
  start.type = EVENT_RUN_STARTED;
  start.saga = program->saga;
  start.version = program->version;
  start.secret = (Slice){(const char *)secret, sizeof secret};
  run->program = program;
  run->stage = RUN_READY;
  run->driven = true;
  run->start = &start;
  watch_attach(watch, run);
  run_pump(run);
}

const char *engine_limit_reached(const Engine *engine) {
  if (HASH_COUNT(engine->runs) >= engine->options.max_active_runs) return "active_runs";
  return engine->bytes >= engine->options.max_active_bytes ? "active_bytes" : nullptr;
}

void engine_start(Engine *engine, Program *program, Start start, Watch *watch) {
  if (engine->mode != ENGINE_RUNNING) {
    engine->options.runner->release(engine->options.runner, program);
    watch->done(watch, WATCH_DRAINING, nullptr, nullptr);
    return;
  }
  Clock *clock = engine->options.clock;
  uint64_t random[2] = {clock->random(clock), clock->random(clock)};
  engine->last_id = uuid_v7(clock->now(clock), random, engine->last_id);
  begin_run(run_obtain(engine, engine->last_id), program,
            (Event){.key = start.key,
                    .input = start.input,
                    .service = start.notify,
                    .stepping = start.stepping,
                    .rehearsal = start.rehearsal,
                    .lineage.trace = start.trace},
            watch);
}

bool engine_start_child(Engine *engine, Program *program, Uuid id, const Event *note,
                        Watch *watch) {
  if (run_find(engine, id)) return false;
  begin_run(run_obtain(engine, id), program,
            (Event){.input = note->input,
                    .run = note->run,
                    .path = note->path,
                    .lineage = note->lineage,
                    .blanks = note->blanks,
                    .rehearsal = note->rehearsal},
            watch);
  return true;
}

void engine_watch(Engine *engine, Uuid id, Watch *watch) {
  Run *run = run_obtain(engine, id);
  run_doubt(run);
  watch_attach(watch, run);
  run_pump(run);
}

void engine_rejoin(Engine *engine, Uuid id, Slice input, Watch *watch) {
  buffer_add_slice(&watch->expected_input, input);
  engine_watch(engine, id, watch);
}

void engine_set_mode(Engine *engine, EngineMode mode) {
  engine->mode = mode;
  Run *run, *next;
  HASH_ITER (hh, engine->runs, run, next) run_pump(run);
}

// Its callers still get their answer, if the node that takes it over is quick.
static bool is_being_handed_over(const Run *run) {
  Status status = run->watches ? state_status(&run->state) : STATUS_NONE;
  return run->engine->mode == ENGINE_DRAINING && run->engine->hands_over &&
         (status == STATUS_RUNNING || status == STATUS_COMPENSATING);
}

bool engine_is_busy(const Engine *engine) {
  for (const Run *run = engine->runs; run; run = run->hh.next)
    if (run->open || run->stage == RUN_LOADING || run->stage == RUN_COMMITTING ||
        is_being_handed_over(run))
      return true;
  return false;
}

size_t engine_active_runs(const Engine *engine) {
  return HASH_COUNT(engine->runs);
}

void engine_reconfigure(Engine *engine, int64_t slow_ms, Slice redacted) {
  engine->options.slow_ms = slow_ms;
  engine->options.redacted = redacted;
}

Gates *engine_gates(Engine *engine) {
  return &engine->gates;
}

void engine_recover(Engine *engine) {
  engine_expect(engine, WAKE_AT_RECOVERY);
}
