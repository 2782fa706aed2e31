// Parents and children. Each is a run of its own, and neither touches the other's state: they
// exchange notes, which are journaled at both ends, numbered, and so count once and in order.
//
// The parent's step is a task whose phases are delegated. The child answers its action with DONE or
// ROLLED_BACK, its confirm with CONFIRMED, and its compensation with ROLLED_BACK.
#include "base/trace.h"
#include "engine/turn.h"

static void send_note(Turn *turn, const Link *link, Slice path, Event event) {
  event.type = EVENT_NOTE_SENT;
  event.path = path;
  if (link) event.run = slice_of(link->run.text);
  event.number = link ? link->sent + 1 : 1;
  emit(turn, event);
}

void tell_parent(Turn *turn, Event event) {
  send_note(turn, turn->state->parent, ABSENT, event);
}

void tell_child(Turn *turn, const Instance *step, Event event) {
  if (event.phase) event.attempt = 1;
  send_note(turn, step->child, step->path, event);
}

// As a parent

void roll_child_back(Turn *turn, const Instance *step) {
  tell_child(turn, step,
             (Event){.note = NOTE_ROLL_BACK,
                     .phase = PHASE_COMPENSATE,
                     .failure = *state_stopped_by(turn->state, step->path, nullptr)});
}

static UuidText new_child_id(const Turn *turn) {
  const int64_t chance[] = {(int64_t)turn->input->random, turn->state->seq};
  Slice parts[] = {uuid_slice(&turn->state->id), {(const char *)chance, sizeof chance}};
  uint64_t random[2];
  memcpy(random, uuid_derive(parts, COUNT_OF(parts)).bytes, sizeof random);
  // After its parent's, so that one sweep for old runs can take both.
  int64_t earliest = uuid_time(turn->state->id) + 1;
  return uuid_format(
      uuid_v7(turn->input->now > earliest ? turn->input->now : earliest, random, (Uuid){}));
}

static bool may_start_child(Turn *turn, Place place) {
  FaultKind injected = track_of(turn, place, PHASE_ACTION)->injected;
  if (injected && injected <= FAULT_BUG) { // the others need a call
    record_failure(turn, place,
                   (Failure){(FailureKind)injected, SLICE(INJECTED_CODE), SLICE(INJECTED_MESSAGE)});
    return false;
  }
  if (turn->state->lineage.depth < turn->input->max_depth) return true;
  Buffer message = {};
  buffer_printf(&message, "the child would pass the limit of %lld levels of children",
                (long long)turn->input->max_depth);
  record_failure(turn, place, (Failure){FAILURE_BUG, SLICE("too_deep"), buffer_slice(&message)});
  buffer_free(&message);
  return false;
}

void start_child(Turn *turn, Place place, Slice input) {
  const RunState *state = turn->state;
  if (!may_start_child(turn, place)) return;
  Buffer locks = {};
  if (state->lineage.locks.data) buffer_add_slice(&locks, state->lineage.locks);
  if (state->lock.data) buffer_add(&locks, state->lock.data, state->lock.size + 1);
  Lineage lineage = {state->lineage.depth + 1,
                     state->lineage.bars_pivots || place.node->bars_pivots, buffer_slice(&locks),
                     state->lineage.trace};
  TraceText own = trace_of_run(state->id, state->id);
  if (!lineage.trace.parent.data) lineage.trace.parent = slice_of(own.text);
  UuidText id = new_child_id(turn);
  send_note(turn, nullptr, place.path,
            (Event){.note = NOTE_START,
                    .run = slice_of(id.text),
                    .phase = PHASE_ACTION,
                    .attempt = track_of(turn, place, PHASE_ACTION)->attempts + 1,
                    .saga = place.node->saga,
                    .input = input,
                    .lineage = lineage,
                    .rehearsal = state->rehearsal});
  buffer_free(&locks);
}

Progress await_child(Turn *turn, Place place, Phase phase) {
  const Instance *step = instance_of(turn, place);
  const Link *child = step->child;
  if (phase == PHASE_ACTION && child->pivot_asked && !child->pivot_allowed && may_pivot(turn)) {
    if (!step->is_pivot) emit(turn, (Event){EVENT_PIVOT_REACHED, .path = step->path});
    tell_child(turn, step, (Event){.note = NOTE_PIVOT_ALLOWED});
  }
  bool degrades = child->stuck && place.node->policies[phase].degrades[child->failure.kind];
  return degrades ? OWING : BLOCKING;
}

static void end_phase(Turn *turn, const Instance *step, Phase phase, Slice result) {
  if (instance_track(step, phase)->stage == STAGE_DELEGATED)
    emit(turn,
         (Event){EVENT_ATTEMPT_SUCCEEDED, .path = step->path, .phase = phase, .result = result});
}

// The child's own deadline or cancel is not its parent's, which may go on without it.
static Failure as_failure_of_step(Failure failure) {
  if (failure.kind == FAILURE_DEADLINE) failure.kind = FAILURE_TIMEOUT;
  if (failure.kind == FAILURE_CANCELLED) failure.kind = FAILURE_REJECTED;
  return failure;
}

// A child's output is journaled as its step's result, and need not be in the note too.
static void hear_from_child(Turn *turn, const Instance *step, Event note) {
  Slice output = note.output;
  note.output = ABSENT;
  emit(turn, note);
  if (note.note == NOTE_DONE) end_phase(turn, step, PHASE_ACTION, output);
  if (note.note == NOTE_CONFIRMED) end_phase(turn, step, PHASE_CONFIRM, ABSENT);
  if (note.note != NOTE_ROLLED_BACK) return;
  end_phase(turn, step, PHASE_COMPENSATE, ABSENT);
  if (instance_track(step, PHASE_ACTION)->stage == STAGE_DELEGATED)
    record_failure(turn, place_of(turn, step), as_failure_of_step(note.failure));
}

// A child that could not be started is as one that rolled back at once.
void record_delivery(Turn *turn, const Attempt *delivery) {
  if (delivery->outcome.deferred) return;
  Slice encoded = delivery->note->event;
  Event note;
  event_decode(&encoded, &note);
  emit(turn, (Event){EVENT_NOTE_DELIVERED, .run = note.run});
  if (!delivery->outcome.kind) return;
  hear_from_child(turn, state_find(turn->state, note.path),
                  (Event){EVENT_NOTE_RECEIVED, .path = note.path, .note = NOTE_ROLLED_BACK,
                          .failure = outcome_failure(&delivery->outcome)});
}

// As a child

static const Failure *why_stuck(const RunState *state) {
  FOR_EACH_LIVE(track, state) {
    const Link *child = track->instance->child;
    if (track->is_letter && !track->detached) return &track->failure;
    if (child && child->stuck) return &child->failure;
  }
  return nullptr;
}

// What can still be done is done first, since whoever follows the parent then stops.
void report_stuck(Turn *turn) {
  const RunState *state = turn->state;
  if (!state->parent) return;
  const Failure *why = state_status(state) == STATUS_STUCK ? why_stuck(state) : nullptr;
  if (why && !state->parent->stuck && !state_has_attempts(state))
    tell_parent(turn, (Event){.note = NOTE_STUCK, .failure = *why});
  if (!why && state->parent->stuck) tell_parent(turn, (Event){.note = NOTE_UNSTUCK});
}

static void roll_back_for_parent(Turn *turn, const Failure *cause) {
  if (turn->state->failure.kind) return;
  Buffer message = {};
  buffer_printf(&message, "its parent is taking it back: %.*s", SLICE_ARGS(cause->message));
  stop_run(turn, (Failure){FAILURE_CANCELLED, SLICE("parent"), buffer_slice(&message)});
  buffer_free(&message);
  want_lock_again(turn);
}

static void hear_from_parent(Turn *turn, const Event *note) {
  emit(turn, *note);
  if (note->note == NOTE_ROLL_BACK) roll_back_for_parent(turn, &note->failure);
  if (note->note == NOTE_CONFIRM) want_lock_again(turn);
  if (note->note != NOTE_RETRY || turn->state->ended_at) return;
  tell_parent(turn, (Event){.note = NOTE_UNSTUCK}); // a STUCK may have crossed the RETRY
  retry_letters(
      turn, &(Message){MESSAGE_RETRY, .by = note->by, .reason = note->reason, .data = note->data});
}

void take_note(Turn *turn, Message *message) {
  const Event *note = message->note;
  bool from_parent = note_is_for_child(note->note);
  const Instance *step = from_parent ? nullptr : state_find(turn->state, note->path);
  const Link *link = from_parent ? turn->state->parent : step ? step->child : nullptr;
  if (!link || !slice_equal(slice_of(link->run.text), note->run) || note->number <= link->heard)
    message->fate = MESSAGE_IGNORED;
  else if (from_parent)
    hear_from_parent(turn, note);
  else
    hear_from_child(turn, step, *note);
}
