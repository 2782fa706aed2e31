// See trace.h.
#include "base/trace.h"

enum { ID_AT = 3, ID_SIZE = 32, SPAN_AT = 36, SPAN_SIZE = 16, FLAGS_AT = 53, LONGEST_STATE = 512 };

static bool is_hex(const char *text, size_t size, char followed_by) {
  return strspn(text, "0123456789abcdef") == size && text[size] == followed_by;
}

static bool is_id(const char *text, size_t size) {
  return is_hex(text, size, '-') && strspn(text, "0") < size;
}

static bool is_printable_ascii(Slice text) {
  for (size_t i = 0; i < text.size; i++)
    if (text.data[i] < ' ' || text.data[i] > '~') return false;
  return true;
}

Trace trace_read(const char *parent, const char *state) {
  if (!parent || !is_hex(parent, 2, '-') || strncmp(parent, "ff", 2) == 0 ||
      !is_id(parent + ID_AT, ID_SIZE) || !is_id(parent + SPAN_AT, SPAN_SIZE) ||
      !is_hex(parent + FLAGS_AT, 2, '\0'))
    return (Trace){ABSENT};
  Slice given = slice_of(state);
  bool is_kept = given.size && given.size <= LONGEST_STATE && is_printable_ascii(given);
  return (Trace){slice_of(parent), is_kept ? given : ABSENT};
}

Slice trace_id_of(Trace trace) {
  return trace.parent.data ? (Slice){trace.parent.data + ID_AT, ID_SIZE} : ABSENT;
}

TraceText trace_of_run(Uuid run, Uuid span) {
  TraceText trace = {"00-00000000000000000000000000000000-0000000000000000-01"};
  hex_encode(trace.text + ID_AT, uuid_slice(&run));
  hex_encode(trace.text + SPAN_AT, (Slice){(const char *)span.bytes, SPAN_SIZE / 2});
  return trace;
}
