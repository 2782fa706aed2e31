// What notes do to the links between a run and its parent or children. See fold.h.
#include "engine/fold.h"

#include <utlist.h>

Link *new_link(RunState *state, Slice run) {
  Link *link = arena_allocate(&state->arena, sizeof *link);
  if (run.size < sizeof link->run.text) memcpy(link->run.text, run.data, run.size);
  return link;
}

// The same at both ends, whether the note is sent or received.
static void change_link(RunState *state, Link *link, const Event *event) {
  bool was_stuck = link->stuck;
  switch (event->note) {
  case NOTE_PIVOT_ASKED: link->pivot_asked = true; break;
  case NOTE_PIVOT_ALLOWED: link->pivot_allowed = true; break;
  case NOTE_CONFIRM:
  case NOTE_ROLL_BACK: link->unconfirmed = false; break;
  case NOTE_STUCK:
    link->stuck = true;
    link->failure = copy_failure(state, &event->failure);
    break;
  case NOTE_DONE:
    link->done = true;
    link->unconfirmed = event->unconfirmed;
    link->stuck = false;
    break;
  case NOTE_ROLLED_BACK: link->undone = true; [[fallthrough]];
  case NOTE_CONFIRMED:
  case NOTE_RETRY:
  case NOTE_UNSTUCK: link->stuck = false; break;
  default: break;
  }
  if (link != state->parent) state->stuck_children += link->stuck - was_stuck;
}

static void queue_note(RunState *state, Link *link, const Event *event) {
  Buffer encoded = {};
  event_encode(&encoded, event);
  Note *note = arena_allocate(&state->arena, sizeof *note);
  *note = (Note){link, ++link->sent, arena_copy(&state->arena, buffer_slice(&encoded))};
  DL_APPEND(state->notes, note);
  buffer_free(&encoded);
}

static void drop_note(RunState *state, Slice run) {
  Note *note = state->notes;
  while (note && !slice_equal(slice_of(note->link->run.text), run)) note = note->next;
  if (!note) return;
  note->link->delivered++;
  DL_DELETE(state->notes, note);
}

// Null only in a journal that is damaged.
static Link *link_of(RunState *state, const Event *event) {
  bool is_sent = event->type == EVENT_NOTE_SENT, is_for_child = note_is_for_child(event->note);
  bool as_parent = is_sent ? is_for_child : !is_for_child;
  if (!as_parent) return state->parent;
  Instance *step = reach(state, event->path);
  if (event->note == NOTE_START) step->child = new_link(state, event->run);
  return step->child;
}

void apply_note(RunState *state, const Event *event) {
  if (event->type == EVENT_NOTE_DELIVERED) {
    drop_note(state, event->run);
    return;
  }
  Link *link = link_of(state, event);
  if (!link) return;
  change_link(state, link, event);
  if (event->type == EVENT_NOTE_RECEIVED) {
    link->heard = event->number;
    return;
  }
  queue_note(state, link, event);
  if (event->phase) apply_to_step(state, event);
}
