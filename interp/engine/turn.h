// Private to the state machine: one call of decide, as its files share it.
#pragma once

#include "engine/decide.h"

typedef struct {
  Program *program; // a migration changes it
  RunState *state;
  const DecisionInput *input;
  Decision *decision;
  bool is_held_up;     // a migration waits for the open attempts, so nothing new begins
  char *path;          // MAX_PATH_BYTES for the walk, whose paths each extend the one above
  Redaction redaction; // see redact_before_storing
  bool knows_secrets;  // that has learned from the state
} Turn;

// How far a node has come, worst first.
typedef enum {
  BLOCKING, // what follows it must wait
  OWING,    // a degraded dead letter: what follows may go on, but the run cannot end
  SETTLED,
} Progress;

static inline Progress worse(Progress a, Progress b) {
  return a < b ? a : b;
}

// decide.c

// Journals an event and applies it.
void emit(Turn *turn, Event event);

void ask(Turn *turn, Place place, Question question);
void ask_for_preview(Turn *turn, Place place, Phase phase); // its answer pauses that phase

// False if it has not, and then the run is woken when it does.
bool has_come(Turn *turn, int64_t time);

const Instance *instance_of(const Turn *turn, Place place); // null if it has not been reached
const Track *track_of(const Turn *turn, Place place, Phase phase);
Place place_of(const Turn *turn, const Instance *instance);

// It lasts until a place beside it is made.
Place place_of_child(const Turn *turn, Place parent, const Node *child);

// scopes.c

// Whether the run, or a scope around this place, is rolling back.
bool is_stopping(const Turn *turn, Place place);

// Whether a pivot has succeeded or may have, so that the run can no longer roll back.
bool is_past_pivot(const Turn *turn);

// At a point of no return: true, and the run is stopped, if it is only a rehearsal.
bool ends_rehearsal(Turn *turn);

// Whether the run may now pass a pivot. A child must ask its parent first.
bool may_pivot(Turn *turn);

// Whether a step may have done something that it has not yet taken back, and has the means to.
bool owes_compensation(const Node *node, const Instance *step);
bool owes_confirm(const Node *node, const Instance *step);

// Whether a step's action is unknown, and its probe has not been asked since.
bool needs_probe(const Node *node, const Instance *step);

// A phase has failed for good: rolls back a scope or the run, or makes it a dead letter.
void give_up(Turn *turn, Place place, Phase phase, Failure failure);

// Starts the run's rollback for a reason that is no step's own.
void stop_run(Turn *turn, Failure failure);

// False, and it is given up, if this many more steps at `place` are past the limit.
bool has_room(Turn *turn, Place place, size_t steps);

// record.c

void record_outcome(Turn *turn, const Attempt *attempt);
void record_interruptions(Turn *turn);
void record_held_too_long(Turn *turn, Place place, Phase phase);
void record_overdue(Turn *turn, Place place, Phase phase);

// An action has failed, having done nothing, and is not tried again.
void record_failure(Turn *turn, Place place, Failure failure);

// Acts on the callback that a track has kept, unless an attempt is open.
void record_callback(Turn *turn, Place place, Phase phase);

// answers.c

void record_answer(Turn *turn, const Attempt *question);

// messages.c

void take_message(Turn *turn, Message *message);
[[gnu::format(printf, 2, 3)]]
void refuse_message(Message *message, const char *format, ...);
void refuse_as_ended(Message *message, const RunState *state);

// Retries the dead letters, and those of stuck children: all, or those at `message->path`.
void retry_letters(Turn *turn, const Message *message);

// waits.c

void start_wait(Turn *turn, Place place, int64_t duration_ms);
Progress advance_wait(Turn *turn, Place place);
void take_signal(Turn *turn, Message *message);

// Whether another version would have taken the signals that are kept. If not, says why.
bool kept_signals_suit(const Turn *turn, Program *target, Buffer *why);

// pending.c

bool takes_news(const Track *track);

// Nudges a track that has been pending, if the run has kept its signal.
void offer_news(Turn *turn, Place place, const Track *track);
bool is_due_to_be_asked(Turn *turn, const Pending *pending);
bool is_asked_quietly(const Track *track);
bool stays_quiet(const Attempt *attempt); // that has finished

// `event` has what is known of the calls. False if it is overdue, and has failed for good.
bool record_pending(Turn *turn, const Attempt *attempt, Event event);

// The step's latest phase that has been pending for this signal, or null.
const Track *find_pended(const Instance *step, Slice signal);

// lateness.c

void report_late_signals(Turn *turn); // of a run that has ended

// family.c

void start_child(Turn *turn, Place place, Slice input);

// `event` has the kind of note and what goes with it. With a phase, it opens that one of `step`.
void tell_child(Turn *turn, const Instance *step, Event event);
void tell_parent(Turn *turn, Event event);
void roll_child_back(Turn *turn, const Instance *step);

// For a phase that a child is at.
Progress await_child(Turn *turn, Place place, Phase phase);

void take_note(Turn *turn, Message *message);
void record_delivery(Turn *turn, const Attempt *delivery);

// Tells the parent, if there is one, when the run has become stuck or stopped being so.
void report_stuck(Turn *turn);

// steering.c

void drive_steered(Turn *turn);
void record_steering(Turn *turn, Place machine, Slice answer);

// migrate.c

// Whether the run's progress means the same under another plan. If not, says why.
bool can_migrate(const Turn *turn, const Plan *target, Buffer *why);

// pursue.c

// Opens whatever is due of one phase of one step.
Progress pursue(Turn *turn, Place place, Phase phase);
Progress compensate(Turn *turn, Place place);

// walk.c

Progress advance(Turn *turn, Place place);

// Confirms or compensates what has been done at a place and below.
Progress settle(Turn *turn, Place place, Phase phase);

// drive.c

void check_deadline(Turn *turn);

// Queues again for the lock that the run has let go of, if it had one.
void want_lock_again(Turn *turn);

// Every action is done, and so is the output function, if there is one.
void conclude(Turn *turn, Slice output);

// Nothing is owed any more. `event` may have the failure, if the run has none yet.
void end_rollback(Turn *turn, Event event);

void do_what_is_due(Turn *turn);
