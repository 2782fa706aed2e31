// Writing untrusted text so that it stays text: into JSON, or onto a terminal.
// Bytes that are not UTF-8 come out as U+FFFD.
#pragma once

#include "base/bytes.h"

bool text_is_utf8(Slice text);
void text_add_mended(Buffer *out, Slice text);

// Adds `text` with its control characters spelled out (\n, \x1b), so that it is one inert line.
void text_add_printable(Buffer *out, Slice text);

// The same JSON, with the control characters escaped that JSON itself lets stand.
void json_add_printable(Buffer *out, Slice json);

// null when absent. False if the text had to be mended.
bool json_add_string(Buffer *out, Slice text);

// These add one member to the object that is open at the end of `out`, with its comma.
void json_add_name(Buffer *out, const char *name);
void json_add_string_member(Buffer *out, const char *name, Slice text);
void json_add_raw_member(Buffer *out, const char *name, Slice json); // null when absent
void json_add_integer_member(Buffer *out, const char *name, int64_t value);
void json_add_time_member(Buffer *out, const char *name, int64_t unix_ms); // null when 0

// Adds a comma unless an array or object has just been opened.
void json_separate(Buffer *out);
