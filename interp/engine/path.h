// Paths name the instances of a plan's nodes: names joined by dots, with the number of each visit
// of a machine in brackets, as in `lines[3].reserve`. The root's is empty. Names hold none of
// `.[]`.
#pragma once

#include "base/bytes.h"

// The deepest nesting that a script may have, of the longest names, each with a visit's number.
enum { MAX_PATH_BYTES = 64 * (128 + sizeof ".[2147483647]") };

// Of `lines[3]` it is `lines`.
Slice path_parent(Slice path);

// The path of a child, written to `space`, which has MAX_PATH_BYTES. `parent` may be there already.
Slice path_join(char *space, Slice parent, Slice name);

// Whether `path` is `ancestor`, or lies under it.
bool path_is_within(Slice path, Slice ancestor);

static inline bool path_is_visit(Slice path) {
  return path.size && path.data[path.size - 1] == ']';
}

// Adds the path without its numbers, as in `lines[].reserve`, which is the same for all visits.
void path_add_pattern(Buffer *out, Slice path);
