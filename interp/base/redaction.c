// See redaction.h. Text may be cut off anywhere, as a failed call's request is in the journal.
#include "base/redaction.h"

#include "base/text.h"

#include <ctype.h>
#include <json-c/json.h>
#include <strings.h>

#define MASK "***"

// A shorter value would be found in too much that has nothing to do with it.
enum { SHORTEST_VALUE = 6, MOST_VALUES = 1000 };

static Slice after(Slice text, size_t count) {
  return (Slice){text.data + count, text.size - count};
}

static bool is_among(char c, const char *set) {
  return c && strchr(set, c);
}

static size_t span(Slice text, const char *set, bool among) {
  size_t size = 0;
  while (size < text.size && is_among(text.data[size], set) == among) size++;
  return size;
}

static bool starts_with(Slice text, const char *start) {
  return text.size >= strlen(start) && strncasecmp(text.data, start, strlen(start)) == 0;
}

static bool is_named(const Redaction *redaction, Slice word) {
  for (Slice names = redaction->names; names.size;) {
    size_t size = span(names, " ", false);
    if (size == word.size && strncasecmp(names.data, word.data, size) == 0) return true;
    names = after(names, size + (size < names.size));
  }
  return false;
}

// Values

// With its quotes.
static size_t size_of_string(Slice text) {
  for (size_t at = 1; at < text.size; at += 1 + (text.data[at] == '\\'))
    if (text.data[at] == text.data[0]) return at + 1;
  return text.size;
}

static size_t size_of_container(Slice text) {
  size_t at = 0;
  int depth = 0;
  do {
    depth += is_among(text.data[at], "{[") - is_among(text.data[at], "}]");
    at += text.data[at] == '"' ? size_of_string(after(text, at)) : 1;
  } while (depth && at < text.size);
  return at;
}

static size_t size_of_value(Slice text) {
  if (starts_with(text, "\\\"")) { // JSON that has been quoted
    size_t size = 2 + span(after(text, 2), "\"", false);
    return size + (size < text.size);
  }
  if (starts_with(text, "\"") || starts_with(text, "'")) return size_of_string(text);
  if (starts_with(text, "{") || starts_with(text, "[")) return size_of_container(text);
  return span(text, " \t\r\n,;&}])\"", false);
}

static void keep_value(Redaction *redaction, Slice value) {
  if (value.size < SHORTEST_VALUE || redaction->value_count == MOST_VALUES ||
      memchr(value.data, '\0', value.size) ||
      slice_has_entry(buffer_slice(&redaction->values), value))
    return;
  buffer_add_slice(&redaction->values, value);
  buffer_add_char(&redaction->values, '\0');
  redaction->value_count++;
}

// Every string and number in it, but not its keys.
static void keep_leaves(Redaction *redaction, Slice value) {
  while (value.size) {
    value = after(value, span(value, " \t\r\n{}[],:\\", true));
    bool is_quoted = value.size > 1 && is_among(value.data[0], "\"'");
    size_t size = is_quoted ? size_of_string(value) : span(value, " \t\r\n{}[],", false);
    Slice leaf = is_quoted ? (Slice){value.data + 1, size - 2} : (Slice){value.data, size};
    value = after(value, size);
    if (!starts_with(value, ":")) keep_value(redaction, leaf);
  }
}

// Free text

static size_t size_of_word(Slice text) {
  size_t size = 0;
  while (size < text.size && (isalnum((unsigned char)text.data[size]) ||
                              is_among(text.data[size], "_-") || text.data[size] & 0x80))
    size++;
  return size;
}

// What stands between a name and its value, or 0 if no value follows.
static size_t size_of_joint(Slice text) {
  size_t size = starts_with(text, "%5D") ? 3 : 0; // a form's closing bracket
  size += span(after(text, size), "\\\"'] ", true);
  if (size == text.size || !is_among(text.data[size++], ":=")) return 0;
  return size + span(after(text, size), " ", true);
}

static void add_masked_by_name(Redaction *redaction, Buffer *out, Slice text) {
  buffer_add_text(out, "");
  while (text.size) {
    size_t word = size_of_word(text);
    size_t joint = word && is_named(redaction, (Slice){text.data, word})
                       ? size_of_joint(after(text, word))
                       : 0;
    size_t kept = word ? word + joint : starts_with(text, "%5B") ? 3 : 1;
    buffer_add(out, text.data, kept);
    text = after(text, kept);
    size_t value = joint ? size_of_value(text) : 0;
    bool is_in_json = joint && text.data[-(ptrdiff_t)joint] == '"';
    if (value) buffer_add_text(out, is_in_json ? "\"" MASK "\"" : MASK);
    keep_leaves(redaction, (Slice){text.data, value});
    text = after(text, value);
  }
}

static void add_text(Redaction *redaction, Buffer *out, Slice text) {
  add_masked_by_name(redaction, out, text);
  if (out->size < SHORTEST_VALUE) return;
  for (Slice values = buffer_slice(&redaction->values), value; slice_next_entry(&values, &value);)
    buffer_blank(out, value);
}

// JSON

// Adds what a string or number says.
static void add_content(Buffer *out, Slice token) {
  if (!memchr(token.data, '\\', token.size)) {
    bool is_quoted = token.size > 1 && token.data[0] == '"';
    buffer_add(out, token.data + is_quoted, token.size - 2 * (size_t)is_quoted);
    return;
  }
  buffer_add_slice(out, token);
  json_object *string = json_tokener_parse(out->data);
  buffer_truncate(out, 0);
  buffer_add(out, json_object_get_string(string), (size_t)json_object_get_string_len(string));
  json_object_put(string);
}

// Returns whether it is one of the names.
static bool add_token(Redaction *redaction, Buffer *out, Slice token, Buffer scratch[2]) {
  Buffer *content = &scratch[0], *masked = &scratch[1];
  buffer_truncate(content, 0);
  buffer_truncate(masked, 0);
  add_content(content, token);
  add_text(redaction, masked, buffer_slice(content));
  if (slice_equal(buffer_slice(content), buffer_slice(masked)))
    buffer_add_slice(out, token);
  else
    json_add_string(out, buffer_slice(masked));
  return is_named(redaction, buffer_slice(content));
}

static void add_json(Redaction *redaction, Buffer *out, Slice json) {
  Buffer scratch[2] = {0};
  bool is_hidden = false;
  while (json.size) {
    size_t size = span(json, is_hidden ? " \t\r\n:" : " \t\r\n:,{}[]", true);
    is_hidden = is_hidden && memchr(json.data, ':', size);
    buffer_add(out, json.data, size);
    json = after(json, size);
    if (!json.size || (!is_hidden && is_among(json.data[0], ",{}[]"))) continue;
    size = size_of_value(json);
    Slice token = {json.data, size ? size : 1};
    json = after(json, token.size);
    if (is_hidden) {
      keep_leaves(redaction, token);
      buffer_add_text(out, slice_equal(token, SLICE("null")) ? "null" : "\"" MASK "\"");
    }
    is_hidden = !is_hidden && add_token(redaction, out, token, scratch);
  }
  buffer_free(&scratch[0]);
  buffer_free(&scratch[1]);
}

typedef void Masker(Redaction *, Buffer *out, Slice given);

static Slice masked_copy(Masker *add, Redaction *redaction, Slice given, Arena *arena) {
  if (!redaction->names.size || !given.size) return given;
  Buffer masked = {0};
  add(redaction, &masked, given);
  Slice copy = arena ? arena_copy(arena, buffer_slice(&masked)) : ABSENT;
  buffer_free(&masked);
  return copy;
}

Slice redaction_of_json(Redaction *redaction, Slice json, Arena *arena) {
  return masked_copy(add_json, redaction, json, arena);
}

Slice redaction_of_text(Redaction *redaction, Slice text, Arena *arena) {
  return masked_copy(add_text, redaction, text, arena);
}

void redaction_learn(Redaction *redaction, Slice text) {
  masked_copy(add_masked_by_name, redaction, text, NULL);
}

void redaction_learn_from(Redaction *redaction, const Redaction *other) {
  for (Slice values = buffer_slice(&other->values), value; slice_next_entry(&values, &value);)
    keep_value(redaction, value);
}

void redaction_free(Redaction *redaction) {
  buffer_free(&redaction->values);
}
