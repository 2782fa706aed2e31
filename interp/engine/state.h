// The state of one run: the fold of its journal.
//
// state_apply (see fold.h) is the only thing that changes it. It sees no plan, clock or randomness,
// so a journal means the same to every later version of a saga and of Skald.
#pragma once

#include "engine/event.h"

#include "engine/path.h"

#include <uthash.h>

typedef enum {
  STAGE_IDLE, // not begun, or interrupted
  STAGE_OPEN, // an attempt is under way
  STAGE_BACKOFF,
  STAGE_SLEEPING,
  STAGE_LISTENING, // for a signal
  STAGE_PENDING,   // its function is to be asked again
  STAGE_DEFERRED,  // waiting for a callback
  STAGE_HELD,      // waiting for a service that is paused, or whose breaker is open
  STAGE_PAUSED,    // a stepping run stands before its next attempt
  STAGE_DONE,
  STAGE_FAILED,    // for good
  STAGE_PARKED,    // a dead letter, between tries
  STAGE_DELEGATED, // a child run is at it
  STAGE_COUNT
} Stage;

// What failed attempts have learned about one writing call.
typedef struct CallHistory {
  Uuid id;
  bool was_applied, was_unknown;
  uint32_t key_number; // how often it has been given a new key
  struct CallHistory *next;
} CallHistory;

// A function's answers of "still processing". See pending.c.
typedef struct {
  int answers, repeats; // that were journaled; and of those, how many in a row were alike
  int64_t since, every_ms, answered_at, overdue_at;
  Slice signal;
  Slice news;        // the payload that last nudged it
  int64_t heard_seq; // of the latest signal that did
  int64_t done_seq;  // of the event that settled its phase
  bool is_nudged;    // since it was last asked
  bool has_lost_ask; // one that is not in the journal may have been open when the engine stopped
  bool is_quiet;     // the attempt that is open is not in the journal
} Pending;

enum { MOST_PENDING_ANSWERS = 100 };

// The progress of one phase of one step.
typedef struct Track {
  struct Instance *instance;
  Phase phase;
  struct Track *prev, *next; // among the live ones
  bool is_live;
  struct Track *relisted_before, *relisted_after;
  int64_t listed_seq; // the last event that changed it as a dead letter, or 0

  Stage stage;
  int attempts;
  int64_t opened_at, took_ms;       // of its latest attempt; of the latest that has ended
  int64_t wake_at;                  // the end of a backoff, sleep or deferral; a redrive; or 0
  int failures[FAILURE_KIND_COUNT]; // since the start, or an operator's retry
  Failure failure;                  // the latest
  Slice result;
  Slice operator_data; // ctx.operator
  Slice awaited;       // the service that it is held for, the address that it was deferred to,
                       // or the signal that ended it

  CallHistory *calls;
  uint32_t key_number; // of the calls that have no history
  bool interrupted;    // so any of its calls may have been sent
  bool probed;         // since its last attempt

  Pending *pending; // or null

  Slice last_call;    // the key of the call that a callback can settle; unknown after a crash
  Slice refused_call; // the key that a callback last said no to
  struct Callback *callbacks; // those that have come and not been acted on
  bool released;              // a stepping run may make its next attempt
  FaultKind injected;         // the first call of which has this fault
  bool detached, skipped;
  bool is_output; // and it has been computed
  bool is_letter; // from being parked until it is settled or an operator retries it
  bool degraded;
  int times_parked;
  int64_t held_since; // or 0
  int64_t parked_at;  // when it became a dead letter
} Track;

typedef struct Callback {
  Slice call, result;
  Failure failure;
  struct Callback *next;
} Callback;

typedef struct Signal {
  Slice name, payload;
  struct Signal *prev, *next; // while it is kept for a wait
  Slice key;
  Slice hook; // that it came through, if any
  Lateness lateness;
  int64_t seq;       // of its event
  bool is_spent;     // a pending step that it woke has succeeded
  UT_hash_handle hh; // if it has a key
} Signal;

// A run's end of the tie between a parent and one child. Both ends fold the same notes, so they
// agree once all have been delivered.
typedef struct {
  UuidText run;                   // the other end
  int64_t sent, delivered, heard; // counts of notes
  bool pivot_asked, pivot_allowed;
  bool done;        // with its actions and output
  bool unconfirmed; // the child is done, and waits to be confirmed or rolled back
  bool undone;      // the child has rolled back, or never began
  bool stuck;
  Failure failure; // why it is stuck
} Link;

// A note that is still to be delivered.
typedef struct Note {
  Link *link;
  int64_t number;
  Slice event;    // encoded
  bool is_taken;  // by the scheduler, which alone sets this
  bool is_repeat; // likewise: it may have been delivered before
  struct Note *prev, *next;
} Note;

// One visit of a machine.
typedef struct Visit {
  struct Instance *instance;
  int number; // from 1
  Slice input;
  const struct Visit *before;
  const struct Visit **latest; // up to and with this one, of each child that has been picked
  size_t latest_count;
  struct Visit *prev[PHASE_COUNT], *next[PHASE_COUNT];

  // In a steered run, of its latest order:
  Phase phase;
  int64_t due_at;
  bool is_out; // `steer` has not heard of its end
} Visit;

// A machine's visits. Each queue has those that have yet to end its phase, in the order of their
// turns, so that a decision costs the same however many have gone before.
typedef struct {
  Visit *last;
  Visit *queues[PHASE_COUNT];
} Visits;

// A node of the plan that the run has reached. A group is reached with its first child.
typedef struct Instance {
  Slice path;
  struct Instance *parent, *children, *prev, *next;
  size_t children_reached;
  int64_t reached_seq;
  Track *tracks[PHASE_COUNT]; // read with instance_track; a wait or a question uses the action's
  int open_forward;           // actions and probes, here and below

  bool begun;              // so its guard is not asked
  bool passed;             // it is not run
  bool stopped;            // it is in a scope that is rolling back, or has
  bool ended[PHASE_COUNT]; // of a visit, a machine or a scope
  bool tried[PHASE_COUNT]; // here or below, leaving out scopes that rolled back alone
  Slice picked;            // the name of the one child that it runs
  Failure *caught;         // why it alone is rolled back
  Slice caught_at;         // the path that failed
  Slice result;            // a machine's own
  Visits *visits;
  Visit *visit;
  Link *child;
  bool is_pivot;
  struct Instance *pivot_before;
  UT_hash_handle hh; // iterates in the order reached
} Instance;

typedef enum { NEWS_START, NEWS_VISIT, NEWS_ROLLBACK, NEWS_RETRY, NEWS_SKIP } NewsKind;

typedef struct News {
  NewsKind kind;
  Visit *visit; // that has ended
  Slice data;   // an operator's
  struct News *prev, *next;
} News;

typedef struct Saving {
  Slice changes;
  struct Saving *prev, *next;
} Saving;

// A run whose script makes every decision itself. See steering.c.
typedef struct {
  Instance *machine;
  News *news;       // that `steer` is still to hear, oldest first
  Saving *savings;  // all that it has saved, oldest first
  int64_t turns;    // how many answers it has given
  int out, undoing; // visits: that it has not heard the end of; that are being compensated
  Slice details;
  Slice latest_data; // of an operator's cancel or compensate
} Steering;

typedef struct RunLabel {
  Slice name, value; // the latest
  UT_hash_handle hh;
} RunLabel;

typedef enum { LOCK_UNWANTED, LOCK_QUEUED, LOCK_HELD } LockStage;

typedef enum {
  STATUS_NONE,
  STATUS_RUNNING,
  STATUS_WAITING,
  STATUS_COMPENSATING,
  STATUS_STUCK,
  STATUS_COMPLETED,
  STATUS_COMPENSATED,
} Status;

extern const char *const STATUS_NAMES[];

typedef struct {
  Arena arena; // owns everything that the state points to
  Uuid id;
  int64_t seq; // events applied
  Slice saga, version, key, input, output;
  int64_t created_at, ended_at;
  int64_t busy_ms, changed_at; // how long it had taken by its latest event: see state_takes_time
  bool is_slow;
  RunLabel *labels;
  Failure failure; // why the run is rolling back, if it is
  Slice failed_path;
  Slice secret, notify;
  Slice owed; // as of its first dead letter: the NUL-terminated paths still to be compensated
  int64_t deadline_at; // or 0
  Slice operator_data; // the latest
  struct BlankList {
    Slice values;
    const struct BlankList *earlier;
  } *blanks; // of its events
  bool confirming, stepping, rehearsal;
  Instance *instances;   // by path
  Signal *kept_signals;  // not yet consumed, oldest first
  Signal *spent_signals; // by pending steps. They may yet turn out to be late
  int64_t ended_seq;
  Signal *signals_by_key; // consumed or not

  Track *live;            // the tracks that are under way, wait for something, or are dead letters
  Instance *latest_pivot; // of those that were journaled as reached
  size_t steps;           // instances with nothing under them
  bool has_caught, has_pended; // some instance has

  Steering *steering; // from its first answer on

  Link *parent;
  Slice parent_step;
  Lineage lineage;
  Note *notes; // oldest first
  int stuck_children;

  Slice lock;
  LockStage lock_stage;
  int64_t queued_at;
  int64_t lock_seq; // the last event that changed its stage

  // Counts of tracks. Only the first three take in detached steps.
  int open_attempts, detached_unfinished, detached_letters;
  int letters;
  int tracks_at[STAGE_COUNT];

  Track *relisted;   // those that have been dead letters, the last to change first
  int64_t holds_seq; // the last event that changed what it is held for
} RunState;

void state_init(RunState *state, Uuid id);
void state_free(RunState *state);
void state_apply(RunState *state, const Event *event);

// Applies a stored journal. False if it is damaged.
bool state_replay(RunState *state, Slice journal);

// For a state that has just been replayed: no pending step was due before its row's wake time. That
// is 0 if an attempt was open.
void state_resume_asking(RunState *state, int64_t wake_at);

Instance *state_find(const RunState *state, Slice path);
// The instance at this path, or else the nearest above it. Null only if there is none at all.
Instance *state_nearest(const RunState *state, Slice path);

const RunLabel *state_find_label(const RunState *state, Slice name);

// The failure that is rolling back the instance at this path, or null. `failed_path` gets its
// place.
const Failure *state_stopped_by(const RunState *state, Slice path, Slice *failed_path);

Status state_status(const RunState *state);

bool state_has_attempts(const RunState *state); // open, or in a backoff

// How many runs above it hold its lock's value. It queues only with those at the same level.
int64_t state_lock_level(const RunState *state);

// It is a child that is done, and can only be confirmed or rolled back.
bool state_awaits_parent(const RunState *state);

// It is live, and not just in a wait that its script has declared: a sleep, a wait for a signal, a
// pending step, or a child, which has a clock of its own.
bool state_takes_time(const RunState *state);

// Nothing is under way but waits for signals.
bool state_only_listens(const RunState *state);

// Ended; or stuck or paused, with nothing else under way but waits for signals.
bool state_is_settled(const RunState *state);

// Settled, and each detached step is done or parked.
bool state_is_quiet(const RunState *state);

// Ended, with no detached step, note or stray attempt left.
bool state_is_finished(const RunState *state);

// A blank track if there is none, or if the instance is null.
const Track *instance_track(const Instance *instance, Phase phase);

// A step that a stepping run has paused before, and never attempted.
bool instance_is_untried(const Instance *instance);

// The latest visit, up to and with `visit`, that picked this child. Either may be null.
const Visit *visit_latest(const Visit *visit, Slice name);

const CallHistory *track_find_call(const Track *track, Uuid id);

// The key of a callback that came to ctx.callback_url, which speaks for any call of its step.
#define ANY_CALL ((Slice){(const char[sizeof(Uuid)]){}, sizeof(Uuid)})

// For the call with this key; if that is absent, for any.
const Callback *track_find_callback(const Track *track, Slice call);

// It was interrupted or pending, so no call of its is known to be the one that settles it.
bool track_is_untold(const Track *track);

// The most that its failed and interrupted attempts may have done.
Effect track_effect(const Track *track);

// NOLINTBEGIN(bugprone-macro-parentheses): they declare a variable
// Goes through the live tracks. Events may be applied meanwhile, if they bring none to life.
#define FOR_EACH_LIVE(track, state)                                                                \
  for (const Track *track = (state)->live; track; track = track->next)

#define FOR_EACH_INSTANCE(instance, state)                                                         \
  for (const Instance *instance = (state)->instances; instance; instance = instance->hh.next)
// NOLINTEND(bugprone-macro-parentheses)
