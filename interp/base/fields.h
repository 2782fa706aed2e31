// Reads members of JSON that Skald's own Lua has written and checked. A missing one is absent or 0.
#pragma once

#include "base/bytes.h"

#include <json-c/json.h>

static inline json_object *member(json_object *object, const char *name) {
  return json_object_object_get(object, name);
}

// It lives as long as `object`.
static inline Slice text_member(json_object *object, const char *name) {
  json_object *text = member(object, name);
  if (!json_object_is_type(text, json_type_string)) return ABSENT;
  return (Slice){json_object_get_string(text), (size_t)json_object_get_string_len(text)};
}

// true is 1.
static inline int64_t integer_member(json_object *object, const char *name) {
  return json_object_get_int64(member(object, name));
}
