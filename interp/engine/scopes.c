// What a failure for good leads to: the rollback of the innermost node that catches it, else of the
// run, or past a pivot a dead letter. A scope is such a node, or the run.
#include "engine/retry.h"
#include "engine/turn.h"

bool is_stopping(const Turn *turn, Place place) {
  return state_stopped_by(turn->state, place.path, nullptr) != nullptr;
}

// Pivots

static bool may_have_happened(const Instance *pivot) {
  if (pivot && pivot->child) return pivot->child->pivot_allowed && !pivot->child->undone;
  const Track *action = instance_track(pivot, PHASE_ACTION);
  return action->stage == STAGE_DONE || action->stage == STAGE_OPEN ||
         track_effect(action) != EFFECT_NONE;
}

bool is_past_pivot(const Turn *turn) {
  const Plan *plan = &turn->program->plan;
  for (size_t i = 0; i < plan->pivot_count; i++)
    if (may_have_happened(state_find(turn->state, plan->pivots[i]->path))) return true;
  for (const Instance *pivot = turn->state->latest_pivot; pivot; pivot = pivot->pivot_before)
    if (may_have_happened(pivot)) return true;
  return turn->state->confirming;
}

bool ends_rehearsal(Turn *turn) {
  if (!turn->state->rehearsal || turn->state->parent) return false;
  stop_run(turn,
           (Failure){FAILURE_CANCELLED, SLICE("rehearsal"), SLICE("the run was a rehearsal")});
  return true;
}

bool may_pivot(Turn *turn) {
  if (ends_rehearsal(turn)) return false;
  const Link *parent = turn->state->parent;
  if (parent && !parent->pivot_asked) tell_parent(turn, (Event){.note = NOTE_PIVOT_ASKED});
  return !parent || parent->pivot_allowed;
}

// What a step owes

bool owes_compensation(const Node *node, const Instance *step) {
  if (!step || !node->policies[PHASE_COMPENSATE].present) return false;
  if (instance_track(step, PHASE_COMPENSATE)->stage == STAGE_DONE) return false;
  if (node->saga.data) return step->child && !step->child->undone;
  const Track *action = instance_track(step, PHASE_ACTION);
  return action->stage == STAGE_DONE || track_effect(action) != EFFECT_NONE;
}

bool owes_confirm(const Node *node, const Instance *step) {
  if (!step || step->stopped || step->passed || !node->policies[PHASE_CONFIRM].present)
    return false;
  const Track *confirm = instance_track(step, PHASE_CONFIRM);
  if (confirm->stage == STAGE_DONE) return false;
  return !node->saga.data || confirm->attempts || (step->child && step->child->unconfirmed);
}

bool needs_probe(const Node *node, const Instance *step) {
  if (!node->policies[PHASE_PROBE].present) return false;
  const Track *action = instance_track(step, PHASE_ACTION);
  return action->stage != STAGE_DONE && !action->probed && track_effect(action) == EFFECT_UNKNOWN;
}

// Latest first. Unless it is for the whole run, only in the scopes that are stopped.
static void list_owed(const Turn *turn, const Instance *instance, bool whole_run, Buffer *paths) {
  if (!instance->children) {
    if ((whole_run || instance->stopped) &&
        owes_compensation(place_of(turn, instance).node, instance))
      buffer_add(paths, instance->path.data, instance->path.size + 1);
    return;
  }
  const Instance *child = instance->children;
  do {
    child = child->prev;
    list_owed(turn, child, whole_run, paths);
  } while (child != instance->children);
}

// Failing

static void park(Turn *turn, Place place, Phase phase, Failure failure) {
  const Policy *policy = &place.node->policies[phase];
  const Track *track = track_of(turn, place, phase);
  int64_t wait = redrive_wait_ms(policy, track, failure.kind, turn->input->random);
  Buffer owed = {};
  if (phase == PHASE_COMPENSATE && !turn->state->letters)
    list_owed(turn, turn->state->instances, false, &owed);
  emit(turn,
       (Event){EVENT_STEP_PARKED, .path = place.path, .phase = phase, .failure = failure,
               .wake_at = wait ? turn->input->now + wait : 0, .alert = alert_level(failure.kind),
               .degraded = policy->degrades[failure.kind], .owed = buffer_slice(&owed)});
  buffer_free(&owed);
}

// An empty scope is the run. Its children are told at once, so that they too start nothing new.
static void roll_back(Turn *turn, Slice scope, Slice failed_path, Failure failure) {
  Buffer owed = {};
  if (turn->state->letters && !scope.size && !turn->state->steering)
    list_owed(turn, turn->state->instances, true, &owed);
  emit(turn, (Event){scope.size ? EVENT_NODE_FAILED : EVENT_ROLLBACK_STARTED, .path = failed_path,
                     .scope = scope, .failure = failure, .owed = buffer_slice(&owed),
                     .alert = failure.kind == FAILURE_BUG ? LEVEL_CRITICAL : LEVEL_NONE});
  buffer_free(&owed);
  for (const Track *track = turn->state->live, *next; track; track = next) {
    next = track->next;
    if (track->stage == STAGE_DELEGATED && track->phase == PHASE_ACTION && track->instance->stopped)
      roll_child_back(turn, track->instance);
  }
}

void stop_run(Turn *turn, Failure failure) {
  Slice path = ABSENT; // of the first step that is under way
  FOR_EACH_INSTANCE(instance, turn->state) {
    const Track *action = instance->tracks[PHASE_ACTION];
    if (!action || action->stage == STAGE_DONE || action->detached || instance->stopped ||
        instance->visits)
      continue;
    path = instance->path;
    break;
  }
  roll_back(turn, ABSENT, path, failure);
}

#define TOO_MANY_STEPS SLICE("too_many_steps")

void give_up(Turn *turn, Place place, Phase phase, Failure failure) {
  bool is_steered = plan_is_steered(&turn->program->plan);
  if (is_steered && place.node->looped && !place.node->detached) return; // it is news for `steer`
  bool is_too_long = slice_equal(failure.code, TOO_MANY_STEPS) && !turn->state->failure.kind;
  bool is_steer_broken = place.node->steers && turn->state->steering && !is_too_long;
  if (is_steer_broken) failure.kind = FAILURE_BUG;
  if (phase != PHASE_ACTION || track_of(turn, place, phase)->detached || is_steer_broken) {
    park(turn, place, phase, failure);
    return;
  }
  // A scope's first failure is its own, but a bug must not hide behind one that was caught.
  bool is_second = is_stopping(turn, place);
  if (is_second && (failure.kind != FAILURE_BUG || turn->state->failure.kind)) return;
  Place scope = place;
  while (scope.node->parent && !scope.node->catches[failure.kind]) scope = place_parent(scope);
  if (scope.node->parent)
    roll_back(turn, scope.path, place.path, failure);
  else if (!is_past_pivot(turn))
    roll_back(turn, ABSENT, place.path, failure);
  else if (!is_second)
    park(turn, place, phase, failure);
}

bool has_room(Turn *turn, Place place, size_t steps) {
  size_t limit = turn->input->max_steps, taken = turn->state->steps;
  if (turn->state->steering && turn->state->failure.kind) limit *= 2; // it visits to roll back
  if (taken + steps <= limit) return true;
  const Instance *above = state_nearest(turn->state, place.path);
  if (above && !above->children && taken - 1 + steps <= limit) return true; // it counted as one
  Buffer message = {};
  buffer_printf(&message, "the run would pass its limit of %zu steps", limit);
  give_up(turn, place, PHASE_ACTION,
          (Failure){FAILURE_BUG, TOO_MANY_STEPS, buffer_slice(&message)});
  buffer_free(&message);
  return false;
}
