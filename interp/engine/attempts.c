// Starts what a run has decided on and committed: attempts, questions, and deliveries of notes.
// All three come back through the run's `finished` list.
#include "engine/scheduler.h"

#include <stdlib.h>
#include <utlist.h>

typedef struct {
  Attempt attempt;
  Run *run;
} RunAttempt;

void attempts_free(Attempt **list) {
  Attempt *attempt, *next;
  DL_FOREACH_SAFE (*list, attempt, next) {
    Outcome *outcome = &attempt->outcome;
    Buffer *owned[] = {&outcome->result,        &outcome->code,   &outcome->message,
                       &outcome->detail,        &outcome->logs,   &outcome->held_for,
                       &outcome->notices,       &outcome->signal, &outcome->labels,
                       &attempt->ledger.entries};
    redaction_free(&attempt->redaction);
    for (size_t i = 0; i < COUNT_OF(owned); i++) buffer_free(owned[i]);
    free(CONTAINER_OF(attempt, RunAttempt, attempt));
  }
  *list = nullptr;
}

void run_abandon_deliveries(Run *run) {
  Messenger *messenger = run->engine->options.messenger;
  Attempt *attempt, *next;
  DL_FOREACH_SAFE (run->open, attempt, next) {
    if (!attempt->note) continue;
    messenger->abandon(messenger, attempt);
    DL_DELETE(run->open, attempt);
    DL_APPEND(run->finished, attempt);
  }
}

void run_abandon_attempts(Run *run) {
  Runner *runner = run->engine->options.runner;
  Attempt *attempt;
  run_abandon_deliveries(run);
  DL_FOREACH (run->open, attempt) runner->abandon(runner, attempt);
}

static void on_finished(Attempt *attempt) {
  Run *run = CONTAINER_OF(attempt, RunAttempt, attempt)->run;
  if (attempt->note && attempt->outcome.deferred) {
    Clock *clock = run->engine->options.clock;
    attempt->note->is_taken = false;
    attempt->note->is_repeat = true;
    run->notes_wait_until = clock->steady(clock) + STORE_RETRY_MS;
  }
  DL_DELETE(run->open, attempt);
  DL_APPEND(run->finished, attempt);
  run_pump(run);
}

static Attempt *open_attempt(Run *run) {
  RunAttempt *owned = NEW(RunAttempt);
  Attempt *attempt = &owned->attempt;
  owned->run = run;
  attempt->program = run->program;
  attempt->state = &run->state;
  attempt->state_number = run->state_number;
  attempt->gates = &run->engine->gates;
  attempt->callback_address = run->engine->options.callback_address;
  attempt->redaction.names = run->engine->options.redacted;
  attempt->finished = on_finished;
  DL_APPEND(run->open, attempt);
  return attempt;
}

static void start_task(Run *run, const Task *task) {
  Attempt *attempt = open_attempt(run);
  const Plan *plan = &run->program->plan;
  Slice path = task->place.path;
  attempt->place = task->place.node ? task->place : plan_find(plan, path);
  if (!attempt->place.node) attempt->place = (Place){plan->nodes, SLICE("")};
  attempt->phase = task->phase;
  attempt->question = task->question;
  attempt->viewpoint = task->phase ? task->phase : task->viewpoint;
  attempt->event = task->event;
  if (task->phase) {
    const Track *track = instance_track(state_find(&run->state, path), task->phase);
    attempt->ledger = (Ledger){run->state.id, path, task->phase, track};
  }
  run->engine->options.runner->start(run->engine->options.runner, attempt);
}

void run_start_tasks(Run *run, Buffer *tasks) {
  FOR_EACH (const Task, task, *tasks) start_task(run, task);
  buffer_truncate(tasks, 0);
}

void run_send_notes(Run *run) {
  const EngineOptions *options = &run->engine->options;
  if (options->clock->steady(options->clock) < run->notes_wait_until) return;
  for (Note *note = run->state.notes; note; note = note->next) {
    if (note->is_taken || note->number != note->link->delivered + 1) continue;
    note->is_taken = true;
    Attempt *attempt = open_attempt(run);
    attempt->note = note;
    options->messenger->deliver(options->messenger, attempt);
  }
}
