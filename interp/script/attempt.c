// See attempt.h.
#include "script/attempt.h"

#include "script/library.h"
#include "script/stepping.h"

#include <stdlib.h>

static thread_local Execution *running;

Execution *execution_running() {
  return running;
}

static Version *version_of(const Execution *execution) {
  return CONTAINER_OF(execution->attempt->program, Version, program);
}

static int64_t execution_time_left(const Execution *execution) {
  Clock *clock = version_of(execution)->library->clock;
  return execution->deadline - clock->steady(clock);
}

static void execution_free(Execution *execution) {
  http_call_free(&execution->call);
  free(execution);
}

static void finish(Execution *execution) {
  Attempt *attempt = execution->attempt;
  execution_free(execution);
  attempt->finished(attempt);
}

static void take_outcome(Execution *execution, FiberResult how) {
  Sandbox *sandbox = version_of(execution)->sandbox;
  Outcome *outcome = &execution->attempt->outcome;
  if (how == FIBER_RETURNED) {
    sandbox_end(sandbox, &execution->fiber, how, &outcome->result, 1);
    return;
  }
  enum { MESSAGE, KIND, CODE, DETAIL, RETRY_AFTER, PARTS };
  Buffer parts[PARTS] = {};
  sandbox_end(sandbox, &execution->fiber, how, parts, PARTS);
  FailureKind kind = (FailureKind)number_of_name(FAILURE_KIND_NAMES, buffer_slice(&parts[KIND]));
  outcome->kind = kind ? kind : FAILURE_BUG;
  outcome->message = parts[MESSAGE];
  outcome->code = parts[CODE];
  buffer_free(&outcome->detail);
  outcome->detail = parts[DETAIL];
  if (parts[RETRY_AFTER].data)
    outcome->retry_after_ms = strtoll(parts[RETRY_AFTER].data, nullptr, 10);
  buffer_free(&parts[KIND]);
  buffer_free(&parts[RETRY_AFTER]);
}

// Ends the function where it stands. An error raised in it instead could be caught.
static void cut_short(Execution *execution) {
  sandbox_discard(version_of(execution)->sandbox, &execution->fiber);
  finish(execution);
}

// False, with the outcome set, if the call that the script has made must not leave.
static bool may_send(Execution *execution) {
  Attempt *attempt = execution->attempt;
  Outcome *outcome = &attempt->outcome;
  if (execution->call.timeout_ms <= 0) { // it has caught a timeout, and gone on calling
    outcome->kind = FAILURE_TIMEOUT;
    buffer_add_text(&outcome->code, "out_of_time");
    buffer_printf(&outcome->message, "the attempt used up its timeout of %lld ms",
                  (long long)attempt->place.node->policies[attempt->phase].timeout_ms);
    return false;
  }
  FaultKind fault = execution->call.fault.kind;
  if (fault == FAULT_BUG) {
    outcome->kind = FAILURE_BUG;
    buffer_add_text(&outcome->code, INJECTED_CODE);
    buffer_add_text(&outcome->message, INJECTED_MESSAGE);
    return false;
  }
  if (fault || gates_admit(attempt->gates, execution->call.service)) return true;
  buffer_add_slice(&outcome->held_for, execution->call.service);
  return false;
}

static void note_reply(Execution *execution) {
  Attempt *attempt = execution->attempt;
  const HttpCall *call = &execution->call;
  ledger_note_delivery(&attempt->ledger, call->sends, call->status != 0);
  redaction_learn(&attempt->redaction, call->body);
  redaction_learn(&attempt->redaction, buffer_slice(&call->reply_body));
  if (attempt->state->stepping) describe_call(&attempt->outcome.detail, call);
}

static void on_reply(HttpCall *call);

static void send_call(Execution *execution) {
  Transport *transport = version_of(execution)->library->transport;
  execution->call.timeout_ms = execution_time_left(execution);
  if (!may_send(execution)) {
    ledger_note_delivery(&execution->attempt->ledger, 0, false);
    cut_short(execution);
    return;
  }
  execution->call.done = on_reply;
  execution->call_is_out = true;
  transport->send(transport, &execution->call);
}

static void resume(Execution *execution, int arguments) {
  Clock *clock = version_of(execution)->library->clock;
  int results;
  running = execution;
  FiberResult how = fiber_resume(&execution->fiber, arguments, &results);
  bool suspended = how == FIBER_YIELDED || how == FIBER_PAUSED;
  if (!suspended) take_outcome(execution, how);
  running = nullptr;
  if (suspended && execution->is_over)
    cut_short(execution);
  else if (how == FIBER_YIELDED)
    send_call(execution);
  else if (how == FIBER_PAUSED)
    clock->start(clock, &execution->next_turn, 0);
  else
    finish(execution);
}

static void on_reply(HttpCall *call) {
  Execution *execution = CONTAINER_OF(call, Execution, call);
  execution->call_is_out = false;
  note_reply(execution);
  resume(execution, 0);
}

static void on_next_turn(Timer *timer) {
  resume(CONTAINER_OF(timer, Execution, next_turn), 0);
}

void attempt_start(Runner *runner, Attempt *attempt) {
  Clock *clock = CONTAINER_OF(runner, Library, runner)->clock;
  Execution *execution = attempt->runner_data = NEW(Execution);
  execution->attempt = attempt;
  execution->deadline =
      clock->steady(clock) + attempt->place.node->policies[attempt->phase].timeout_ms;
  execution->next_turn.fire = on_next_turn;
  sandbox_begin(version_of(execution)->sandbox, &execution->fiber, "attempt");
  execution->fiber.preemptible = attempt->phase != PHASE_NONE;
  resume(execution, 0);
}

void attempt_abandon(Runner *runner, Attempt *attempt) {
  Library *library = CONTAINER_OF(runner, Library, runner);
  Execution *execution = attempt->runner_data;
  if (execution->call_is_out) library->transport->cancel(library->transport, &execution->call);
  library->clock->stop(library->clock, &execution->next_turn);
  sandbox_discard(version_of(execution)->sandbox, &execution->fiber);
  execution_free(execution);
}
