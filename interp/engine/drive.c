// The course of a run as a whole: its deadline and lock, the way forward, its end or its way back.
#include "base/clock.h"
#include "engine/turn.h"

enum { LONGEST_SECOND_WAIT_MS = 60 * 1000 };

static Place root_of(const Turn *turn) {
  return (Place){turn->program->plan.nodes, SLICE("")};
}

static Place output_of(const Turn *turn) {
  return (Place){turn->program->plan.nodes, OUTPUT_PATH};
}

void check_deadline(Turn *turn) {
  const RunState *state = turn->state;
  bool can_stop = !state->failure.kind && !(state->parent && state->parent->done);
  if (state->deadline_at && can_stop && !is_past_pivot(turn) && has_come(turn, state->deadline_at))
    stop_run(turn,
             (Failure){FAILURE_DEADLINE, SLICE("deadline"), SLICE("the run passed its deadline")});
}

static void check_pace(Turn *turn) {
  const RunState *state = turn->state;
  int64_t limit = turn->input->slow_ms;
  if (!limit || state->is_slow) return;
  int64_t too_late = state->changed_at + limit - state->busy_ms + 1;
  if (state->busy_ms <= limit && !(state_takes_time(state) && has_come(turn, too_late))) return;
  Buffer message = {};
  buffer_printf(&message, "it has taken more than %g s, its waits aside", (double)limit / 1000);
  emit(turn,
       (Event){EVENT_RUN_SLOW, .failure.message = buffer_slice(&message), .alert = LEVEL_WARN});
  buffer_free(&message);
}

// What the script's own checks cannot know of a run that is a child.
static void check_lineage(Turn *turn) {
  const RunState *state = turn->state;
  if (state->lineage.bars_pivots && turn->program->plan.pivot_count && !state->failure.kind)
    stop_run(turn, (Failure){FAILURE_BUG, SLICE("misplaced_pivot"),
                             SLICE("a saga with a pivot cannot be a child inside a parallel, an "
                                   "each or an optional node")});
}

// Locks

void want_lock_again(Turn *turn) {
  const RunState *state = turn->state;
  if (state->lock.data && state->lock_stage == LOCK_UNWANTED)
    emit(turn, (Event){EVENT_LOCK_REQUESTED, .lock = state->lock});
}

// No deadline or cancel ends a wait to compensate or confirm, and two such runs may be waiting for
// each other. So it becomes a dead letter, and an operator can have the run go on without the lock.
static bool waits_again(Turn *turn, bool has_turn) {
  Phase phase = turn->state->failure.kind ? PHASE_COMPENSATE : PHASE_CONFIRM;
  Place place = {turn->program->plan.nodes, LOCK_PATH};
  const Track *wait = track_of(turn, place, phase);
  if (has_turn && wait->failure.kind && wait->stage != STAGE_DONE)
    emit(turn, (Event){EVENT_ATTEMPT_SUCCEEDED, .path = LOCK_PATH, .phase = phase});
  if (has_turn || wait->stage == STAGE_DONE) return false;
  if (wait->stage == STAGE_IDLE && has_come(turn, turn->state->queued_at + LONGEST_SECOND_WAIT_MS))
    give_up(
        turn, place, phase,
        (Failure){
            FAILURE_CONFLICT, SLICE("lock_overdue"),
            SLICE("another run has kept its lock for a minute; it goes on when it has its turn")});
  return true;
}

// A run that is stopped before its first step has nothing to wait for.
static bool waits_for_lock(Turn *turn) {
  const RunState *state = turn->state;
  bool has_turn = turn->input->has_turn;
  if (state->lock_stage != LOCK_QUEUED) return false;
  if (state->failure.kind && !state->instances) return false;
  if (has_turn) emit(turn, (Event){EVENT_LOCK_TAKEN});
  return state->instances ? waits_again(turn, has_turn) : !has_turn;
}

// The end

static bool has_steps_to_confirm(const Turn *turn) {
  if (!root_of(turn).node->holds[PHASE_CONFIRM]) return false;
  if (turn->state->confirming) return true;
  FOR_EACH_INSTANCE(instance, turn->state)
  if (!instance->children && owes_confirm(place_of(turn, instance).node, instance)) return true;
  return false;
}

// Only a root run decides to confirm. A child says that it is done, and waits to be told.
static Progress confirm(Turn *turn, Slice output) {
  const Link *parent = turn->state->parent;
  if (parent && !parent->done)
    tell_parent(turn, (Event){.note = NOTE_DONE, .output = output, .unconfirmed = true});
  if (parent && parent->unconfirmed) return BLOCKING;
  return settle(turn, root_of(turn), PHASE_CONFIRM);
}

void conclude(Turn *turn, Slice output) {
  if (ends_rehearsal(turn)) return;
  const Link *parent = turn->state->parent;
  bool confirms = (parent && parent->done) || has_steps_to_confirm(turn);
  const Instance *kept = instance_of(turn, output_of(turn));
  bool is_new = instance_track(kept, PHASE_ACTION)->stage != STAGE_DONE;
  if (root_of(turn).node->asks && is_new && (confirms || kept))
    emit(turn, (Event){EVENT_OUTPUT_COMPUTED, .path = OUTPUT_PATH, .result = output});
  if (confirms && confirm(turn, output) != SETTLED) return;
  emit(turn, (Event){EVENT_RUN_COMPLETED, .output = output});
  report_late_signals(turn);
  if (!parent) return;
  tell_parent(turn, parent->done ? (Event){.note = NOTE_CONFIRMED}
                                 : (Event){.note = NOTE_DONE, .output = output});
}

static void go_forward(Turn *turn) {
  if (advance(turn, root_of(turn)) != SETTLED) return;
  const Track *output = track_of(turn, output_of(turn), PHASE_ACTION);
  if (!root_of(turn).node->asks || output->stage == STAGE_DONE)
    conclude(turn, output->result);
  else if (output->stage == STAGE_IDLE)
    ask(turn, output_of(turn), QUESTION_OWN);
}

void end_rollback(Turn *turn, Event event) {
  event.type = EVENT_RUN_COMPENSATED;
  emit(turn, event);
  report_late_signals(turn);
  if (turn->state->parent)
    tell_parent(turn, (Event){.note = NOTE_ROLLED_BACK, .failure = turn->state->failure});
}

static void go_back(Turn *turn) {
  const RunState *state = turn->state;
  if (state->instances && state->instances->open_forward) return;
  if (settle(turn, root_of(turn), PHASE_COMPENSATE) == SETTLED) end_rollback(turn, (Event){});
}

static void go_on(Turn *turn) {
  const RunState *state = turn->state;
  if (state->steering || (plan_is_steered(&turn->program->plan) && !state->failure.kind)) {
    drive_steered(turn);
    return;
  }
  go_forward(turn);
  if (state->failure.kind) go_back(turn);
}

static void drive_run(Turn *turn) {
  check_deadline(turn);
  check_lineage(turn);
  if (turn->state->busy_ms > turn->input->slow_ms) check_pace(turn); // before it can end
  if (!waits_for_lock(turn)) go_on(turn);
  if (!turn->state->ended_at) check_pace(turn);
  if (turn->state->ended_at)
    turn->decision->wake_at = NEVER;
  else
    report_stuck(turn);
}

static void drive_detached(Turn *turn) {
  FOR_EACH_LIVE(track, turn->state) {
    bool waits = track->stage == STAGE_OPEN || (track->stage == STAGE_PARKED && track->wake_at &&
                                                !track->pending && !has_come(turn, track->wake_at));
    if (track->detached && track->phase == PHASE_ACTION && !waits)
      pursue(turn, place_of(turn, track->instance), PHASE_ACTION);
  }
}

void do_what_is_due(Turn *turn) {
  turn->decision->wake_at = NEVER;
  if (turn->is_held_up) return; // each of those attempts ends in another decision
  if (!turn->state->ended_at) drive_run(turn);
  if (turn->state->detached_unfinished) drive_detached(turn);
}
