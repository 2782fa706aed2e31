// Opens whatever is due of one step: an attempt, its probe, or its child.
#include "base/clock.h"
#include "engine/turn.h"

// No deadline ends a hold on the way back, and an outage must not keep a run from being visibly
// stuck.
enum { LONGEST_HOLD_BACK_MS = 60 * 1000 };

static bool is_due(Turn *turn, const Track *track) {
  switch (track->stage) {
  case STAGE_IDLE: return true;
  case STAGE_BACKOFF: return has_come(turn, track->wake_at);
  case STAGE_PENDING: return is_due_to_be_asked(turn, track->pending);
  case STAGE_PARKED:
    return (track->pending && track->pending->is_nudged && takes_news(track)) ||
           (track->wake_at && has_come(turn, track->wake_at));
  case STAGE_HELD: return !gates_are_shut(turn->input->gates, track->awaited);
  default: return false;
  }
}

static void check_hold(Turn *turn, Place place, const Track *track) {
  if (track->stage != STAGE_HELD || track->phase == PHASE_ACTION) return;
  const Gates *gates = turn->input->gates;
  if (gates_are_shut(gates, track->awaited) && !gates_are_paused(gates, track->awaited) &&
      has_come(turn, track->held_since + LONGEST_HOLD_BACK_MS))
    record_held_too_long(turn, place, track->phase);
}

static void open_child(Turn *turn, Place place, Phase phase) {
  const Instance *step = instance_of(turn, place);
  if (phase == PHASE_ACTION)
    ask(turn, place, QUESTION_OWN);
  else if (phase == PHASE_CONFIRM)
    tell_child(turn, step, (Event){.note = NOTE_CONFIRM, .phase = phase});
  else
    roll_child_back(turn, step);
}

static void open_attempt(Turn *turn, Place place, Phase phase, const Track *track) {
  bool is_quiet = is_asked_quietly(track);
  emit(turn, (Event){EVENT_ATTEMPT_STARTED, .path = place.path, .phase = phase,
                     .attempt = track->attempts + !is_quiet, .is_quiet = is_quiet});
  const Instance *step = instance_of(turn, place);
  if (place.node->pivot && place.node->looped && !step->is_pivot)
    emit(turn, (Event){EVENT_PIVOT_REACHED, .path = place.path});
  buffer_add(&turn->decision->attempts, &(Task){{place.node, step->path}, phase}, sizeof(Task));
}

static void open_if_due(Turn *turn, Place place, Phase phase, const Track *track) {
  const Node *node = place.node;
  if (!is_due(turn, track)) return;
  if (turn->state->stepping && !track->released && phase != PHASE_PROBE && !node->detached)
    ask_for_preview(turn, place, phase);
  else if (turn->input->halting)
    turn->decision->wake_at = turn->input->now;
  else if (node->saga.data)
    open_child(turn, place, phase);
  else if (!node->pivot || phase != PHASE_ACTION || may_pivot(turn))
    open_attempt(turn, place, phase, track);
}

static void check_deferral(Turn *turn, Place place, const Track *track) {
  const DecisionInput *input = turn->input;
  if (has_come(turn, track->wake_at))
    record_overdue(turn, place, track->phase);
  else if (input->address_is_brief && !input->halting &&
           !slice_equal(track->awaited, input->callback_address))
    emit(turn, (Event){EVENT_ATTEMPT_INTERRUPTED, .path = place.path, .phase = track->phase});
}

Progress pursue(Turn *turn, Place place, Phase phase) {
  const Instance *step = instance_of(turn, place);
  const Track *track = instance_track(step, phase);
  if (track->stage == STAGE_DONE) return SETTLED;
  if (track->stage == STAGE_DELEGATED) return await_child(turn, place, phase);
  if (track->stage == STAGE_DEFERRED) check_deferral(turn, place, track);
  check_hold(turn, place, track);
  if (track->pending) offer_news(turn, place, track);
  if (phase != PHASE_ACTION || track->stage == STAGE_PENDING || !needs_probe(place.node, step))
    open_if_due(turn, place, phase, track);
  else if (track->stage == STAGE_FAILED || is_due(turn, track))
    open_if_due(turn, place, PHASE_PROBE, instance_track(step, PHASE_PROBE));
  return track->degraded ? OWING : BLOCKING;
}

Progress compensate(Turn *turn, Place place) {
  const Instance *step = instance_of(turn, place);
  if (!owes_compensation(place.node, step)) return SETTLED;
  check_hold(turn, place, instance_track(step, PHASE_PROBE));
  if (!needs_probe(place.node, step)) return pursue(turn, place, PHASE_COMPENSATE);
  open_if_due(turn, place, PHASE_PROBE, instance_track(step, PHASE_PROBE));
  return BLOCKING;
}
