// Takes or refuses callbacks and operators' actions. See message.h.
#include "engine/turn.h"

#include <openssl/crypto.h>

static void refuse(Message *message, const char *format, ...) PRINTF_LIKE(2, 3);

static void refuse(Message *message, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  buffer_vprintf(&message->refusal, format, arguments);
  va_end(arguments);
  message->fate = MESSAGE_REFUSED;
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

static bool is_late(const Turn *turn, const Track *track, const Message *message) {
  Slice key = uuid_slice(&message->key);
  if (track->stage == STAGE_DONE || track_find_callback(track, key)) return true;
  if (message->failure.kind && slice_equal(key, track->refused_call)) return true;
  if (track->stage == STAGE_OPEN) return false;
  if (message->phase == PHASE_ACTION && !track->detached && is_stopping(turn)) return true;
  return track->last_call.data ? !slice_equal(key, track->last_call) : !track->interrupted;
}

static void take_callback(Turn *turn, Message *message) {
  const Node *node = plan_find(turn->plan, message->path);
  if (!node || !is_genuine(turn, message)) {
    refuse(message, "this is not a callback URL that Skald has given out");
    return;
  }
  bool late = is_late(turn, track_of(turn, node, message->phase), message);
  emit(turn, (Event){late ? EVENT_CALLBACK_IGNORED : EVENT_CALLBACK_RECEIVED, .path = node->path,
                     .phase = message->phase, .call = uuid_slice(&message->key),
                     .result = message->result, .failure = message->failure});
  if (late)
    message->fate = MESSAGE_IGNORED;
  else
    record_callback(turn, node, message->phase);
}

// Operators

static void emit_action(Turn *turn, EventType type, const Message *message, Slice path,
                        Phase phase) {
  emit(turn, (Event){type, .path = path, .phase = phase, .by = message->by,
                     .reason = message->reason, .data = message->data});
}

static void take_cancel(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (state->ended_at) {
    refuse(message, "the run has ended: it is %s", STATUS_NAMES[state_status(state)]);
  } else if (state->failure.kind == FAILURE_CANCELLED) {
    message->fate = MESSAGE_IGNORED;
  } else if (is_stopping(turn)) {
    refuse(message, "the run is rolling back already");
  } else if (is_past_pivot(turn)) {
    refuse(message, "the run may have passed its point of no return, so it can only go forward");
  } else {
    emit_action(turn, EVENT_CANCEL_REQUESTED, message, ABSENT, PHASE_NONE);
    Slice why = message->reason.data ? message->reason : SLICE("an operator cancelled the run");
    stop_run(turn, (Failure){FAILURE_CANCELLED, SLICE("cancelled"), why});
  }
}

// Unnamed, only a dead letter is meant. A skip that names its step may also end a wait.
static bool is_meant(const Message *message, const Instance *instance, Phase phase) {
  const Track *track = instance->tracks[phase];
  if (!message->path.data) return track->is_letter;
  bool waits = track->stage >= STAGE_OPEN && track->stage <= STAGE_HELD && phase != PHASE_PROBE;
  return slice_equal(message->path, instance->path) &&
         (track->is_letter || (waits && message->kind == MESSAGE_SKIP));
}

static bool is_being_tried(const Instance *instance, Phase phase) {
  return instance->tracks[phase]->stage == STAGE_OPEN ||
         instance_track(instance, PHASE_PROBE)->stage == STAGE_OPEN;
}

static void take_retry_or_skip(Turn *turn, Message *message) {
  int meant = 0, ready = 0;
  FOR_EACH_TRACK (turn->state) {
    meant += is_meant(message, instance, phase);
    ready += is_meant(message, instance, phase) && !is_being_tried(instance, phase);
  }
  bool skips = message->kind == MESSAGE_SKIP;
  if (meant == 0 && message->path.data)
    refuse(message, "the step '%.*s' is not a dead letter%s", SLICE_ARGS(message->path),
           skips ? ", and is not waiting" : "");
  else if (meant == 0)
    refuse(message, "the run has no dead letter: it is %s%s",
           STATUS_NAMES[state_status(turn->state)],
           skips && !turn->state->ended_at ? "; to skip a step that is waiting, name it" : "");
  else if (meant > 1 && skips)
    refuse(message, "the run has %d dead letters; name the step to skip", meant);
  else if (ready == 0)
    refuse(message, "the step is being tried at this moment; ask again when that attempt is over");
  if (message->fate == MESSAGE_REFUSED) return;
  FOR_EACH_TRACK (turn->state)
    if (is_meant(message, instance, phase) && !is_being_tried(instance, phase))
      emit_action(turn, skips ? EVENT_STEP_SKIPPED : EVENT_STEP_RETRIED, message, instance->path,
                  phase);
}

void take_message(Turn *turn, Message *message) {
  message->fate = MESSAGE_TAKEN;
  switch (message->kind) {
  case MESSAGE_CALLBACK: take_callback(turn, message); break;
  case MESSAGE_CANCEL: take_cancel(turn, message); break;
  default: take_retry_or_skip(turn, message);
  }
}
