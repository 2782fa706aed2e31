// Walks the plan against the state, and opens whatever is due: forward, then to confirm, or back.
#include "base/clock.h"
#include "engine/turn.h"

// No deadline ends a hold on the way back, and an outage must not keep a run from being visibly
// stuck.
enum { LONGEST_HOLD_BACK_MS = 60 * 1000 };

// How far a node has come, worst first.
typedef enum {
  BLOCKING, // what follows it must wait
  OWING,    // a degraded dead letter: what follows may go on, but the run cannot end
  SETTLED,
} Progress;

static Progress worse(Progress a, Progress b) {
  return a < b ? a : b;
}

static void wake_by(Turn *turn, int64_t time) {
  if (time < turn->decision->wake_at) turn->decision->wake_at = time;
}

static bool has_come(Turn *turn, int64_t time) {
  if (time <= turn->input->now) return true;
  wake_by(turn, time);
  return false;
}

static void ask(Turn *turn, const Node *node) {
  buffer_add(&turn->decision->questions, &(Task){node, PHASE_NONE}, sizeof(Task));
}

// One step

static bool is_due(Turn *turn, const Track *track) {
  switch (track->stage) {
  case STAGE_IDLE: return true;
  case STAGE_BACKOFF: return has_come(turn, track->wake_at);
  case STAGE_PARKED: return track->wake_at && has_come(turn, track->wake_at);
  case STAGE_HELD: return !gates_are_shut(turn->input->gates, track->awaited);
  default: return false;
  }
}

static void check_hold(Turn *turn, const Node *node, Phase phase) {
  bool going_forward = phase == PHASE_ACTION || (phase == PHASE_PROBE && !is_stopping(turn));
  if (going_forward) return;
  const Track *track = track_of(turn, node, phase);
  const Gates *gates = turn->input->gates;
  if (track->stage != STAGE_HELD) return;
  if (gates_are_shut(gates, track->awaited) && !gates_are_paused(gates, track->awaited) &&
      has_come(turn, track->held_since + LONGEST_HOLD_BACK_MS))
    record_held_too_long(turn, node, phase);
}

static void open_if_due(Turn *turn, const Node *node, Phase phase) {
  const Track *track = track_of(turn, node, phase);
  if (!is_due(turn, track)) return;
  if (turn->state->stepping && !track->released && phase != PHASE_PROBE && !node->detached) {
    emit(turn, (Event){EVENT_STEP_PAUSED, .path = node->path, .phase = phase});
    return;
  }
  if (turn->input->halting) {
    wake_by(turn, turn->input->now);
    return;
  }
  emit(turn, (Event){EVENT_ATTEMPT_STARTED, .path = node->path, .phase = phase,
                     .attempt = track->attempts + 1});
  buffer_add(&turn->decision->attempts, &(Task){node, phase}, sizeof(Task));
}

static void check_deferral(Turn *turn, const Node *node, Phase phase, const Track *track) {
  const DecisionInput *input = turn->input;
  if (has_come(turn, track->wake_at))
    record_overdue(turn, node, phase);
  else if (input->address_is_brief && !input->halting &&
           !slice_equal(track->awaited, input->callback_address))
    emit(turn, (Event){EVENT_ATTEMPT_INTERRUPTED, .path = node->path, .phase = phase});
}

static Progress pursue(Turn *turn, const Node *node, Phase phase) {
  const Track *track = track_of(turn, node, phase);
  if (track->stage == STAGE_DONE) return SETTLED;
  if (track->stage == STAGE_DEFERRED) check_deferral(turn, node, phase, track);
  check_hold(turn, node, phase);
  if (phase != PHASE_ACTION || !needs_probe(turn, node))
    open_if_due(turn, node, phase);
  else if (track->stage == STAGE_FAILED || is_due(turn, track))
    open_if_due(turn, node, PHASE_PROBE);
  return track->degraded ? OWING : BLOCKING;
}

// Forward

static Progress advance_wait(Turn *turn, const Node *node) {
  if (track_of(turn, node, PHASE_ACTION)->stage == STAGE_IDLE) {
    if (node->asks)
      ask(turn, node);
    else
      start_wait(turn, node, node->duration_ms);
  }
  const Track *track = track_of(turn, node, PHASE_ACTION);
  if (track->stage == STAGE_LISTENING) offer_signals(turn, node);
  bool waits = track->stage == STAGE_SLEEPING || track->stage == STAGE_LISTENING;
  if (waits && track->wake_at && has_come(turn, track->wake_at)) end_wait(turn, node);
  if (track->stage == STAGE_PARKED && node->signals.data) offer_signals(turn, node);
  return track->stage == STAGE_DONE ? SETTLED : BLOCKING;
}

static Progress detach(Turn *turn, const Node *node) {
  if (!track_of(turn, node, PHASE_ACTION)->detached)
    emit(turn, (Event){EVENT_STEP_DETACHED, .path = node->path});
  return SETTLED;
}

// An ordered group reaches a child only when all before it are done.
static size_t children_reached(const Turn *turn, const Node *group) {
  const Instance *instance = state_find(turn->state, group->path);
  size_t reached = instance ? instance->children_reached : 0; // the root's may count the output
  return reached < group->child_count ? reached : group->child_count;
}

static Progress advance(Turn *turn, const Node *node) {
  if (is_stopping(turn)) return BLOCKING; // a branch before this one has just failed
  if (node->kind == NODE_WAIT) return advance_wait(turn, node);
  if (node->kind == NODE_TASK)
    return node->detached ? detach(turn, node) : pursue(turn, node, PHASE_ACTION);
  size_t reached = node->concurrent ? 0 : children_reached(turn, node);
  Progress progress = SETTLED;
  for (size_t i = reached ? reached - 1 : 0; i < node->child_count; i++) {
    progress = worse(progress, advance(turn, node->children[i]));
    if (progress == BLOCKING && !node->concurrent) break;
  }
  return progress;
}

// Confirming and compensating

static Progress compensate(Turn *turn, const Node *node) {
  if (!owes_compensation(turn, node)) return SETTLED;
  check_hold(turn, node, PHASE_PROBE);
  if (!needs_probe(turn, node)) return pursue(turn, node, PHASE_COMPENSATE);
  open_if_due(turn, node, PHASE_PROBE);
  return BLOCKING;
}

// Confirms go in the order of the actions, and compensators in reverse.
static Progress settle(Turn *turn, const Node *node, Phase phase) {
  bool back = phase == PHASE_COMPENSATE;
  if (node->kind != NODE_GROUP && !node->policies[phase].present) return SETTLED;
  if (node->kind != NODE_GROUP) return back ? compensate(turn, node) : pursue(turn, node, phase);
  size_t count = node->concurrent ? node->child_count : children_reached(turn, node);
  Progress progress = SETTLED;
  for (size_t i = 0; i < count; i++) {
    progress = worse(progress, settle(turn, node->children[back ? count - 1 - i : i], phase));
    if (progress == BLOCKING && !node->concurrent) break;
  }
  return progress;
}

// The run

static void check_deadline(Turn *turn) {
  int64_t deadline = turn->state->deadline_at;
  if (deadline && !is_stopping(turn) && !is_past_pivot(turn) && has_come(turn, deadline))
    stop_run(turn,
             (Failure){FAILURE_DEADLINE, SLICE("deadline"), SLICE("the run passed its deadline")});
}

void notice_timeouts(Turn *turn) {
  if (turn->state->ended_at) return;
  check_deadline(turn);
  for (const Node *node = turn->program->plan.nodes;
       node < turn->program->plan.nodes + turn->program->plan.node_count; node++) {
    const Track *track = node->signals.data ? track_of(turn, node, PHASE_ACTION) : NULL;
    if (track && track->stage == STAGE_LISTENING && track->wake_at &&
        has_come(turn, track->wake_at))
      advance_wait(turn, node);
  }
}

static void complete(Turn *turn, const Node *root) {
  const Track *output = track_of(turn, root, PHASE_ACTION);
  if (root->asks && output->stage != STAGE_DONE) {
    if (output->stage == STAGE_IDLE) ask(turn, root);
  } else if (!turn->program->plan.confirms || settle(turn, root, PHASE_CONFIRM) == SETTLED) {
    emit(turn, (Event){EVENT_RUN_COMPLETED, .output = root->asks ? output->result : ABSENT});
  }
}

static void drive_run(Turn *turn) {
  const Node *root = &turn->program->plan.nodes[0];
  check_deadline(turn);
  if (advance(turn, root) == SETTLED) complete(turn, root);
  if (is_stopping(turn) && turn->state->open_forward == 0 &&
      settle(turn, root, PHASE_COMPENSATE) == SETTLED)
    emit(turn, (Event){EVENT_RUN_COMPENSATED});
  if (turn->state->ended_at) turn->decision->wake_at = NEVER;
}

void do_what_is_due(Turn *turn) {
  turn->decision->wake_at = NEVER;
  if (turn->is_held_up) return; // each of those attempts ends in another decision
  if (!turn->state->ended_at) drive_run(turn);
  for (size_t i = 0; turn->state->detached_unfinished && i < turn->program->plan.special_count;
       i++) {
    const Node *node = turn->program->plan.special[i];
    if (track_of(turn, node, PHASE_ACTION)->detached) pursue(turn, node, PHASE_ACTION);
  }
}
