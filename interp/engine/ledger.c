// See ledger.h.
#include "engine/ledger.h"

#include <endian.h>

size_t ledger_count(const Ledger *ledger) {
  return ledger->entries.size / sizeof(LedgerEntry);
}

static LedgerEntry *last_entry(const Ledger *ledger) {
  return (LedgerEntry *)ledger->entries.data + ledger_count(ledger) - 1;
}

// A fresh UUID for each `number` above 0.
static Uuid variant_of(Uuid id, Slice purpose, uint32_t number) {
  if (number == 0) return id;
  uint32_t portable = htobe32(number);
  Slice parts[] = {uuid_slice(&id), purpose, {(const char *)&portable, sizeof portable}};
  return uuid_derive(parts, COUNT_OF(parts));
}

static LedgerEntry next_entry(const Ledger *ledger, Slice service, Slice method, Slice resource) {
  Slice phase = slice_of(PHASE_NAMES[ledger->phase]);
  Slice parts[] = {uuid_slice(&ledger->run), ledger->path, phase, service, method, resource};
  LedgerEntry entry = {.target = uuid_derive(parts, COUNT_OF(parts)), .effect = EFFECT_UNKNOWN};
  uint32_t repeats = 0;
  FOR_EACH (const LedgerEntry, earlier, ledger->entries)
    repeats += uuid_equal(earlier->target, entry.target);
  entry.id = variant_of(entry.target, SLICE("repeat"), repeats);
  const CallHistory *history = track_find_call(ledger->track, entry.id);
  entry.key = ledger_key_of(
      history ? history : &(CallHistory){entry.id, .key_number = ledger->track->key_number});
  return entry;
}

Uuid ledger_next_key(const Ledger *ledger, Slice service, Slice method, Slice resource) {
  return next_entry(ledger, service, method, resource).key;
}

Uuid ledger_enter(Ledger *ledger, Slice service, Slice method, Slice resource, bool writes) {
  LedgerEntry entry = next_entry(ledger, service, method, resource);
  entry.writes = writes;
  buffer_add(&ledger->entries, &entry, sizeof entry);
  return entry.key;
}

Uuid ledger_key_of(const CallHistory *call) {
  return variant_of(call->id, SLICE("key"), call->key_number);
}

Slice ledger_last_key(const Ledger *ledger) {
  return ledger_count(ledger) && last_entry(ledger)->sent ? uuid_slice(&last_entry(ledger)->key)
                                                          : ABSENT;
}

void ledger_note_delivery(Ledger *ledger, int sends, bool answered) {
  LedgerEntry *entry = last_entry(ledger);
  entry->answered = answered;
  entry->sent = sends > 0;
  entry->resent = sends > 1;
  if (sends == 0) entry->effect = EFFECT_NONE;
}

static bool is_in_doubt(const Ledger *ledger, const LedgerEntry *entry) {
  const CallHistory *history = track_find_call(ledger->track, entry->id);
  return entry->writes &&
         (entry->resent || ledger->track->interrupted || (history && history->was_unknown));
}

bool ledger_has_news(const Ledger *ledger) {
  FOR_EACH (const LedgerEntry, entry, ledger->entries) {
    const CallHistory *history = track_find_call(ledger->track, entry->id);
    bool is_known = history && (history->was_applied || history->was_unknown);
    if (entry->writes && entry->effect != EFFECT_NONE && !is_known) return true;
  }
  return false;
}

void ledger_retract(Ledger *ledger) {
  buffer_truncate(&ledger->entries, ledger->entries.size - sizeof(LedgerEntry));
}

bool ledger_is_in_doubt(const Ledger *ledger) {
  return is_in_doubt(ledger, last_entry(ledger));
}

void ledger_judge(Ledger *ledger, FailureKind verdict) {
  if (ledger_count(ledger) == 0 || !last_entry(ledger)->answered) return;
  LedgerEntry *entry = last_entry(ledger);
  bool refused =
      verdict == FAILURE_UNAVAILABLE || verdict == FAILURE_CONFLICT || verdict == FAILURE_REJECTED;
  entry->conflicted = verdict == FAILURE_CONFLICT;
  if (verdict == FAILURE_NONE)
    entry->effect = EFFECT_APPLIED;
  else
    entry->effect = refused && !entry->resent ? EFFECT_NONE : EFFECT_UNKNOWN;
}

// A new key for a call that may have gone through would let it go through twice.
static bool was_always_refused(const Ledger *ledger, const LedgerEntry *entry) {
  const CallHistory *history = track_find_call(ledger->track, entry->id);
  return entry->effect == EFFECT_NONE && !is_in_doubt(ledger, entry) &&
         !(history && history->was_applied);
}

Effect ledger_close(const Ledger *ledger, FailureKind kind, Buffer *notes) {
  Effect overall = EFFECT_NONE;
  FOR_EACH (const LedgerEntry, entry, ledger->entries) {
    if (!entry->writes) continue;
    bool conflicted = kind == FAILURE_CONFLICT && entry->conflicted;
    CallNote note = {entry->id, entry->effect, conflicted && was_always_refused(ledger, entry)};
    if (note.new_key || note.effect != EFFECT_NONE) buffer_add(notes, &note, sizeof note);
    if (entry->effect > overall) overall = entry->effect;
  }
  return overall;
}
