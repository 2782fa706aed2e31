// See event.h. One table of fields drives encoding, decoding and JSON.
#include "engine/event.h"

#include "base/clock.h"
#include "base/text.h"

const char *const EVENT_NAMES[EVENT_TYPE_COUNT + 1] = {
    [EVENT_NONE] = "",
    [EVENT_RUN_STARTED] = "run_started",
    [EVENT_ATTEMPT_STARTED] = "attempt_started",
    [EVENT_ATTEMPT_SUCCEEDED] = "attempt_succeeded",
    [EVENT_ATTEMPT_FAILED] = "attempt_failed",
    [EVENT_ATTEMPT_INTERRUPTED] = "attempt_interrupted",
    [EVENT_LOGGED] = "logged",
    [EVENT_SLEEP_STARTED] = "sleep_started",
    [EVENT_SLEEP_ENDED] = "sleep_ended",
    [EVENT_ROLLBACK_STARTED] = "rollback_started",
    [EVENT_STEP_PARKED] = "step_parked",
    [EVENT_RUN_COMPLETED] = "run_completed",
    [EVENT_RUN_COMPENSATED] = "run_compensated",
    [EVENT_ATTEMPT_DEFERRED] = "attempt_deferred",
    [EVENT_ATTEMPT_HELD] = "attempt_held",
    [EVENT_CALLBACK_RECEIVED] = "callback_received",
    [EVENT_CALLBACK_IGNORED] = "callback_ignored",
    [EVENT_STEP_DETACHED] = "step_detached",
    [EVENT_OUTPUT_COMPUTED] = "output_computed",
    [EVENT_STEP_RETRIED] = "step_retried",
    [EVENT_STEP_SKIPPED] = "step_skipped",
    [EVENT_CANCEL_REQUESTED] = "cancel_requested",
    [EVENT_RUN_MIGRATED] = "run_migrated",
    [EVENT_STEP_PAUSED] = "step_paused",
    [EVENT_STEP_RELEASED] = "step_released",
    [EVENT_STEPPING_ENDED] = "stepping_ended",
    [EVENT_SIGNAL_RECEIVED] = "signal_received",
    [EVENT_WAIT_STARTED] = "wait_started",
    [EVENT_SIGNAL_CONSUMED] = "signal_consumed",
    [EVENT_NODE_ENTERED] = "node_entered",
    [EVENT_NODE_PASSED] = "node_passed",
    [EVENT_NODE_ROUTED] = "node_routed",
    [EVENT_NODE_ENDED] = "node_ended",
    [EVENT_NODE_FAILED] = "node_failed",
    [EVENT_PIVOT_REACHED] = "pivot_reached",
    [EVENT_NOTE_SENT] = "note_sent",
    [EVENT_NOTE_DELIVERED] = "note_delivered",
    [EVENT_NOTE_RECEIVED] = "note_received",
    [EVENT_COMPENSATE_REQUESTED] = "compensate_requested",
    [EVENT_LOCK_REQUESTED] = "lock_requested",
    [EVENT_LOCK_TAKEN] = "lock_taken",
    [EVENT_NOTICE_POSTED] = "notice_posted",
    [EVENT_LISTENER_FAILED] = "listener_failed",
    [EVENT_ATTEMPT_PENDING] = "attempt_pending",
    [EVENT_STEP_NUDGED] = "step_nudged",
    [EVENT_SIGNAL_LATE] = "signal_late",
    [EVENT_NODE_STEERED] = "steered",
    [EVENT_VISIT_ORDERED] = "visit_ordered",
    [EVENT_STEP_OVERRULED] = "step_overruled",
    [EVENT_LABELLED] = "labelled",
    [EVENT_RUN_SLOW] = "run_slow",
};

// The forms up to NAME are numbers; the rest are slices.
typedef enum { INTEGER, FLAG, TIME, NAME, TEXT, JSON, CALLS, HIDDEN } Form;

typedef struct {
  const char *name;
  size_t offset;
  Form form;
  int name_count;
  const char *const *names;
} Field;

// A field's tag is its position, from 1.
static const Field FIELDS[] = {
    {"at", offsetof(Event, at), TIME},
    {"step", offsetof(Event, path), TEXT},
    {"phase", offsetof(Event, phase), NAME, PHASE_COUNT, PHASE_NAMES},
    {"attempt", offsetof(Event, attempt), INTEGER},
    {"kind", offsetof(Event, failure.kind), NAME, FAILURE_KIND_COUNT, FAILURE_KIND_NAMES},
    {"code", offsetof(Event, failure.code), TEXT},
    {"message", offsetof(Event, failure.message), TEXT},
    {"detail", offsetof(Event, failure.detail), JSON},
    {"effect", offsetof(Event, effect), NAME, EFFECT_COUNT, EFFECT_NAMES},
    {"calls", offsetof(Event, calls), CALLS},
    {"wake_at", offsetof(Event, wake_at), TIME},
    {"saga", offsetof(Event, saga), TEXT},
    {"version", offsetof(Event, version), TEXT},
    {"key", offsetof(Event, key), TEXT},
    {"input", offsetof(Event, input), JSON},
    {"result", offsetof(Event, result), JSON},
    {"output", offsetof(Event, output), JSON},
    {"service", offsetof(Event, service), TEXT},
    {"address", offsetof(Event, address), HIDDEN},
    {"secret", offsetof(Event, secret), HIDDEN},
    {"by", offsetof(Event, by), TEXT},
    {"reason", offsetof(Event, reason), TEXT},
    {"data", offsetof(Event, data), JSON},
    {"alert", offsetof(Event, alert), NAME, LEVEL_COUNT, LEVEL_NAMES},
    {"degraded", offsetof(Event, degraded), FLAG},
    {"owed", offsetof(Event, owed), HIDDEN},
    {"call", offsetof(Event, call), HIDDEN},
    {"stepping", offsetof(Event, stepping), FLAG},
    {"signal", offsetof(Event, signal), TEXT},
    {"scope", offsetof(Event, scope), TEXT},
    {"child", offsetof(Event, child), TEXT},
    {"lock", offsetof(Event, lock), TEXT},
    {"run", offsetof(Event, run), TEXT},
    {"note", offsetof(Event, note), NAME, NOTE_KIND_COUNT, NOTE_NAMES},
    {"number", offsetof(Event, number), INTEGER},
    {"unconfirmed", offsetof(Event, unconfirmed), FLAG},
    {"depth", offsetof(Event, lineage.depth), INTEGER},
    {"bars_pivots", offsetof(Event, lineage.bars_pivots), FLAG},
    {"locks", offsetof(Event, lineage.locks), HIDDEN},
    {"fault", offsetof(Event, fault), NAME, FAULT_KIND_COUNT, FAULT_NAMES},
    {"rehearsal", offsetof(Event, rehearsal), FLAG},
    {"every_ms", offsetof(Event, every_ms), INTEGER},
    {"alerts_if_late", offsetof(Event, lateness.alerts), FLAG},
    {"late_target", offsetof(Event, lateness.target), HIDDEN},
    {"late_input", offsetof(Event, lateness.input), HIDDEN},
    {"for_step", offsetof(Event, lateness.step), TEXT},
    {"traceparent", offsetof(Event, lineage.trace.parent), TEXT},
    {"tracestate", offsetof(Event, lineage.trace.state), HIDDEN},
    {"label", offsetof(Event, label), TEXT},
    {"value", offsetof(Event, value), TEXT},
    {"blanks", offsetof(Event, blanks), HIDDEN},
};

static int64_t get_number(const Event *event, const Field *field) {
  const void *place = (const char *)event + field->offset;
  return field->form == NAME ? *(const int *)place : *(const int64_t *)place;
}

static Slice get_slice(const Event *event, const Field *field) {
  return *(const Slice *)((const char *)event + field->offset);
}

static bool has_field(const Event *event, const Field *field) {
  return field->form <= NAME ? get_number(event, field) != 0
                             : get_slice(event, field).data != nullptr;
}

static void add_varint(Buffer *out, uint64_t value) {
  uint8_t bytes[10];
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
  bytes[size++] = (uint8_t)value;
  buffer_add(out, bytes, size);
}

static bool take_varint(Slice *in, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && in->size; shift += 7) {
    uint8_t byte = (uint8_t)*in->data++;
    in->size--;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

void event_encode(Buffer *journal, const Event *event) {
  add_varint(journal, event->type);
#pragma GCC unroll 64 // each field then compiles to one test
  for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
    const Field *field = &FIELDS[i];
    if (!has_field(event, field)) continue;
    add_varint(journal, i + 1);
    if (field->form <= NAME) {
      add_varint(journal, (uint64_t)get_number(event, field));
    } else {
      add_varint(journal, get_slice(event, field).size);
      buffer_add_slice(journal, get_slice(event, field));
    }
  }
  add_varint(journal, 0);
}

static bool take_field(Slice *in, Event *event, const Field *field) {
  void *place = (char *)event + field->offset;
  uint64_t value;
  if (!take_varint(in, &value)) return false;
  if (field->form == NAME) {
    *(int *)place = (int)value;
    return value < (uint64_t)field->name_count;
  }
  if (field->form < NAME) {
    *(int64_t *)place = (int64_t)value;
    return true;
  }
  if (value > in->size || (field->form == CALLS && value % sizeof(CallNote))) return false;
  *(Slice *)place = (Slice){in->data, value};
  *in = (Slice){in->data + value, in->size - value};
  return true;
}

bool event_decode(Slice *journal, Event *event) {
  Slice in = *journal;
  uint64_t type, tag;
  if (!take_varint(&in, &type) || type == EVENT_NONE || type >= EVENT_TYPE_COUNT) return false;
  *event = (Event){.type = (EventType)type};
  while (take_varint(&in, &tag)) {
    if (tag == 0) {
      *journal = in;
      return true;
    }
    if (tag > COUNT_OF(FIELDS) || !take_field(&in, event, &FIELDS[tag - 1])) break;
  }
  return false;
}

static void add_calls(Buffer *out, Slice calls) {
  buffer_add_char(out, '[');
  FOR_EACH (const CallNote, note, calls) {
    json_separate(out);
    buffer_printf(out, "{\"id\":\"%s\",\"effect\":\"%s\",\"new_key\":%s}",
                  uuid_format(note->id).text, EFFECT_NAMES[note->effect % EFFECT_COUNT],
                  note->new_key ? "true" : "false");
  }
  buffer_add_char(out, ']');
}

void event_add_entry(Buffer *out, const Event *event, int64_t seq) {
  buffer_add_char(out, '{');
  json_add_integer_member(out, "seq", seq);
  json_add_string_member(out, "type", slice_of(EVENT_NAMES[event->type]));
  for (const Field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
    if (!has_field(event, field) || field->form == HIDDEN) continue;
    json_add_name(out, field->name);
    switch (field->form) {
    case INTEGER: buffer_add_integer(out, get_number(event, field)); break;
    case FLAG: buffer_add_text(out, "true"); break;
    case TIME: json_add_string(out, slice_of(time_format(get_number(event, field)).text)); break;
    case NAME: json_add_string(out, slice_of(field->names[get_number(event, field)])); break;
    case TEXT: json_add_string(out, get_slice(event, field)); break;
    case JSON: buffer_add_slice(out, get_slice(event, field)); break;
    default: add_calls(out, get_slice(event, field)); break;
    }
  }
  buffer_add_char(out, '}');
}
