// A run's dealings with the store: loading it, and committing what has been decided.
//
// A commit that does not succeed drops everything that was decided. The run waits for its open
// attempts, forgets their outcomes and is loaded again, which is exactly what follows a crash.
#include "engine/scheduler.h"

#include "base/log.h"
#include "engine/redact.h"

static void submit(Run *run, RunStage stage) {
  run->stage = stage;
  if (run->request.kind != STORE_LOCK) run_stop_doubting(run);
  run->engine->options.store->submit(run->engine->options.store, &run->request);
}

static void try_again_later(Run *run) {
  Clock *clock = run->engine->options.clock;
  run->not_before = clock->steady(clock) + STORE_RETRY_MS;
}

// Loading

// The run stays in the store as it is, for an engine that can load it.
static void leave_in_store(Run *run, const char *why) {
  log_line("ERROR", "run %s cannot go on: %s", uuid_format(run->state.id).text, why);
  run->driven = false;
  watches_fail(run, WATCH_FAILED, why);
}

void run_find_program(Run *run, Slice source) {
  Runner *runner = run->engine->options.runner;
  Buffer error = {};
  if (!run->program) run->program = runner->acquire(runner, run->state.version, source, &error);
  if (error.data) leave_in_store(run, error.data);
  buffer_free(&error);
}

static void restore(Run *run, const StoreLoad *load) {
  state_free(&run->state);
  state_init(&run->state, load->id);
  run->state_number = ++run->engine->states_made;
  run_weigh(run, load->run.events.size);
  if (!state_replay(&run->state, buffer_slice(&load->run.events))) {
    leave_in_store(run, "its journal is damaged");
    return;
  }
  if (run->program &&
      !slice_equal(run->program->version, run->state.version)) { // a migration was lost
    run->engine->options.runner->release(run->engine->options.runner, run->program);
    run->program = nullptr;
  }
  state_resume_asking(&run->state, load->wake_at);
  run->owner = load->owner;
  run->stage = RUN_READY;
  run->recovering = true;
  run->stored_status = STATUS_NONE;
  run->reported_status = state_status(&run->state);
  run->has_turn = false;
  run->asks_for_turn |= run->state.lock_stage == LOCK_QUEUED;
  for (Note *note = run->state.notes; note; note = note->next) note->is_repeat = true;
  if (!load->with_source) return;
  run_find_program(run, load->run.source.data ? buffer_slice(&load->run.source) : SLICE(""));
}

// It stays stale unless it is unchanged, or is still only to be looked at.
static void compare(Run *run, const StoreLoad *load) {
  bool was_foreign = run_is_foreign(run);
  bool is_same = load->seq == run->state.seq && load->owner == run->owner;
  run->owner = load->owner;
  run->asks_for_turn |= run->state.lock_stage == LOCK_QUEUED;
  if (!is_same && !(was_foreign && run_is_foreign(run))) return;
  Slice events = buffer_slice(&load->run.events);
  int64_t seq = load->run.from_seq;
  for (Event event; event_decode(&events, &event);)
    if (++seq > run->state.seq) state_apply(&run->state, &event);
  run->stage = RUN_READY;
}

static void on_loaded(StoreRequest *request) {
  Run *run = CONTAINER_OF(request, Run, request);
  run->stage = RUN_STALE;
  if (request->result != STORE_OK) {
    watches_fail(run, WATCH_FAILED, request->error.data);
    try_again_later(run);
  } else if (request->load.found && request->load.after_seq) {
    compare(run, &request->load);
  } else if (request->load.found) {
    restore(run, &request->load);
  } else {
    run->driven = false;
    watches_fail(run, WATCH_NOT_FOUND, nullptr);
  }
  store_request_clear(request);
  run_pump(run);
}

void run_load(Run *run, bool with_source) {
  run->request = (StoreRequest){STORE_LOAD, .load = {run->state.id, .with_source = with_source},
                                .done = on_loaded};
  submit(run, RUN_LOADING);
}

void run_compare_with_store(Run *run) {
  run->request =
      (StoreRequest){STORE_LOAD, .load = {run->state.id, run->state.seq}, .done = on_loaded};
  submit(run, RUN_LOADING);
}

// Locks

static StoreLock lock_of(const RunState *state) {
  return (StoreLock){state->lock, state_lock_level(state), state->lock_stage != LOCK_UNWANTED,
                     state->lock_stage == LOCK_HELD};
}

static void learn_holder(Run *run, const StoreLock *lock) {
  Engine *engine = run->engine;
  run->has_turn = lock->is_held && uuid_equal(lock->holder, run->state.id);
  if (!lock->is_held || lock->is_wanted) return;
  const Run *next = run_find(engine, lock->holder);
  bool wakes_parked = engine->options.drives_all && engine->mode == ENGINE_RUNNING;
  if (wakes_parked || (next && next->driven)) run_wake(engine, lock->holder);
}

static void on_turn_told(StoreRequest *request) {
  Run *run = CONTAINER_OF(request, Run, request);
  if (request->result == STORE_OK) {
    learn_holder(run, &request->lock);
  } else {
    run->asks_for_turn = true;
    try_again_later(run);
  }
  run->stage = request->result == STORE_OK ? RUN_READY : RUN_STALE;
  store_request_clear(request);
  run_pump(run);
}

void run_ask_for_turn(Run *run) {
  run->asks_for_turn = false;
  run->request = (StoreRequest){STORE_LOCK, .lock = lock_of(&run->state), .done = on_turn_told};
  submit(run, RUN_LOADING);
}

// Committing

static void after_failed_commit(Run *run, const StoreRequest *request) {
  const char *error = request->error.data ? request->error.data : "the run was changed elsewhere";
  run->stage = RUN_STALE;
  buffer_truncate(&run->decision.attempts, 0);
  if (request->result == STORE_KEY_TAKEN) {
    Run *holder = run_obtain(run->engine, request->append.key_holder);
    run->driven = false;
    run_doubt(holder);
    watches_redirect(run, holder);
    run_pump(holder);
    return;
  }
  if (request->result == STORE_CONFLICT && request->append.from_seq) { // another node was first
    watches_take_back_delivered(run);
    return;
  }
  try_again_later(run); // even a start may be there after all
  run->asks_for_turn |=
      request->append.lock.value.data != nullptr; // and the next may have its turn
  if (request->append.from_seq == 0)
    watches_fail(run, WATCH_FAILED, error);
  else
    watches_fail_delivered(run, error);
}

static void on_committed(StoreRequest *request) {
  Run *run = CONTAINER_OF(request, Run, request);
  Reporter *reporter = run->engine->options.reporter;
  if (request->result == STORE_OK) {
    if (request->append.lock.value.data) learn_holder(run, &request->append.lock);
    run->stage = RUN_READY;
    run->owner = request->append.kept_by;
    run->program->stored = true;
    reporter->committed(reporter,
                        &(Commit){&run->state, request->append.events, request->append.mail,
                                  run->stored_status != run->reported_status});
    run->reported_status = run->stored_status;
  } else {
    after_failed_commit(run, request);
  }
  run->decision.reports = false;
  Buffer *spent[] = {&run->decision.events, &run->decision.labels, &run->letters, &run->holds,
                     &run->mail};
  for (size_t i = 0; i < COUNT_OF(spent); i++) buffer_truncate(spent[i], 0);
  store_request_clear(request);
  run_pump(run);
}

static void list_holds(Run *run) {
  FOR_EACH_LIVE(track, &run->state)
  if (track->stage == STAGE_HELD && !slice_has_entry(buffer_slice(&run->holds), track->awaited))
    buffer_add(&run->holds, track->awaited.data, track->awaited.size + 1);
}

// Letters are listed without their runs, so they are masked now.
static Failure masked_failure(Run *run, const Track *track) {
  Redaction redaction = {run->engine->options.redacted};
  Failure failure = track->failure;
  redaction_learn_run(&redaction, &run->state, track->instance->path);
  redact_failure(&redaction, &failure, &run->state.arena);
  redaction_free(&redaction);
  return failure;
}

static void list_changed_letters(Run *run, int64_t from_seq) {
  for (const Track *track = run->state.relisted; track && track->listed_seq > from_seq;
       track = track->relisted_after) {
    const Node *node = plan_find(&run->program->plan, track->instance->path).node;
    Failure failure = masked_failure(run, track);
    Letter letter = {.saga = run->state.saga,
                     .step = track->instance->path,
                     .pattern = node && node->looped ? node->path : ABSENT,
                     .phase = slice_of(PHASE_NAMES[track->phase]),
                     .kind = track->is_letter ? slice_of(FAILURE_KIND_NAMES[track->failure.kind])
                                              : ABSENT,
                     .code = failure.code,
                     .message = failure.message,
                     .parked_at = track->parked_at,
                     .redrive_at = track->stage == STAGE_PARKED ? track->wake_at : 0};
    buffer_add(&run->letters, &letter, sizeof letter);
  }
}

void run_commit(Run *run, int64_t from_seq) {
  RunState *state = &run->state;
  Reporter *reporter = run->engine->options.reporter;
  Slice events = buffer_slice(&run->decision.events);
  run_weigh(run, run->bytes + events.size);
  if (state->holds_seq > from_seq) list_holds(run);
  list_changed_letters(run, from_seq);
  if (run->decision.reports) reporter->compose(reporter, state, events, &run->mail);
  Status status = state_status(state);
  bool lock_matters = state->lock_seq > from_seq || state->lock_stage == LOCK_QUEUED;
  int64_t wake_at = state->open_attempts || state->notes ? WAKE_AT_RECOVERY : run->decision.wake_at;
  int64_t finished_at = state_is_finished(state) ? state->ended_at : 0;
  bool is_new_child =
      from_seq == 0 && state->parent && uuid_parse(slice_of(state->parent->run.text), &run->parent);
  StoreAppend append = {
      .id = state->id,
      .from_seq = from_seq,
      .to_seq = state->seq,
      .events = events,
      .status = STATUS_NAMES[status],
      .wake_at = wake_at,
      .finished_at = finished_at,
      .row_changed = lock_matters || run->migrated || status != run->stored_status ||
                     wake_at != run->stored_wake_at || finished_at != run->stored_finished_at,
      .parent = is_new_child ? uuid_slice(&run->parent) : ABSENT,
      .saga = state->saga,
      .version = state->version,
      .key = state->key,
      .source = run->program->stored ? ABSENT : run->program->source,
      .holds_changed = state->holds_seq > from_seq,
      .letters = buffer_slice(&run->letters),
      .holds = buffer_slice(&run->holds),
      .mail = buffer_slice(&run->mail),
      .labels = buffer_slice(&run->decision.labels),
      .lock = lock_matters ? lock_of(state) : (StoreLock){ABSENT},
      .is_alone = HASH_COUNT(run->engine->runs) == 1,
      .owner = run->owner,
      .keeps = run_is_worth_keeping(run),
  };
  run->migrated = false;
  run->stored_status = status;
  run->stored_wake_at = wake_at;
  run->stored_finished_at = finished_at;
  run->request = (StoreRequest){STORE_APPEND, .append = append, .done = on_committed};
  submit(run, RUN_COMMITTING);
}
