// See path.h.
#include "engine/path.h"

Slice path_parent(Slice path) {
  const char *cut = memrchr(path.data, path_is_visit(path) ? '[' : '.', path.size);
  return (Slice){path.data, cut ? (size_t)(cut - path.data) : 0};
}

Slice path_join(char *space, Slice parent, Slice name) {
  size_t size = parent.size;
  memmove(space, parent.data, size);
  if (size) space[size++] = '.';
  memcpy(space + size, name.data, name.size);
  return (Slice){space, size + name.size};
}

bool path_is_within(Slice path, Slice ancestor) {
  if (!ancestor.size) return true;
  if (path.size < ancestor.size || memcmp(path.data, ancestor.data, ancestor.size) != 0)
    return false;
  const char *rest = path.data + ancestor.size;
  return path.size == ancestor.size || *rest == '.' || *rest == '[';
}

void path_add_pattern(Buffer *out, Slice path) {
  bool in_number = false;
  for (size_t i = 0; i < path.size; i++) {
    char c = path.data[i];
    if (!in_number || c == ']') buffer_add_char(out, c);
    if (c == '[' || c == ']') in_number = c == '[';
  }
}
