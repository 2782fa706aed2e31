// See redact.h.
#include "engine/redact.h"

// So that a line of the log costs the same in a long loop's last round as in its first.
enum { LATEST_STEPS = 200 };

static void learn_instance(Redaction *redaction, const Instance *instance) {
  if (instance->visit) redaction_learn(redaction, instance->visit->input);
  redaction_learn(redaction, instance_track(instance, PHASE_ACTION)->result);
}

static void learn_blanks(Redaction *redaction, Slice values) {
  for (Slice value; slice_next_entry(&values, &value);) redaction_learn_value(redaction, value);
}

static void learn_label(Redaction *redaction, Slice name, Slice value) {
  if (name.size && redaction_names(redaction, name)) redaction_learn_value(redaction, value);
}

void redaction_learn_run(Redaction *redaction, const RunState *state, Slice path) {
  if (!redaction->names.size) return;
  for (const Instance *around = path.size ? state_nearest(state, path) : nullptr; around;
       around = around->parent)
    learn_instance(redaction, around);
  redaction_learn(redaction, state->input);
  redaction_learn(redaction, state->operator_data);
  redaction_learn(redaction, state->output);
  const UT_hash_table *all = state->instances ? state->instances->hh.tbl : nullptr;
  const Instance *latest = all ? ELMT_FROM_HH(all, all->tail) : nullptr;
  for (int i = 0; latest && i < LATEST_STEPS; i++, latest = latest->hh.prev)
    learn_instance(redaction, latest);
  const struct BlankList *list = state->blanks;
  for (int i = 0; list && i < LATEST_STEPS; i++, list = list->earlier)
    learn_blanks(redaction, list->values);
  for (const RunLabel *label = state->labels; label; label = label->hh.next)
    learn_label(redaction, label->name, label->value);
}

void redaction_learn_event(Redaction *redaction, const Event *event) {
  Slice payloads[] = {event->input, event->result, event->output, event->data,
                      event->failure.detail};
  for (size_t i = 0; i < COUNT_OF(payloads); i++) redaction_learn(redaction, payloads[i]);
  learn_blanks(redaction, event->blanks);
  learn_label(redaction, event->label, event->value);
}

void redact_failure(Redaction *redaction, Failure *failure, Arena *arena) {
  redaction_learn(redaction, failure->detail);
  failure->detail = redaction_of_json(redaction, failure->detail, arena);
  failure->code = redaction_of_text(redaction, failure->code, arena);
  failure->message = redaction_of_text(redaction, failure->message, arena);
}

void redact_before_storing(Redaction *redaction, Event *event, Arena *arena) {
  Failure *failure = &event->failure;
  learn_blanks(redaction, event->blanks);
  if (event->type == EVENT_LOGGED) {
    redact_failure(redaction, failure, arena);
    return;
  }
  redaction_learn(redaction, failure->detail);
  failure->detail = redaction_of_json(redaction, failure->detail, arena);
  Slice words[] = {failure->code, failure->message, event->value,
                   event->note ? event->input : ABSENT, event->note ? event->output : ABSENT};
  Buffer found = {};
  for (size_t i = 0; i < COUNT_OF(words); i++)
    blanks_list_found(redaction->values, words[i], &found);
  event->blanks = arena_copy(arena, buffer_slice(&found));
  buffer_free(&found);
}

void redact_event(Redaction *redaction, Event *event, Arena *arena) {
  Slice *payloads[] = {&event->input, &event->result, &event->output, &event->data};
  Slice *texts[] = {&event->key, &event->lock, &event->value, &event->reason};
  for (size_t i = 0; i < COUNT_OF(payloads); i++)
    *payloads[i] = redaction_of_json(redaction, *payloads[i], arena);
  for (size_t i = 0; i < COUNT_OF(texts); i++)
    *texts[i] = redaction_of_text(redaction, *texts[i], arena);
  if (event->label.size && redaction_names(redaction, event->label)) event->value = SLICE("***");
  redact_failure(redaction, &event->failure, arena);
}
