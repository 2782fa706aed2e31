// What events do to a steered run: its news, its savings, and the orders for its visits. See
// fold.h.
#include "engine/fold.h"

#include <utlist.h>

static News *new_news(RunState *state, News given) {
  News *news = arena_allocate(&state->arena, sizeof *news);
  *news = given;
  return news;
}

static void add_news(RunState *state, News given) {
  News *news = new_news(state, given);
  DL_APPEND(state->steering->news, news);
}

static void take_answer(RunState *state, const Event *event) {
  if (!state->steering) {
    state->steering = arena_allocate(&state->arena, sizeof(Steering));
    mark_begun(state->steering->machine = reach(state, event->path));
  }
  Steering *steering = state->steering;
  News *heard = steering->news;
  steering->turns++;
  if (heard) DL_DELETE(steering->news, heard);
  if (heard && heard->visit) {
    heard->visit->is_out = false;
    steering->out--;
  }
  if (event->output.data) steering->details = arena_copy(&state->arena, event->output);
  if (!event->result.data) return;
  Saving *saving = arena_allocate(&state->arena, sizeof *saving);
  saving->changes = arena_copy(&state->arena, event->result);
  DL_APPEND(steering->savings, saving);
}

static void reopen_visit(RunState *state, Visit *visit, const Event *event) {
  Instance *step = visit->instance->children;
  if (event->input.data) visit->input = arena_copy(&state->arena, event->input);
  visit->instance->stopped = false;
  if (step) step->stopped = false;
  if (step && step->tracks[event->phase]) reopen_track(state, step->tracks[event->phase]);
  DL_APPEND2(state->steering->machine->visits->queues[PHASE_ACTION], visit, prev[PHASE_ACTION],
             next[PHASE_ACTION]);
}

static void order_visit(RunState *state, const Event *event) {
  Instance *instance = reach(state, event->path);
  if (instance->visit) {
    reopen_visit(state, instance->visit, event);
  } else {
    mark_begun(instance);
    instance->picked = arena_copy(&state->arena, event->child);
    add_visit(state, instance, event->input);
  }
  instance->visit->phase = event->phase;
  instance->visit->due_at = event->wake_at;
  instance->visit->is_out = true;
  state->steering->out++;
  state->steering->undoing += event->phase == PHASE_COMPENSATE;
}

static void end_visit(RunState *state, Visit *visit) {
  DL_DELETE2(state->steering->machine->visits->queues[PHASE_ACTION], visit, prev[PHASE_ACTION],
             next[PHASE_ACTION]);
  state->steering->undoing -= visit->phase == PHASE_COMPENSATE;
  add_news(state, (News){NEWS_VISIT, visit});
}

// It goes before all other news, so that the script orders nothing more in ignorance of it, and so
// that news which the script cannot get past is told in its light. It outdates an operator's.
static void add_rollback_news(RunState *state) {
  Steering *steering = state->steering;
  for (News *news = steering->news, *next; news; news = next) {
    next = news->next;
    if (!news->visit) DL_DELETE(steering->news, news);
  }
  News *first = new_news(state, (News){NEWS_ROLLBACK, .data = steering->latest_data});
  DL_PREPEND(steering->news, first);
}

// The actions that are under way start nothing new. The rest is the script's to decide.
static void ask_for_rollback(RunState *state) {
  Instance *machine = state->steering->machine;
  stop_tracks(state, machine);
  for (Visit *visit = machine->visits ? machine->visits->queues[PHASE_ACTION] : nullptr; visit;
       visit = visit->next[PHASE_ACTION])
    if (visit->phase == PHASE_ACTION) stop_tree(state, visit->instance);
  add_rollback_news(state);
}

// A `steer` that has had a bug is only asked the same again.
static void unpark(RunState *state, const Event *event) {
  Track *track = state->steering->machine->tracks[PHASE_ACTION];
  NewsKind kind = event->type == EVENT_STEP_SKIPPED ? NEWS_SKIP : NEWS_RETRY;
  Slice data = event->data.data ? state->operator_data : ABSENT;
  if (track->failure.kind != FAILURE_BUG) add_news(state, (News){kind, .data = data});
  reopen_track(state, track);
}

bool apply_to_steering(RunState *state, const Event *event) {
  Steering *steering = state->steering;
  switch (event->type) {
  case EVENT_NODE_STEERED: take_answer(state, event); return true;
  case EVENT_VISIT_ORDERED: order_visit(state, event); return true;
  case EVENT_NODE_ENDED: end_visit(state, state_find(state, event->path)->visit); return true;
  case EVENT_ROLLBACK_STARTED: ask_for_rollback(state); return false;
  case EVENT_CANCEL_REQUESTED:
  case EVENT_COMPENSATE_REQUESTED:
    steering->latest_data = event->data.data ? state->operator_data : ABSENT;
    return false;
  case EVENT_STEP_RETRIED:
  case EVENT_STEP_SKIPPED:
    if (!slice_equal(event->path, steering->machine->path)) return false;
    unpark(state, event);
    return true;
  default: return false;
  }
}
