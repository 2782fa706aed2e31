// Signals: a run keeps each until a wait consumes it, once and in the order of arrival.
#include "engine/turn.h"

enum { MAX_KEPT_SIGNALS = 1000 }; // of one name, so that they cannot crowd out another

// True if the message has the key of an earlier signal, and is answered as that one's repeat.
static bool answer_repeat(const RunState *state, Message *message) {
  Slice key = message->signal_key;
  const Signal *earlier = NULL;
  if (key.data) HASH_FIND(hh, state->signals_by_key, key.data, key.size, earlier);
  if (!earlier) return false;
  buffer_truncate(&message->refusal, 0);
  message->fate = MESSAGE_IGNORED;
  if (!slice_equal(earlier->name, message->signal) ||
      !slice_equal(earlier->payload, message->data)) {
    message->fault = "key_reused";
    refuse_message(message, "the run has had another signal with this key");
  }
  return true;
}

static int count_kept(const RunState *state, Slice name) {
  int count = 0;
  for (const Signal *signal = state->kept_signals; signal; signal = signal->next)
    count += slice_equal(signal->name, name);
  return count;
}

void take_signal(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (answer_repeat(state, message)) return;
  notice_timeouts(turn); // so that one which is too late is never acknowledged
  if (message->refusal.size) {
    message->fate = MESSAGE_REFUSED;
    message->fault = "bad_signal";
  } else if (state->ended_at) {
    refuse_message(message, "the run has ended: it is %s", STATUS_NAMES[state_status(state)]);
  } else if (is_stopping(turn)) {
    refuse_message(message, "the run is rolling back, and waits for no signal");
  } else if (count_kept(state, message->signal) >= MAX_KEPT_SIGNALS) {
    refuse_message(message,
                   "the run has %d such signals that it has not consumed, which is the limit",
                   MAX_KEPT_SIGNALS);
  } else {
    emit(turn, (Event){EVENT_SIGNAL_RECEIVED, .signal = message->signal, .key = message->signal_key,
                       .input = message->data});
  }
}

static bool awaits(const Node *node, Slice name) {
  for (Slice names = node->signals, each; slice_next_entry(&names, &each);)
    if (slice_equal(each, name)) return true;
  return false;
}

void offer_signals(Turn *turn, const Node *node) {
  const Signal *signal = turn->state->kept_signals;
  while (signal && !awaits(node, signal->name)) signal = signal->next;
  if (!signal) return;
  emit(turn, (Event){EVENT_SIGNAL_CONSUMED, .path = node->path, .signal = signal->name,
                     .result = signal->payload});
}
