// See view.h.
#include "api/view.h"

#include "base/text.h"

// The phase that a step has come to.
static Phase latest_phase(const Instance *step) {
  if (step->tracks[PHASE_COMPENSATE]) return PHASE_COMPENSATE;
  return step->tracks[PHASE_CONFIRM] ? PHASE_CONFIRM : PHASE_ACTION;
}

static const char *step_status(const RunState *state, const Track *track, Phase phase) {
  static const char *const DONE[PHASE_COUNT] = {NULL, "completed", "compensated", "confirmed"};
  static const char *const BUSY[PHASE_COUNT] = {NULL, "running", "compensating", "confirming"};
  if (track->is_letter) return "stuck";
  switch (track->stage) {
  case STAGE_DONE: return track->skipped ? "skipped" : DONE[phase];
  case STAGE_FAILED: return "failed";
  case STAGE_HELD: return "held";
  case STAGE_PAUSED: return "paused";
  case STAGE_SLEEPING:
  case STAGE_LISTENING:
  case STAGE_DEFERRED: return "waiting";
  case STAGE_IDLE:
    if (phase == PHASE_ACTION && state->failure.kind && !track->detached) return "cancelled";
    return BUSY[phase];
  default: return BUSY[phase];
  }
}

static void add_failure(Buffer *out, const Slice *step, const Failure *failure) {
  json_add_name(out, "failure");
  buffer_add_char(out, '{');
  if (step) json_add_string_member(out, "step", *step);
  json_add_string_member(out, "kind", slice_of(FAILURE_KIND_NAMES[failure->kind]));
  json_add_string_member(out, "code", failure->code);
  json_add_string_member(out, "message", failure->message);
  buffer_add_char(out, '}');
}

static void add_step(Buffer *out, const RunState *state, const Instance *step) {
  Phase phase = latest_phase(step);
  const Track *track = instance_track(step, phase);
  json_separate(out);
  buffer_add_char(out, '{');
  json_add_string_member(out, "path", step->path);
  json_add_string_member(out, "status", slice_of(step_status(state, track, phase)));
  json_add_integer_member(out, "attempts", instance_track(step, PHASE_ACTION)->attempts);
  if (phase != PHASE_ACTION) {
    json_add_string_member(out, "phase", slice_of(PHASE_NAMES[phase]));
    json_add_integer_member(out, "phase_attempts", track->attempts);
  }
  if (track->detached) json_add_raw_member(out, "detached", SLICE("true"));
  if (track->stage == STAGE_HELD) json_add_string_member(out, "held_for", track->awaited);
  if (track->stage != STAGE_DONE && track->failure.kind) add_failure(out, NULL, &track->failure);
  bool waits = track->stage >= STAGE_BACKOFF && track->stage <= STAGE_DEFERRED;
  if (track->wake_at && (waits || track->stage == STAGE_PARKED))
    json_add_time_member(out, "wake_at", track->wake_at);
  buffer_add_char(out, '}');
}

// The output function is shown only while it is a dead letter.
static bool is_shown(const Instance *instance) {
  const Track *action = instance_track(instance, PHASE_ACTION);
  return !instance->children_reached && !action->is_output;
}

static void add_owed(Buffer *out, const RunState *state) {
  json_add_raw_member(out, "owed", SLICE("["));
  for (Slice paths = state->owed, path; slice_next_entry(&paths, &path);) {
    if (instance_track(state_find(state, path), PHASE_COMPENSATE)->stage == STAGE_DONE) continue;
    json_separate(out);
    json_add_string(out, path);
  }
  buffer_add_char(out, ']');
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
    add_failure(out, &state->failed_path, &state->failure);
  else
    json_add_raw_member(out, "failure", ABSENT);
  json_add_raw_member(out, "steps", SLICE("["));
  for (const Instance *step = state->instances; step; step = step->hh.next)
    if (is_shown(step)) add_step(out, state, step);
  buffer_add_char(out, ']');
  if (state->owed.data && !state->ended_at) add_owed(out, state);
  if (state->stepping && !state->ended_at) json_add_raw_member(out, "stepping", SLICE("true"));
  json_add_time_member(out, "created_at", state->created_at);
  json_add_time_member(out, "ended_at", state->ended_at);
  buffer_add_char(out, '}');
}
