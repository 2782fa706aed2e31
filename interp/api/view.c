// See view.h.
#include "api/view.h"

#include "base/text.h"

static const char *step_status(const RunState *state, const Instance *step) {
  const Track *action = instance_track(step, PHASE_ACTION);
  const Track *compensation = instance_track(step, PHASE_COMPENSATE);
  if (compensation->stage == STAGE_DONE) return "compensated";
  if (compensation->stage == STAGE_PARKED) return "stuck";
  if (compensation->attempts) return "compensating";
  switch (action->stage) {
  case STAGE_DONE: return "completed";
  case STAGE_FAILED: return "failed";
  case STAGE_SLEEPING: return "waiting";
  case STAGE_IDLE: return state->failure.kind ? "cancelled" : "running";
  default: return "running";
  }
}

static void add_failure(Buffer *out, const char *name, Slice step, const Failure *failure) {
  json_add_name(out, name);
  buffer_add_char(out, '{');
  if (step.data) json_add_string_member(out, "step", step);
  json_add_string_member(out, "kind", slice_of(FAILURE_KIND_NAMES[failure->kind]));
  json_add_string_member(out, "code", failure->code);
  json_add_string_member(out, "message", failure->message);
  buffer_add_char(out, '}');
}

static void add_step(Buffer *out, const RunState *state, const Instance *step) {
  const Track *action = instance_track(step, PHASE_ACTION);
  const Track *compensation = instance_track(step, PHASE_COMPENSATE);
  json_separate(out);
  buffer_add_char(out, '{');
  json_add_string_member(out, "path", step->path);
  json_add_string_member(out, "status", slice_of(step_status(state, step)));
  json_add_integer_member(out, "attempts", action->attempts);
  if (compensation->attempts)
    json_add_integer_member(out, "compensation_attempts", compensation->attempts);
  const Track *latest = compensation->attempts ? compensation : action;
  if (latest->stage != STAGE_DONE && latest->failure.kind)
    add_failure(out, "failure", ABSENT, &latest->failure);
  if (latest->stage == STAGE_BACKOFF || latest->stage == STAGE_SLEEPING)
    json_add_time_member(out, "wake_at", latest->wake_at);
  buffer_add_char(out, '}');
}

void view_add_run(Buffer *out, const RunState *state) {
  buffer_add_char(out, '{');
  json_add_string_member(out, "id", slice_of(uuid_format(state->id).text));
  json_add_string_member(out, "saga", state->saga);
  json_add_string_member(out, "version", state->version);
  json_add_string_member(out, "key", state->key);
  json_add_string_member(out, "status", slice_of(STATUS_NAMES[state_status(state)]));
  json_add_raw_member(out, "input", state->input);
  json_add_raw_member(out, "output", state->output);
  if (state->failure.kind)
    add_failure(out, "failure", state->failed_path, &state->failure);
  else
    json_add_raw_member(out, "failure", ABSENT);
  json_add_raw_member(out, "steps", SLICE("["));
  for (const Instance *step = state->instances; step; step = step->hh.next)
    if (!step->children_reached) add_step(out, state, step);
  buffer_add_char(out, ']');
  json_add_time_member(out, "created_at", state->created_at);
  json_add_time_member(out, "ended_at", state->ended_at);
  buffer_add_char(out, '}');
}
