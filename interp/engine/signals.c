// Signals: a run keeps each until a wait consumes it, once and in the order of arrival.
#include "engine/turn.h"

// Of one name, so that they cannot crowd out another.
enum { MAX_KEPT_SIGNALS = 1000, MAX_KEPT_MB = 16 };
// True if the message has the key of an earlier signal, and is answered as that one's repeat.
static bool answer_repeat(const RunState *state, Message *message) {
  Slice key = message->signal_key;
  const Signal *earlier = NULL;
  if (key.data) HASH_FIND(hh, state->signals_by_key, key.data, key.size, earlier);
  if (!earlier) return false;
  message->fate = MESSAGE_IGNORED;
  if (!slice_equal(earlier->name, message->signal) ||
      !slice_equal(earlier->payload, message->data)) {
    message->fault = "key_reused";
    refuse_message(message, "the run has had another signal with this key");
  }
  return true;
}

static bool is_full(const RunState *state, Slice name) {
  size_t count = 0, bytes = 0;
  for (const Signal *signal = state->kept_signals; signal; signal = signal->next) {
    if (!slice_equal(signal->name, name)) continue;
    count++;
    bytes += signal->payload.size;
  }
  return count >= MAX_KEPT_SIGNALS || bytes >= (size_t)MAX_KEPT_MB << 20;
}

static bool suits(const Turn *turn, Program *program, Slice name, Slice payload, Buffer *why) {
  size_t before = why->size;
  turn->input->check_signal(program, name, payload, why);
  return why->size == before;
}

bool kept_signals_suit(const Turn *turn, Program *target, Buffer *why) {
  for (const Signal *signal = turn->state->kept_signals; signal; signal = signal->next) {
    if (suits(turn, target, signal->name, signal->payload, why)) continue;
    buffer_printf(why, " in that version, and the run has kept a signal '%.*s'",
                  SLICE_ARGS(signal->name));
    return false;
  }
  return true;
}

void take_signal(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (answer_repeat(state, message)) return;
  notice_timeouts(turn); // so that one which is too late is never acknowledged
  if (!suits(turn, turn->program, message->signal, message->data, &message->refusal)) {
    message->fate = MESSAGE_REFUSED;
    message->fault = "bad_signal";
  } else if (state->ended_at) {
    refuse_as_ended(message, state);
  } else if (is_stopping(turn)) {
    refuse_message(message, "the run is rolling back, and waits for no signal");
  } else if (is_full(state, message->signal)) {
    refuse_message(message,
                   "the run is at its limit of such signals that it has not consumed: %d, or %d MB",
                   MAX_KEPT_SIGNALS, MAX_KEPT_MB);
  } else {
    emit(turn, (Event){EVENT_SIGNAL_RECEIVED, .signal = message->signal, .key = message->signal_key,
                       .input = message->data});
  }
}

void offer_signals(Turn *turn, const Node *node) {
  const Signal *signal = turn->state->kept_signals;
  while (signal && !slice_has_entry(node->signals, signal->name)) signal = signal->next;
  if (!signal) return;
  emit(turn, (Event){EVENT_SIGNAL_CONSUMED, .path = node->path, .signal = signal->name,
                     .result = signal->payload});
}
