// Private to the state machine: one call of decide, as its files share it.
#pragma once

#include "engine/decide.h"

typedef struct {
  Program *program; // a migration changes it
  RunState *state;
  const DecisionInput *input;
  Decision *decision;
  bool is_held_up; // a migration waits for the open attempts, so nothing new begins
} Turn;

// decide.c

// Journals an event and applies it.
void emit(Turn *turn, Event event);

const Track *track_of(const Turn *turn, const Node *node, Phase phase);
bool is_stopping(const Turn *turn);

// Whether a pivot has succeeded or may have, so that the run can no longer roll back.
bool is_past_pivot(const Turn *turn);

// Whether a step has a compensator, and may have done something that it has not yet taken back.
bool owes_compensation(const Turn *turn, const Node *node);

// Whether a step's action is unknown, and its probe has not been asked since.
bool needs_probe(const Turn *turn, const Node *node);

// Starts the rollback for a reason that is no step's own: the deadline or a cancel.
void stop_run(Turn *turn, Failure failure);

// record.c

void record_outcome(Turn *turn, const Attempt *attempt);
void record_interruptions(Turn *turn);
void record_held_too_long(Turn *turn, const Node *node, Phase phase);
void record_overdue(Turn *turn, const Node *node, Phase phase);

// Acts on the callback that a track has kept, unless an attempt is open.
void record_callback(Turn *turn, const Node *node, Phase phase);

void start_wait(Turn *turn, const Node *node, int64_t duration_ms);

// Its time has come: a sleep is done, and a wait for signals has failed.
void end_wait(Turn *turn, const Node *node);

// messages.c

void take_message(Turn *turn, Message *message);
void refuse_message(Message *message, const char *format, ...) PRINTF_LIKE(2, 3);
void refuse_as_ended(Message *message, const RunState *state);

// signals.c

void take_signal(Turn *turn, Message *message);

// Whether another version would have taken the signals that are kept. If not, says why.
bool kept_signals_suit(const Turn *turn, Program *target, Buffer *why);

// Ends a wait with the oldest signal that is kept for it, if there is one.
void offer_signals(Turn *turn, const Node *node);

// migrate.c

// Whether the run's progress means the same under another plan. If not, says why.
bool can_migrate(const Turn *turn, const Plan *target, Buffer *why);

// walk.c

// Acts on the deadline, and on waits for signals, whose time has come.
void notice_timeouts(Turn *turn);

void do_what_is_due(Turn *turn);
