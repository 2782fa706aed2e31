// See text.h.
#include "base/text.h"

#include "base/clock.h"

#include <json-c/json_object.h>
#include <unictype.h>
#include <unistr.h>

bool text_is_utf8(Slice text) {
  return u8_check((const uint8_t *)text.data, text.size) == nullptr;
}

static ucs4_t take_character(Slice *text) {
  ucs4_t character;
  size_t size = (size_t)u8_mbtouc(&character, (const uint8_t *)text->data, text->size);
  text->data += size;
  text->size -= size;
  return character;
}

static void add_character(Buffer *out, ucs4_t character) {
  uint8_t bytes[6];
  buffer_add(out, bytes, (size_t)u8_uctomb(bytes, character, sizeof bytes));
}

void text_add_mended(Buffer *out, Slice text) {
  buffer_add_text(out, "");
  while (text.size) add_character(out, take_character(&text));
}

static bool steers_terminals(ucs4_t character) {
  return uc_is_cntrl(character) || uc_is_property_bidi_control(character);
}

void json_add_printable(Buffer *out, Slice json) {
  buffer_add_text(out, "");
  while (json.size) {
    size_t ascii = 0;
    while (ascii < json.size && (uint8_t)json.data[ascii] <= '~') ascii++;
    buffer_add(out, json.data, ascii);
    json = (Slice){json.data + ascii, json.size - ascii};
    if (!json.size) break;
    ucs4_t character = take_character(&json);
    if (steers_terminals(character))
      buffer_printf(out, "\\u%04x", character);
    else
      add_character(out, character);
  }
}

void text_add_printable(Buffer *out, Slice text) {
  buffer_add_text(out, "");
  while (text.size) {
    ucs4_t character = take_character(&text);
    if (character == '\n')
      buffer_add_text(out, "\\n");
    else if (steers_terminals(character))
      buffer_printf(out, character < 0x100 ? "\\x%02x" : "\\u%04x", character);
    else
      add_character(out, character);
  }
}

// Most strings are names and ids, which go into JSON as they are.
static bool is_plain(Slice text) {
  for (size_t i = 0; i < text.size; i++) {
    uint8_t c = (uint8_t)text.data[i];
    if (c < ' ' || c > '~' || c == '"' || c == '\\') return false;
  }
  return true;
}

static bool add_escaped(Buffer *out, Slice text) {
  Buffer mended = {};
  bool valid = text_is_utf8(text);
  if (!valid) {
    text_add_mended(&mended, text);
    text = buffer_slice(&mended);
  }
  json_object *string = must(json_object_new_string_len(text.data, (int)text.size));
  Slice escaped;
  escaped.data =
      json_object_to_json_string_length(string, JSON_C_TO_STRING_NOSLASHESCAPE, &escaped.size);
  buffer_add_slice(out, escaped);
  json_object_put(string);
  buffer_free(&mended);
  return valid;
}

bool json_add_string(Buffer *out, Slice text) {
  if (!text.data) {
    buffer_add_text(out, "null");
  } else if (is_plain(text)) {
    buffer_add_char(out, '"');
    buffer_add_slice(out, text);
    buffer_add_char(out, '"');
  } else {
    return add_escaped(out, text);
  }
  return true;
}

void json_separate(Buffer *out) {
  char last = out->data[out->size - 1];
  if (last != '{' && last != '[') buffer_add_char(out, ',');
}

void json_add_name(Buffer *out, const char *name) {
  json_separate(out);
  buffer_add_char(out, '"');
  buffer_add_text(out, name);
  buffer_add_text(out, "\":");
}

void json_add_string_member(Buffer *out, const char *name, Slice text) {
  json_add_name(out, name);
  json_add_string(out, text);
}

void json_add_raw_member(Buffer *out, const char *name, Slice json) {
  json_add_name(out, name);
  buffer_add_slice(out, json.data ? json : SLICE("null"));
}

void json_add_integer_member(Buffer *out, const char *name, int64_t value) {
  json_add_name(out, name);
  buffer_add_integer(out, value);
}

void json_add_time_member(Buffer *out, const char *name, int64_t unix_ms) {
  json_add_string_member(out, name, unix_ms ? slice_of(time_format(unix_ms).text) : ABSENT);
}
