// See embedded.h.
#include "base/embedded.h"

const EmbeddedFile *embedded_find(const char *folder, Slice name) {
  size_t size = strlen(folder);
  for (const EmbeddedFile *file = EMBEDDED_FILES; file->path; file++)
    if (strncmp(file->path, folder, size) == 0 && slice_equal(slice_of(file->path + size), name))
      return file;
  return nullptr;
}
