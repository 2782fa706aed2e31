// See view.h.
#include "api/view.h"

#include "base/text.h"

// It has an arena only if there is something to mask.
typedef struct {
  Redaction redaction;
  Arena arena;
} Mask;

static void mask_init(Mask *mask, Slice names, const RunState *state) {
  mask->redaction = (Redaction){names};
  if (!names.size) return;
  arena_init(&mask->arena);
  redaction_learn_run(&mask->redaction, state, ABSENT);
}

static void mask_free(Mask *mask) {
  if (mask->redaction.names.size) arena_free(&mask->arena);
  redaction_free(&mask->redaction);
}

static void add_masked_text(Buffer *out, const char *name, Slice text, Mask *mask) {
  json_add_string_member(out, name, redaction_of_text(&mask->redaction, text, &mask->arena));
}

static void add_masked_json(Buffer *out, const char *name, Slice json, Mask *mask) {
  json_add_raw_member(out, name, redaction_of_json(&mask->redaction, json, &mask->arena));
}

void view_add_text(Buffer *out, const char *name, Slice text, Redaction *redaction) {
  Arena arena;
  arena_init(&arena);
  json_add_string_member(out, name, redaction_of_text(redaction, text, &arena));
  arena_free(&arena);
}

void view_add_events(Buffer *out, JournalPart part, Redaction *redaction) {
  Arena arena;
  arena_init(&arena);
  Event event;
  for (Slice all = redaction->names.size ? part.events : ABSENT; event_decode(&all, &event);)
    redaction_learn_event(redaction, &event);
  for (int64_t seq = part.first; seq <= part.last && event_decode(&part.events, &event); seq++) {
    if (seq <= part.after) continue;
    redact_event(redaction, &event, &arena);
    json_separate(out);
    event_add_entry(out, &event, seq);
  }
  arena_free(&arena);
}

// The phase that a step has come to.
static Phase latest_phase(const Instance *step) {
  const Visit *visit = step->parent ? step->parent->visit : nullptr;
  if (visit && visit->phase && step->tracks[visit->phase]) return visit->phase;
  if (step->tracks[PHASE_COMPENSATE]) return PHASE_COMPENSATE;
  return step->tracks[PHASE_CONFIRM] ? PHASE_CONFIRM : PHASE_ACTION;
}

static const char *step_status(const Instance *step, Phase phase) {
  static const char *const DONE[PHASE_COUNT] = {nullptr, "completed", "compensated", "confirmed"};
  static const char *const BUSY[PHASE_COUNT] = {nullptr, "running", "compensating", "confirming"};
  const Track *track = instance_track(step, phase);
  if (step->passed) return "skipped";
  if (step->caught && step->children) return "failed";
  if (track->is_letter || (step->child && step->child->stuck)) return "stuck";
  switch (track->stage) {
  case STAGE_DONE: return track->skipped ? "skipped" : DONE[phase];
  case STAGE_FAILED: return "failed";
  case STAGE_HELD: return "held";
  case STAGE_PAUSED: return "paused";
  case STAGE_SLEEPING:
  case STAGE_LISTENING:
  case STAGE_PENDING:
  case STAGE_DEFERRED: return "waiting";
  case STAGE_IDLE:
    if (phase == PHASE_ACTION && step->stopped && !track->detached)
      return step->caught ? "failed" : "cancelled";
    return BUSY[phase];
  default: return BUSY[phase];
  }
}

static void add_failure(Buffer *out, const Slice *step, const Failure *failure, Mask *mask) {
  json_add_name(out, "failure");
  buffer_add_char(out, '{');
  if (step) json_add_string_member(out, "step", *step);
  json_add_string_member(out, "kind", slice_of(FAILURE_KIND_NAMES[failure->kind]));
  add_masked_text(out, "code", failure->code, mask);
  add_masked_text(out, "message", failure->message, mask);
  buffer_add_char(out, '}');
}

static const Failure *failure_of_step(const Instance *step, const Track *track) {
  if (step->child && step->child->stuck) return &step->child->failure;
  return track->stage != STAGE_DONE && track->failure.kind ? &track->failure : step->caught;
}

static void add_step(Buffer *out, const Instance *step, bool steers, Mask *mask) {
  Phase phase = latest_phase(step);
  const Track *track = instance_track(step, phase);
  json_separate(out);
  buffer_add_char(out, '{');
  json_add_string_member(out, "path", step->path);
  json_add_string_member(out, "status", slice_of(step_status(step, phase)));
  json_add_integer_member(out, "attempts", instance_track(step, PHASE_ACTION)->attempts);
  if (phase != PHASE_ACTION) {
    json_add_string_member(out, "phase", slice_of(PHASE_NAMES[phase]));
    json_add_integer_member(out, "phase_attempts", track->attempts);
  }
  if (steers) json_add_raw_member(out, "steers", SLICE("true"));
  if (track->detached) json_add_raw_member(out, "detached", SLICE("true"));
  if (track->stage == STAGE_PENDING) json_add_raw_member(out, "pending", SLICE("true"));
  if (track->stage == STAGE_HELD) json_add_string_member(out, "held_for", track->awaited);
  if (step->child) json_add_string_member(out, "child", slice_of(step->child->run.text));
  if (step->child && step->child->stuck) json_add_raw_member(out, "child_stuck", SLICE("true"));
  if (step->caught) json_add_raw_member(out, "caught", SLICE("true"));
  if (failure_of_step(step, track)) add_failure(out, nullptr, failure_of_step(step, track), mask);
  bool waits = track->stage >= STAGE_BACKOFF && track->stage <= STAGE_DEFERRED;
  if (track->wake_at && (waits || track->stage == STAGE_PARKED))
    json_add_time_member(out, "wake_at", track->wake_at);
  buffer_add_char(out, '}');
}

// Other nodes than steps and waits are shown when they are passed over, have caught a failure, or
// are a dead letter. The last goes for the output function and a wait for the lock too.
static bool is_shown(const RunState *state, const Instance *instance) {
  const Track *action = instance->tracks[PHASE_ACTION];
  if (state->steering && instance == state->steering->machine) return action && action->is_letter;
  if (instance->passed || instance->caught) return true;
  if (!action) return instance_track(instance, latest_phase(instance))->is_letter;
  if (action->is_output) return false;
  return action->is_letter || action->skipped ||
         !(instance->children || instance->ended[PHASE_ACTION]);
}

static void add_lock(Buffer *out, const RunState *state, Mask *mask) {
  json_add_raw_member(out, "lock", SLICE("{"));
  add_masked_text(out, "value", state->lock, mask);
  json_add_raw_member(out, "held", slice_of(state->lock_stage == LOCK_HELD ? "true" : "false"));
  buffer_add_char(out, '}');
}

static void add_parent(Buffer *out, const RunState *state) {
  json_add_raw_member(out, "parent", SLICE("{"));
  json_add_string_member(out, "id", slice_of(state->parent->run.text));
  json_add_string_member(out, "step", state->parent_step);
  buffer_add_char(out, '}');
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

static void add_labels(Buffer *out, const RunState *state, Mask *mask) {
  Buffer labels = {};
  buffer_add_char(&labels, '{');
  for (const RunLabel *label = state->labels; label; label = label->hh.next) {
    json_separate(&labels);
    json_add_string(&labels, label->name);
    buffer_add_char(&labels, ':');
    json_add_string(&labels, label->value);
  }
  buffer_add_char(&labels, '}');
  add_masked_json(out, "labels", buffer_slice(&labels), mask);
  buffer_free(&labels);
}

static void begin_run(Buffer *out, const RunState *state, Mask *mask) {
  buffer_add_char(out, '{');
  json_add_string_member(out, "id", slice_of(uuid_format(state->id).text));
  json_add_string_member(out, "saga", state->saga);
  json_add_string_member(out, "version", state->version);
  add_masked_text(out, "key", state->key, mask);
  json_add_string_member(out, "status", slice_of(STATUS_NAMES[state_status(state)]));
}

static void add_trouble(Buffer *out, const RunState *state, Mask *mask) {
  if (state->failure.kind)
    add_failure(out, &state->failed_path, &state->failure, mask);
  else
    json_add_raw_member(out, "failure", ABSENT);
  if (state->is_slow) json_add_raw_member(out, "slow", SLICE("true"));
}

void view_add_change(Buffer *out, const RunState *state, Slice redacted) {
  Mask mask;
  mask_init(&mask, redacted, state);
  begin_run(out, state, &mask);
  add_trouble(out, state, &mask);
  json_add_time_member(out, "at", state->changed_at);
  buffer_add_char(out, '}');
  mask_free(&mask);
}

static void add_what_applies(Buffer *out, const RunState *state, Mask *mask) {
  if (state->owed.data && !state->ended_at && (state->failure.kind || state->letters))
    add_owed(out, state);
  if (state->steering && state->steering->details.data)
    add_masked_json(out, "details", state->steering->details, mask);
  if (state->parent) add_parent(out, state);
  if (state->lock_stage != LOCK_UNWANTED) add_lock(out, state, mask);
  if (state->stepping && !state->ended_at) json_add_raw_member(out, "stepping", SLICE("true"));
  if (state->labels) add_labels(out, state, mask);
  if (state->lineage.trace.parent.data)
    json_add_string_member(out, "trace_id", trace_id_of(state->lineage.trace));
}

void view_add_run(Buffer *out, const RunState *state, Slice redacted) {
  Mask mask;
  mask_init(&mask, redacted, state);
  begin_run(out, state, &mask);
  add_masked_json(out, "input", state->input, &mask);
  add_masked_json(out, "output", state->output, &mask);
  add_trouble(out, state, &mask);
  json_add_raw_member(out, "steps", SLICE("["));
  for (const Instance *step = state->instances; step; step = step->hh.next)
    if (is_shown(state, step))
      add_step(out, step, state->steering && step == state->steering->machine, &mask);
  buffer_add_char(out, ']');
  add_what_applies(out, state, &mask);
  json_add_time_member(out, "created_at", state->created_at);
  json_add_time_member(out, "ended_at", state->ended_at);
  buffer_add_char(out, '}');
  mask_free(&mask);
}
