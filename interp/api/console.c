// See console.h.
#include "api/console.h"

#include "base/embedded.h"

ConsoleFile console_file(const char *target) {
  static const char *const TYPES[][2] = {{".html", "text/html; charset=utf-8"},
                                         {".js", "text/javascript; charset=utf-8"},
                                         {".css", "text/css; charset=utf-8"},
                                         {".svg", "image/svg+xml"},
                                         {".json", "application/json"}};
  if (strncmp(target, "/v1/", 4) == 0) return (ConsoleFile){ABSENT};
  Slice path = {target, strcspn(target, "?")};
  const EmbeddedFile *file =
      embedded_find("interp/api", path.size == 1 ? SLICE("/console/index.html") : path);
  for (size_t i = 0; file && i < COUNT_OF(TYPES); i++)
    if (strcmp(strrchr(file->path, '.'), TYPES[i][0]) == 0)
      return (ConsoleFile){file->content, TYPES[i][1]};
  return (ConsoleFile){ABSENT};
}
