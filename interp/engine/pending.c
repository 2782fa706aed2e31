// Steps whose function has answered "still processing". It is asked again at whole multiples of its
// wait, at its signal, and a last time when it is overdue.
//
// The first few asks are ordinary attempts. Later ones are quiet: their events are applied but not
// stored, and only the run's row is. One that has written something new is journaled after all.
#include "engine/turn.h"

#define OVERDUE SLICE("pending_overdue")

enum { ALIKE_BEFORE_QUIET = 3 };

bool takes_news(const Track *track) {
  bool is_parked =
      track->stage == STAGE_PARKED && (track->wake_at || slice_equal(track->failure.code, OVERDUE));
  return track->pending && (track->stage == STAGE_PENDING || is_parked);
}

void offer_news(Turn *turn, Place place, const Track *track) {
  const Pending *pending = track->pending;
  if (!takes_news(track) || !pending->signal.data || pending->is_nudged) return;
  const Signal *latest = nullptr;
  for (const Signal *signal = turn->state->kept_signals; signal; signal = signal->next)
    if (signal->seq > pending->heard_seq && slice_equal(signal->name, pending->signal))
      latest = signal;
  if (latest)
    emit(turn, (Event){EVENT_STEP_NUDGED, .path = place.path, .phase = track->phase,
                       .signal = latest->name, .input = latest->payload, .number = latest->seq});
}

bool is_due_to_be_asked(Turn *turn, const Pending *pending) {
  if (pending->is_nudged || has_come(turn, pending->overdue_at)) return true;
  if (!pending->every_ms) return false;
  int64_t waits = (pending->answered_at - pending->since) / pending->every_ms + 1;
  return has_come(turn, pending->since + waits * pending->every_ms);
}

bool is_asked_quietly(const Track *track) {
  const Pending *pending = track->pending;
  return track->stage == STAGE_PENDING && !pending->is_nudged &&
         (pending->repeats >= ALIKE_BEFORE_QUIET || pending->answers >= MOST_PENDING_ANSWERS);
}

bool stays_quiet(const Attempt *attempt) {
  const Outcome *outcome = &attempt->outcome;
  const Pending *pending = outcome->pending ? attempt->ledger.track->pending : nullptr;
  return pending && pending->is_quiet && !ledger_has_news(&attempt->ledger) &&
         slice_equal(pending->signal, buffer_slice(&outcome->signal)) &&
         (pending->every_ms == outcome->every_ms || pending->answers >= MOST_PENDING_ANSWERS);
}

bool record_pending(Turn *turn, const Attempt *attempt, Event event) {
  const Pending *pending = attempt->ledger.track->pending;
  int64_t now = turn->input->now;
  event.wake_at = pending && pending->overdue_at
                      ? pending->overdue_at
                      : now + attempt->place.node->policies[attempt->phase].callback_timeout_ms;
  event.effect = EFFECT_UNKNOWN;
  if (event.wake_at <= now) {
    event.type = EVENT_ATTEMPT_FAILED;
    event.wake_at = 0;
    event.failure =
        (Failure){FAILURE_TIMEOUT, OVERDUE, SLICE("it was still pending at its callback_timeout")};
  } else {
    event.type = EVENT_ATTEMPT_PENDING;
    event.every_ms = attempt->outcome.every_ms;
    event.signal = buffer_slice(&attempt->outcome.signal);
    event.is_quiet = stays_quiet(attempt);
    if (event.is_quiet) event.calls = ABSENT;
  }
  emit(turn, event);
  return event.type == EVENT_ATTEMPT_PENDING;
}

const Track *find_pended(const Instance *step, Slice signal) {
  for (Phase phase = PHASE_CONFIRM; phase >= PHASE_ACTION; phase--) {
    const Track *track = instance_track(step, phase);
    if (track->pending && slice_equal(track->pending->signal, signal)) return track;
  }
  return nullptr;
}
