// A hook's signal may tell of money that has moved. If what it was for has been rolled back, it is
// late: it raises an alert, and may start a run that puts things right. That is decided once the
// run has ended, so a signal that came before or during the rollback is not missed.
//
// A signal need not say which step it is for. In doubt it is late; but in a run that has completed,
// doubt starts nothing, since that might take back a payment that stands.
#include "engine/turn.h"

// It was pending for the signal, and then found out by asking.
static bool has_learned(const Turn *turn, const Instance *step, const Signal *signal) {
  for (Phase phase = PHASE_ACTION; phase <= PHASE_CONFIRM; phase++) {
    const Track *track = instance_track(step, phase);
    if (!track->pending || !slice_equal(track->pending->signal, signal->name) ||
        track->stage != STAGE_DONE || track->skipped)
      continue;
    bool is_in_time = phase == PHASE_COMPENSATE
                          ? signal->seq < track->pending->done_seq
                          : !step->stopped || signal->seq < turn->state->ended_seq;
    if (is_in_time) return true;
  }
  return false;
}

// It was given up, and the signal may be the outcome that it never learned.
static bool may_have_missed(const Turn *turn, const Instance *step, const Signal *signal) {
  const Track *action = instance_track(step, PHASE_ACTION);
  if (!step->stopped || step->children || action->stage == STAGE_DONE ||
      step->reached_seq > signal->seq || has_learned(turn, step, signal))
    return false;
  if (action->pending && action->pending->signal.data)
    return slice_equal(action->pending->signal, signal->name);
  const Node *node = place_of(turn, step).node;
  if (node && slice_has_entry(node->signals, signal->name)) return true;
  return !signal->is_spent && track_effect(action) != EFFECT_NONE;
}

typedef enum { IN_TIME, PERHAPS_LATE, LATE } Timing;

static Timing timing_of(const Turn *turn, const Signal *signal) {
  const RunState *state = turn->state;
  const Instance *named =
      signal->lateness.step.data ? state_find(state, signal->lateness.step) : nullptr;
  if (named) return named->stopped && !has_learned(turn, named, signal) ? LATE : IN_TIME;
  if (!state->failure.kind && !state->has_caught) return IN_TIME;
  bool is_learned = false, may_be_missed = false;
  FOR_EACH_INSTANCE(step, state) {
    is_learned |= has_learned(turn, step, signal);
    may_be_missed |= may_have_missed(turn, step, signal);
  }
  if (state->failure.kind) return is_learned && !may_be_missed ? IN_TIME : LATE;
  return may_be_missed ? PERHAPS_LATE : IN_TIME;
}

static void report_among(Turn *turn, const Signal *signals) {
  for (const Signal *signal = signals, *next; signal; signal = next) {
    next = signal->next;
    Timing timing = signal->lateness.alerts ? timing_of(turn, signal) : IN_TIME;
    if (timing == IN_TIME) continue;
    emit(turn, (Event){EVENT_SIGNAL_LATE, .signal = signal->name, .key = signal->key,
                       .by = signal->hook, .alert = LEVEL_CRITICAL});
    if (timing == LATE && signal->lateness.target.data)
      emit(turn, (Event){EVENT_NOTICE_POSTED, .service = OWN_API,
                         .address = signal->lateness.target, .input = signal->lateness.input});
  }
}

void report_late_signals(Turn *turn) {
  report_among(turn, turn->state->spent_signals);
  report_among(turn, turn->state->kept_signals);
}
