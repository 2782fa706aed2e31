// Takes or refuses callbacks and operators' actions. See message.h.
#include "engine/turn.h"

#include <openssl/crypto.h>

void refuse_message(Message *message, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  buffer_vprintf(&message->refusal, format, arguments);
  va_end(arguments);
  message->fate = MESSAGE_REFUSED;
}

void refuse_as_ended(Message *message, const RunState *state) {
  refuse_message(message, "the run has ended: it is %s", STATUS_NAMES[state_status(state)]);
}

// Callbacks

UuidText callback_proof(const RunState *state, Slice path, Phase phase, Uuid key) {
  Slice parts[] = {state->secret, path, slice_of(PHASE_NAMES[phase]), uuid_slice(&key)};
  return uuid_format(uuid_derive(parts, COUNT_OF(parts)));
}

static bool is_genuine(const Turn *turn, const Message *message) {
  UuidText proof = callback_proof(turn->state, message->path, message->phase, message->key);
  return message->proof.size == strlen(proof.text) &&
         CRYPTO_memcmp(message->proof.data, proof.text, message->proof.size) == 0;
}

static bool is_late(const Turn *turn, Place place, const Message *message) {
  const Track *track = track_of(turn, place, message->phase);
  Slice key = uuid_slice(&message->key);
  if (track->stage == STAGE_DONE || track_find_callback(track, key)) return true;
  if (message->failure.kind && slice_equal(key, track->refused_call)) return true;
  if (track->stage == STAGE_OPEN) return false;
  if (message->phase == PHASE_ACTION && !track->detached && is_stopping(turn, place)) return true;
  if (slice_equal(key, ANY_CALL)) return false;
  return track->last_call.data ? !slice_equal(key, track->last_call) : !track_is_untold(track);
}

static void take_callback(Turn *turn, Message *message) {
  Place place = plan_find(&turn->program->plan, message->path);
  if (!place.node || !is_genuine(turn, message)) {
    refuse_message(message, "this is not a callback URL that Skald has given out");
    return;
  }
  bool late = is_late(turn, place, message);
  EventType type = message->data.data ? EVENT_STEP_NUDGED : EVENT_CALLBACK_RECEIVED;
  emit(turn,
       (Event){late ? EVENT_CALLBACK_IGNORED : type, .path = place.path, .phase = message->phase,
               .call = uuid_slice(&message->key), .input = message->data, .result = message->result,
               .failure = message->failure});
  if (late)
    message->fate = MESSAGE_IGNORED;
  else
    record_callback(turn, place, message->phase);
}

// Operators

static void emit_action(Turn *turn, EventType type, const Message *message, Slice path,
                        Phase phase) {
  emit(turn, (Event){type, .path = path, .phase = phase, .by = message->by,
                     .reason = message->reason, .data = message->data});
}

static void refuse_as_part(Message *message, const RunState *state) {
  refuse_message(message, "its parent, run %s, counts on this one; roll that back instead",
                 state->parent->run.text);
}

static void take_compensate(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (slice_equal(state->failure.code, SLICE("compensate")) &&
      state->failure.kind == FAILURE_CANCELLED) {
    message->fate = MESSAGE_IGNORED;
  } else if (state_status(state) != STATUS_COMPLETED && !state_awaits_parent(state)) {
    refuse_message(message, "only a completed run can be compensated, and this one is %s%s",
                   STATUS_NAMES[state_status(state)],
                   state->failure.kind ? "" : "; cancel it instead");
  } else if (is_past_pivot(turn) && !state_awaits_parent(state)) {
    refuse_message(message, "the run has passed its point of no return: %s",
                   state->confirming ? "it has confirmed a step" : "a pivot");
  } else if (state->parent) {
    refuse_as_part(message, state);
  } else {
    emit_action(turn, EVENT_COMPENSATE_REQUESTED, message, ABSENT, PHASE_NONE);
    Slice why = message->reason.data ? message->reason : SLICE("an operator took the run back");
    stop_run(turn, (Failure){FAILURE_CANCELLED, SLICE("compensate"), why});
    want_lock_again(turn);
  }
}

static void take_cancel(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (state->ended_at) {
    refuse_as_ended(message, state);
  } else if (state->failure.kind == FAILURE_CANCELLED) {
    message->fate = MESSAGE_IGNORED;
  } else if (state->failure.kind) {
    refuse_message(message, "the run is rolling back already");
  } else if (state->parent && state->parent->done) {
    refuse_as_part(message, state);
  } else if (is_past_pivot(turn)) {
    refuse_message(message,
                   "the run may have passed its point of no return, so it can only go forward");
  } else {
    emit_action(turn, EVENT_CANCEL_REQUESTED, message, ABSENT, PHASE_NONE);
    Slice why = message->reason.data ? message->reason : SLICE("an operator cancelled the run");
    stop_run(turn, (Failure){FAILURE_CANCELLED, SLICE("cancelled"), why});
  }
}

// A steered run that is stuck takes either, also to go on with a rollback.
static void take_way_back(Turn *turn, Message *message) {
  const Steering *steering = turn->state->steering;
  bool is_parked = steering && instance_track(steering->machine, PHASE_ACTION)->is_letter;
  if (is_parked && turn->state->failure.kind)
    emit_action(turn, EVENT_STEP_RETRIED, message, steering->machine->path, PHASE_ACTION);
  else if (is_parked || message->kind == MESSAGE_CANCEL)
    take_cancel(turn, message);
  else
    take_compensate(turn, message);
}

static bool has_stuck_child(const Track *track) {
  return track->stage == STAGE_DELEGATED && track->instance->child->stuck;
}

// Unnamed, only what is stuck is meant. A skip that names its step may also end a wait.
static bool is_meant(const Message *message, const Track *track) {
  bool is_stuck = track->is_letter || has_stuck_child(track);
  if (!message->path.data) return is_stuck;
  bool waits =
      track->stage >= STAGE_OPEN && track->stage <= STAGE_PAUSED && track->phase != PHASE_PROBE;
  return slice_equal(message->path, track->instance->path) &&
         (is_stuck || (waits && message->kind == MESSAGE_SKIP));
}

static bool is_being_tried(const Track *track) {
  return track->stage == STAGE_OPEN ||
         instance_track(track->instance, PHASE_PROBE)->stage == STAGE_OPEN;
}

static bool can_retry_or_skip(const Turn *turn, Message *message) {
  int meant = 0, ready = 0;
  const Link *child = nullptr;
  FOR_EACH_LIVE(track, turn->state) {
    if (!is_meant(message, track)) continue;
    meant++;
    ready += !is_being_tried(track);
    if (has_stuck_child(track)) child = track->instance->child;
  }
  bool skips = message->kind == MESSAGE_SKIP;
  if (meant == 0 && message->path.data)
    refuse_message(message, "the step '%.*s' is not a dead letter%s", SLICE_ARGS(message->path),
                   skips ? ", and is not waiting" : "");
  else if (meant == 0)
    refuse_message(
        message, "the run has no dead letter: it is %s%s", STATUS_NAMES[state_status(turn->state)],
        skips && !turn->state->ended_at ? "; to skip a step that is waiting, name it" : "");
  else if (meant > 1 && skips)
    refuse_message(message, "the run has %d dead letters; name the step to skip", meant);
  else if (child && skips)
    refuse_message(message, "the dead letter is in the child run %s; skip it there",
                   child->run.text);
  else if (ready == 0)
    refuse_message(message,
                   "the step is being tried at this moment; ask again when that attempt is over");
  return message->fate != MESSAGE_REFUSED;
}

void retry_letters(Turn *turn, const Message *message) {
  FOR_EACH_LIVE(track, turn->state) {
    if (!is_meant(message, track) || is_being_tried(track)) continue;
    if (has_stuck_child(track))
      tell_child(turn, track->instance,
                 (Event){.note = NOTE_RETRY,
                         .by = message->by,
                         .reason = message->reason,
                         .data = message->data});
    else
      emit_action(turn, EVENT_STEP_RETRIED, message, track->instance->path, track->phase);
  }
}

static void skip(Turn *turn, const Message *message) {
  FOR_EACH_LIVE(track, turn->state)
  if (is_meant(message, track) && !is_being_tried(track))
    emit_action(turn, EVENT_STEP_SKIPPED, message, track->instance->path, track->phase);
}

static bool can_step(const Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (state->ended_at)
    refuse_as_ended(message, state);
  else if (!state->stepping)
    refuse_message(message, "the run is not being stepped through");
  else if (message->kind == MESSAGE_STEP && !state->tracks_at[STAGE_PAUSED])
    refuse_message(message, "the run is not paused before a step: it is %s",
                   STATUS_NAMES[state_status(state)]);
  return message->fate != MESSAGE_REFUSED;
}

// A step releases the first attempt that is paused, and a continue releases all.
static void release(Turn *turn, const Message *message) {
  if (message->kind == MESSAGE_CONTINUE)
    emit_action(turn, EVENT_STEPPING_ENDED, message, ABSENT, PHASE_NONE);
  FOR_EACH_LIVE(track, turn->state) {
    if (track->stage != STAGE_PAUSED) continue;
    emit(turn, (Event){EVENT_STEP_RELEASED, .path = track->instance->path, .phase = track->phase,
                       .by = message->by, .fault = message->injected});
    if (message->kind == MESSAGE_STEP) return;
  }
}

// True unless the message is refused.
static bool migrate_if_asked(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  Program *target = message->target;
  if (!target) return true;
  if (state_is_finished(state))
    refuse_as_ended(message, state);
  else if (!slice_equal(target->saga, state->saga))
    refuse_message(message, "that is a version of '%s', and the run is of '%s'", target->saga.data,
                   state->saga.data);
  else if (target->unusable.data && !message->dry_run &&
           !slice_equal(target->version, state->version))
    refuse_message(message, "%s", target->unusable.data);
  else if (!can_migrate(turn, &target->plan, &message->refusal) ||
           !kept_signals_suit(turn, target, &message->refusal))
    message->fate = MESSAGE_REFUSED;
  if (message->fate == MESSAGE_REFUSED) return false;
  if (message->dry_run || slice_equal(target->version, state->version)) return true;
  emit(turn, (Event){EVENT_RUN_MIGRATED, .version = target->version, .by = message->by,
                     .reason = message->reason});
  turn->program = target;
  turn->decision->migrated_to = target;
  return true;
}

// What the old version has begun, it finishes: its attempts, and its listeners.
static bool must_wait(const Turn *turn, const Message *message) {
  const RunState *state = turn->state;
  bool moves = message->target && !message->dry_run &&
               !slice_equal(message->target->version, state->version);
  return moves && (state->open_attempts > 0 || turn->decision->questions.size > 0);
}

// A migration forgets where the run had paused. The message then stays pending until the walk, with
// any questions on its way, has paused the run anew.
static void take_step(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  bool resumes = message->has_migrated && slice_equal(message->target->version, state->version);
  if (!resumes && (!can_step(turn, message) || !migrate_if_asked(turn, message))) return;
  bool is_walking =
      resumes ? turn->input->finished != nullptr : turn->decision->migrated_to != nullptr;
  message->has_migrated = message->kind == MESSAGE_STEP && message->target && is_walking &&
                          !state->tracks_at[STAGE_PAUSED];
  if (message->has_migrated)
    message->fate = MESSAGE_PENDING;
  else
    release(turn, message);
}

void take_message(Turn *turn, Message *message) {
  if (must_wait(turn, message)) {
    turn->is_held_up = true;
    return;
  }
  message->fate = MESSAGE_TAKEN;
  switch (message->kind) {
  case MESSAGE_CALLBACK: take_callback(turn, message); break;
  case MESSAGE_SIGNAL: take_signal(turn, message); break;
  case MESSAGE_CANCEL:
  case MESSAGE_COMPENSATE: take_way_back(turn, message); break;
  case MESSAGE_MIGRATE: migrate_if_asked(turn, message); break;
  case MESSAGE_NOTE: take_note(turn, message); break;
  case MESSAGE_STEP:
  case MESSAGE_CONTINUE: take_step(turn, message); break;
  default:
    if (can_retry_or_skip(turn, message) && migrate_if_asked(turn, message))
      (message->kind == MESSAGE_SKIP ? skip : retry_letters)(turn, message);
  }
}
