// The writing calls of one attempt: their idempotency keys, and what each may have changed.
//
// This is where "is the failed step compensated?" is answered. A call counts as unknown from the
// moment it is entered, and only evidence about that very call says otherwise. A failure that the
// script catches changes nothing here.
#pragma once

#include "engine/state.h"

typedef struct {
  Uuid id;     // of what is called, and which time in this attempt
  Uuid target; // the id of the first such call
  Uuid key;
  Effect effect;
  bool writes, sent, answered, resent, conflicted;
} LedgerEntry;

typedef struct {
  Uuid run;
  Slice path;
  Phase phase;
  const Track *track; // what earlier attempts learned
  Buffer entries;
} Ledger;

size_t ledger_count(const Ledger *ledger);

// Enters a call and returns its key, which depends on neither the attempt nor the version.
Uuid ledger_enter(Ledger *ledger, Slice service, Slice method, Slice resource, bool writes);

// Takes out the last call, which was refused and is about to be entered again.
void ledger_retract(Ledger *ledger);

// What ledger_enter would return.
Uuid ledger_next_key(const Ledger *ledger, Slice service, Slice method, Slice resource);

// The key that a call with a history is sent under.
Uuid ledger_key_of(const CallHistory *call);

// The key of the last call that left, or absent.
Slice ledger_last_key(const Ledger *ledger);

// Notes how the last call travelled. `sends` above 1 means that the earlier ones got no answer.
void ledger_note_delivery(Ledger *ledger, int sends, bool answered);

// Whether some call has written, or may have, of which earlier attempts know nothing.
bool ledger_has_news(const Ledger *ledger);

// Whether an earlier send of the last call has an unknown outcome.
bool ledger_is_in_doubt(const Ledger *ledger);

// Gives the verdict on the last call: FAILURE_NONE if it succeeded. A call that was sent and never
// answered stays unknown whatever the verdict.
void ledger_judge(Ledger *ledger, FailureKind verdict);

// For an attempt that did not succeed: adds a CallNote for each call that a later attempt must
// know about, and returns the effect of the attempt as a whole.
Effect ledger_close(const Ledger *ledger, FailureKind kind, Buffer *notes);
