// Sleeps, waits and signals. A run keeps each signal until a wait consumes it, once and in the
// order of arrival.
#include "engine/turn.h"

// Of one name, so that they cannot crowd out another.
enum { MAX_KEPT_SIGNALS = 1000, MAX_KEPT_MIB = 16 };

// Waiting

void start_wait(Turn *turn, Place place, int64_t duration_ms) {
  bool is_sleep = !place.node->signals.data;
  int64_t wake_at = is_sleep || duration_ms ? turn->input->now + duration_ms : 0;
  emit(turn, (Event){is_sleep ? EVENT_SLEEP_STARTED : EVENT_WAIT_STARTED, .path = place.path,
                     .wake_at = wake_at});
}

static void end_wait(Turn *turn, Place place) {
  if (place.node->signals.data)
    record_failure(
        turn, place,
        (Failure){FAILURE_TIMEOUT, SLICE("signal_overdue"), SLICE("no signal came in time")});
  else
    emit(turn, (Event){EVENT_SLEEP_ENDED, .path = place.path});
}

static void offer_signals(Turn *turn, Place place) {
  const Signal *signal = turn->state->kept_signals;
  while (signal && !slice_has_entry(place.node->signals, signal->name)) signal = signal->next;
  if (!signal) return;
  emit(turn, (Event){EVENT_SIGNAL_CONSUMED, .path = place.path, .signal = signal->name,
                     .result = signal->payload});
}

Progress advance_wait(Turn *turn, Place place) {
  const Node *node = place.node;
  if (track_of(turn, place, PHASE_ACTION)->stage == STAGE_IDLE) {
    if (node->asks)
      ask(turn, place, QUESTION_OWN);
    else
      start_wait(turn, place, node->duration_ms);
  }
  const Track *track = track_of(turn, place, PHASE_ACTION);
  if (track->stage == STAGE_LISTENING) offer_signals(turn, place);
  bool waits = track->stage == STAGE_SLEEPING || track->stage == STAGE_LISTENING;
  if (waits && track->wake_at && has_come(turn, track->wake_at)) end_wait(turn, place);
  if (track->stage == STAGE_PARKED && node->signals.data) offer_signals(turn, place);
  return track->stage == STAGE_DONE ? SETTLED : BLOCKING;
}

// Taking signals

static void notice_timeouts(Turn *turn) {
  if (turn->state->ended_at) return;
  check_deadline(turn);
  for (const Track *track = turn->state->live, *next; track; track = next) {
    next = track->next;
    if (track->stage == STAGE_LISTENING && track->wake_at && has_come(turn, track->wake_at))
      advance_wait(turn, place_of(turn, track->instance));
  }
}

// True if the message has the key of an earlier signal, and is answered as that one's repeat.
static bool answer_repeat(const RunState *state, Message *message) {
  Slice key = message->signal_key;
  const Signal *earlier = nullptr;
  if (key.data) HASH_FIND(hh, state->signals_by_key, key.data, key.size, earlier);
  if (!earlier) return false;
  message->fate = MESSAGE_IGNORED;
  if (message->by.data) return true; // a provider's second try need not be the same bytes
  if (!slice_equal(earlier->name, message->signal) ||
      !slice_equal(earlier->payload, message->data)) {
    message->fault = MESSAGE_REUSES_KEY;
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
  return count >= MAX_KEPT_SIGNALS || bytes >= (size_t)MAX_KEPT_MIB << 20;
}

static bool suits(const Turn *turn, Program *program, Slice name, Slice payload, Buffer *why) {
  size_t before = why->size;
  turn->input->check_signal(program, name, payload, why);
  return why->size == before;
}

static bool ends_a_wait(const Plan *plan, Slice signal) {
  for (size_t i = 0; i < plan->node_count; i++)
    if (slice_has_entry(plan->nodes[i].signals, signal)) return true;
  return false;
}

bool kept_signals_suit(const Turn *turn, Program *target, Buffer *why) {
  for (const Signal *signal = turn->state->kept_signals; signal; signal = signal->next) {
    if (signal->hook.data && !ends_a_wait(&target->plan, signal->name)) continue;
    if (suits(turn, target, signal->name, signal->payload, why)) continue;
    buffer_printf(why, " in that version, and the run has kept a signal '%.*s'",
                  SLICE_ARGS(signal->name));
    return false;
  }
  return true;
}

static const Track *find_pended_anywhere(const RunState *state, Slice signal) {
  const Track *latest = nullptr;
  if (!state->has_pended) return nullptr;
  FOR_EACH_INSTANCE(step, state) {
    const Track *track = find_pended(step, signal);
    if (track && !(latest && latest->is_live)) latest = track;
  }
  return latest;
}

void take_signal(Turn *turn, Message *message) {
  const RunState *state = turn->state;
  if (answer_repeat(state, message)) return;
  notice_timeouts(turn); // so that one which is too late is never acknowledged
  const Track *pended = find_pended_anywhere(state, message->signal);
  bool is_welcome = message->by.data || (pended && pended->is_live); // at any stage of the run
  bool is_awaited = ends_a_wait(&turn->program->plan, message->signal);
  // A hook's is refused only if a wait might otherwise consume a payload that it cannot use.
  bool is_checked = message->by.data ? is_awaited && !state->failure.kind && !state->ended_at
                                     : is_awaited || !pended;
  if (is_checked &&
      !suits(turn, turn->program, message->signal, message->data, &message->refusal)) {
    message->fate = MESSAGE_REFUSED;
    message->fault = MESSAGE_IS_BAD;
  } else if (state->ended_at && !is_welcome) {
    refuse_as_ended(message, state);
  } else if (state->failure.kind && !is_welcome && is_awaited) {
    refuse_message(message, "the run is rolling back, and waits for no signal");
  } else if (is_full(state, message->signal)) {
    refuse_message(
        message, "the run is at its limit of such signals that it has not consumed: %d, or %d MiB",
        MAX_KEPT_SIGNALS, MAX_KEPT_MIB);
  } else {
    emit(turn, (Event){EVENT_SIGNAL_RECEIVED, .signal = message->signal, .key = message->signal_key,
                       .input = message->data, .by = message->by, .lateness = message->lateness});
    if (state->ended_at) report_late_signals(turn);
  }
}
