// state_apply: what each event does to the run as a whole. See state.h and fold.h.
#include "engine/fold.h"

#include <utlist.h>

static void keep_signal(RunState *state, const Event *event) {
  Arena *arena = &state->arena;
  Signal *signal = arena_allocate(arena, sizeof *signal);
  *signal = (Signal){arena_copy(arena, event->signal),
                     arena_copy(arena, event->input),
                     .key = arena_copy(arena, event->key),
                     arena_copy(arena, event->by),
                     {event->lateness.alerts, arena_copy(arena, event->lateness.step),
                      arena_copy(arena, event->lateness.target),
                      arena_copy(arena, event->lateness.input)},
                     state->seq};
  DL_APPEND(state->kept_signals, signal);
  if (signal->key.data)
    HASH_ADD_KEYPTR(hh, state->signals_by_key, signal->key.data, signal->key.size, signal);
}

// The one with the event's key, or else the oldest of its name.
static bool drop_signal(Signal **list, const Event *event) {
  Signal *signal = *list;
  while (signal && !(event->key.data ? slice_equal(signal->key, event->key)
                                     : slice_equal(signal->name, event->signal)))
    signal = signal->next;
  if (signal) DL_DELETE(*list, signal);
  return signal != nullptr;
}

static void apply_start(RunState *state, const Event *event) {
  Arena *arena = &state->arena;
  state->saga = arena_copy(arena, event->saga);
  state->version = arena_copy(arena, event->version);
  state->key = arena_copy(arena, event->key);
  state->input = arena_copy(arena, event->input);
  state->secret = arena_copy(arena, event->secret);
  state->notify = arena_copy(arena, event->service);
  state->deadline_at = event->wake_at;
  state->stepping = event->stepping != 0;
  state->rehearsal = event->rehearsal != 0;
  state->created_at = event->at;
  state->lineage = event->lineage;
  state->lineage.locks = arena_copy(arena, event->lineage.locks);
  state->lineage.trace = (Trace){arena_copy(arena, event->lineage.trace.parent),
                                 arena_copy(arena, event->lineage.trace.state)};
  if (!event->run.data) return;
  state->parent = new_link(state, event->run);
  state->parent->heard = 1;
  state->parent_step = arena_copy(arena, event->path);
}

static void set_lock_stage(RunState *state, LockStage stage) {
  if (state->lock_stage != stage) state->lock_seq = state->seq;
  state->lock_stage = stage;
}

// A run that had completed is live again.
static void apply_rollback(RunState *state, const Event *event) {
  state->failure = copy_failure(state, &event->failure);
  state->failed_path = arena_copy(&state->arena, event->path);
  state->ended_at = 0;
  state->output = ABSENT;
  if (!state->steering) stop_tree(state, state->instances);
}

static void apply_end(RunState *state, const Event *event) {
  state->output = arena_copy(&state->arena, event->output);
  state->ended_at = event->at;
  state->ended_seq = state->seq;
  if (event->failure.kind) { // a steered run's, which has had no rollback of the engine's
    state->failure = copy_failure(state, &event->failure);
    state->failed_path = arena_copy(&state->arena, event->path);
  }
  set_lock_stage(state, LOCK_UNWANTED);
}

// The new version may have another step where the run has only paused. The walk finds it again.
static void apply_migration(RunState *state, const Event *event) {
  state->version = arena_copy(&state->arena, event->version);
  forget_untried(state);
}

static void apply_label(RunState *state, const Event *event) {
  RunLabel *label = (RunLabel *)state_find_label(state, event->label);
  if (!label) {
    label = arena_allocate(&state->arena, sizeof *label);
    label->name = arena_copy(&state->arena, event->label);
    HASH_ADD_KEYPTR(hh, state->labels, label->name.data, label->name.size, label);
  }
  label->value = arena_copy(&state->arena, event->value);
}

static void keep_blanks(RunState *state, Slice values) {
  struct BlankList *list = arena_allocate(&state->arena, sizeof *list);
  *list = (struct BlankList){arena_copy(&state->arena, values), state->blanks};
  state->blanks = list;
}

static void count_time(RunState *state, const Event *event) {
  if (event->at <= state->changed_at) return;
  if (state->changed_at && !event->is_quiet && state_takes_time(state))
    state->busy_ms += event->at - state->changed_at;
  state->changed_at = event->at;
}

void state_apply(RunState *state, const Event *event) {
  count_time(state, event);
  state->seq += !event->is_quiet;
  if (event->data.data) state->operator_data = arena_copy(&state->arena, event->data);
  if (event->blanks.data) keep_blanks(state, event->blanks);
  if (event->owed.data) state->owed = arena_copy(&state->arena, event->owed);
  if ((state->steering || event->type == EVENT_NODE_STEERED) && apply_to_steering(state, event))
    return;
  switch (event->type) {
  case EVENT_RUN_STARTED: apply_start(state, event); break;
  case EVENT_ROLLBACK_STARTED: apply_rollback(state, event); break;
  case EVENT_RUN_COMPLETED:
  case EVENT_RUN_COMPENSATED: apply_end(state, event); break;
  case EVENT_RUN_MIGRATED: apply_migration(state, event); break;
  case EVENT_SIGNAL_RECEIVED: keep_signal(state, event); break;
  case EVENT_SIGNAL_CONSUMED:
    if (drop_signal(&state->kept_signals, event)) apply_to_step(state, event);
    break;
  case EVENT_SIGNAL_LATE:
    if (!drop_signal(&state->kept_signals, event)) drop_signal(&state->spent_signals, event);
    break;
  case EVENT_STEPPING_ENDED: state->stepping = false; break;
  case EVENT_NODE_ENTERED:
  case EVENT_NODE_PASSED:
  case EVENT_NODE_ROUTED:
  case EVENT_NODE_ENDED:
  case EVENT_NODE_FAILED:
  case EVENT_PIVOT_REACHED: apply_to_node(state, event); break;
  case EVENT_NOTE_SENT:
  case EVENT_NOTE_DELIVERED:
  case EVENT_NOTE_RECEIVED:
    apply_note(state, event);
    // A child that is done lets go, or a sibling that wants the same lock would wait for ever.
    if (state_awaits_parent(state)) set_lock_stage(state, LOCK_UNWANTED);
    break;
  case EVENT_LOCK_REQUESTED:
    state->lock = arena_copy(&state->arena, event->lock);
    state->queued_at = event->at;
    set_lock_stage(state, LOCK_QUEUED);
    break;
  case EVENT_LOCK_TAKEN: set_lock_stage(state, LOCK_HELD); break;
  case EVENT_LABELLED: apply_label(state, event); break;
  case EVENT_RUN_SLOW: state->is_slow = true; break;
  case EVENT_LOGGED:
  case EVENT_NOTICE_POSTED:
  case EVENT_LISTENER_FAILED:
  case EVENT_CALLBACK_IGNORED: break;
  default:
    if (event->path.size) apply_to_step(state, event);
  }
}
