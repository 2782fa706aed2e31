// See redaction.h. Text may be cut off anywhere, as a failed call's request is in the journal.
#include "base/redaction.h"

#include "base/text.h"

#include <ctype.h>
#include <event2/http.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <strings.h>

#define MASK "***"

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

bool redaction_names(const Redaction *redaction, Slice word) {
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

// In free text, a number may be written in groups.
static size_t size_of_loose_value(Slice text) {
  size_t size = size_of_value(text);
  while (size && size + 1 < text.size && isdigit((unsigned char)text.data[size - 1]) &&
         text.data[size] == ' ' && isdigit((unsigned char)text.data[size + 1]))
    size += 1 + size_of_value(after(text, size + 1));
  return size;
}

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

// Also as it would be in a URL, in a form, and in JSON that is quoted as text.
void redaction_learn_value(Redaction *redaction, Slice value) {
  blanks_add(&redaction->values, value);
  if (span(value, "0123456789", true) == value.size) return;
  for (int in_form = 0; in_form < 2; in_form++) {
    char *escaped = must(evhttp_uriencode(value.data, (ev_ssize_t)value.size, in_form));
    blanks_add(&redaction->values, slice_of(escaped));
    free(escaped);
  }
  Buffer quoted = {};
  json_add_string(&quoted, value);
  blanks_add(&redaction->values, (Slice){quoted.data + 1, quoted.size - 2});
  buffer_free(&quoted);
}

static void keep_leaf(Redaction *redaction, Slice token) {
  Buffer content = {};
  if (token.data[0] == '\'' && token.size > 1)
    buffer_add(&content, token.data + 1, token.size - 2);
  else
    add_content(&content, token);
  redaction_learn_value(redaction, buffer_slice(&content));
  buffer_free(&content);
}

// Every string and number in it, but not its keys.
static void keep_leaves(Redaction *redaction, Slice value) {
  while (value.size) {
    value = after(value, span(value, " \t\r\n{}[],:\\", true));
    bool is_quoted = value.size > 1 && is_among(value.data[0], "\"'");
    Slice leaf = {value.data,
                  is_quoted ? size_of_string(value) : span(value, " \t\r\n{}[],", false)};
    value = after(value, leaf.size);
    if (leaf.size && !starts_with(value, ":")) keep_leaf(redaction, leaf);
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
  if (size == text.size || !is_among(text.data[size], ":=")) return 0;
  size++;
  return size + span(after(text, size), " ", true);
}

static void add_masked_by_name(Redaction *redaction, Buffer *out, Slice text) {
  buffer_add_text(out, "");
  while (text.size) {
    size_t word = size_of_word(text);
    size_t joint = word && redaction_names(redaction, (Slice){text.data, word})
                       ? size_of_joint(after(text, word))
                       : 0;
    size_t kept = word ? word + joint : starts_with(text, "%5B") ? 3 : 1;
    buffer_add(out, text.data, kept);
    text = after(text, kept);
    size_t value = joint ? size_of_loose_value(text) : 0;
    bool is_in_json = joint && text.data[-(ptrdiff_t)joint] == '"';
    if (value) buffer_add_text(out, is_in_json ? "\"" MASK "\"" : MASK);
    // A bare word after a name may be prose, as in "card: declined".
    Slice found = {text.data, value};
    if (value && (is_among(*found.data, "\"'\\{[") || span(found, "0123456789", false) < value))
      keep_leaves(redaction, found);
    text = after(text, value);
  }
}

// A known value goes first, since it may reach further than one that follows a name seems to.
static void add_text(Redaction *redaction, Buffer *out, Slice text) {
  Buffer blanked = {};
  buffer_add_slice(&blanked, text);
  blanks_apply(redaction->values, &blanked);
  add_masked_by_name(redaction, out, buffer_slice(&blanked));
  blanks_apply(redaction->values, out);
  buffer_free(&blanked);
}

// JSON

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
  return redaction_names(redaction, buffer_slice(content));
}

static void add_json(Redaction *redaction, Buffer *out, Slice json) {
  Buffer scratch[2] = {};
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
  Buffer masked = {};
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
  masked_copy(add_masked_by_name, redaction, text, nullptr);
}

void redaction_free(Redaction *redaction) {
  blanks_free(redaction->values);
  redaction->values = nullptr;
}
