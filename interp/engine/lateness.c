// A hook's signal may tell of money that has moved. If what it was for has been rolled back, it is
// late: it raises an alert, and may start a run that puts things right. That is decided once the
// run has ended, so it makes no difference whether the signal came before, during or after the
// rollback.
#include "engine/turn.h"

// A step that was pending for it and then succeeded has learned the same by asking.
static bool was_learned(const Turn *turn, const Signal *signal) {
  FOR_EACH_INSTANCE(step, turn->state) {
    const Track *track = find_pended(step, signal->name);
    if (!track || track->stage != STAGE_DONE || track->skipped) continue;
    if (track->phase != PHASE_ACTION || !signal->follows_rollback) return true;
  }
  return false;
}

// In a run that has completed: only optional nodes that failed have listened for it.
static bool was_given_up(const Turn *turn, const Signal *signal) {
  bool is_given_up = false;
  FOR_EACH_INSTANCE(step, turn->state) {
    const Node *node = place_of(turn, step).node;
    if (!find_pended(step, signal->name) && !(node && slice_has_entry(node->signals, signal->name)))
      continue;
    if (!step->stopped) return false;
    is_given_up = true;
  }
  return is_given_up;
}

static bool is_late(const Turn *turn, const Signal *signal) {
  const RunState *state = turn->state;
  return signal->lateness.alerts &&
         (state->failure.kind || (state->has_caught && was_given_up(turn, signal))) &&
         !was_learned(turn, signal);
}

void report_late_signals(Turn *turn) {
  for (const Signal *signal = turn->state->kept_signals, *next; signal; signal = next) {
    next = signal->next;
    if (!is_late(turn, signal)) continue;
    emit(turn, (Event){EVENT_SIGNAL_LATE, .signal = signal->name, .key = signal->key,
                       .by = signal->hook, .alert = LEVEL_CRITICAL});
    if (signal->lateness.target.data)
      emit(turn, (Event){EVENT_NOTICE_POSTED, .service = OWN_API,
                         .address = signal->lateness.target, .input = signal->lateness.input});
  }
}
