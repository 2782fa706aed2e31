// Whose a run is, where several nodes share the store. See store.h. With one node, no run has an
// owner or is ever doubted.
//
// Nothing is sent before its commit, so nodes may race for a run that has no owner: the loser has
// only thought, and loads the run again.
#include "engine/scheduler.h"

bool run_is_kept(const Run *run) {
  return run->owner && run->owner == run->engine->options.store->node.epoch;
}

bool run_is_foreign(const Run *run) {
  return run->owner && !run_is_kept(run);
}

bool engine_is_halting(const Engine *engine) {
  return engine->mode == ENGINE_HALTING || (engine->mode == ENGINE_DRAINING && engine->hands_over);
}

// One that queues for a lock is woken by whichever node frees that.
bool run_is_worth_keeping(const Run *run) {
  const RunState *state = &run->state;
  const EngineOptions *options = &run->engine->options;
  if (state->open_attempts || state->notes) return true;
  if (engine_is_halting(run->engine) || run->program->unusable.data ||
      state->lock_stage == LOCK_QUEUED || state_is_finished(state))
    return false;
  if (!options->drives_all) return !state_is_settled(state); // it has its own services
  return run->decision.wake_at - options->clock->now(options->clock) < PARK_AFTER_MS;
}

void run_doubt(Run *run) {
  run->is_doubted = store_is_shared(run->engine->options.store);
}

void run_stop_doubting(Run *run) {
  if (!run->is_doubted) return;
  run->is_doubted = false;
  for (Watch *watch = run->watches; watch; watch = watch->next) watch->is_newer = false;
}

void engine_list_followed(const Engine *engine, Buffer *sightings) {
  for (const Run *run = engine->runs; run; run = run->hh.next) {
    if (run->stage != RUN_READY || !run->watches || run_is_kept(run)) continue;
    Sighting seen = {run->state.id, run->state.seq, run->owner};
    buffer_add(sightings, &seen, sizeof seen);
  }
}

void engine_look_again(Engine *engine, Uuid id) {
  Run *run = run_find(engine, id);
  if (!run) return;
  run_doubt(run);
  run_pump(run);
}

void engine_expect(Engine *engine, int64_t wake_at) {
  if (engine->options.drives_all) waker_expect(&engine->waker, wake_at);
}

// All are dropped before any is pumped, which could give another run a reason to go on.
void engine_lose_lease(Engine *engine) {
  Run *run, *next;
  HASH_ITER (hh, engine->runs, run, next) {
    run->is_forfeit = run->owner || run->open || run->stage == RUN_COMMITTING;
    run_abandon_attempts(run);
    attempts_free(&run->open);
  }
  HASH_ITER (hh, engine->runs, run, next) run_pump(run);
}

void engine_set_hand_over(Engine *engine, bool hands_over) {
  engine->hands_over = hands_over;
}
