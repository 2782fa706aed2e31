// See socket_path.h.
#include "base/socket_path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

bool socket_path_open(SocketPath *socket_path, const char *path) {
  const char *file = strrchr(path, '/') + 1;
  char *folder = must(strndup(path, (size_t)(file - path)));
  socket_path->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  free(folder);
  if (socket_path->folder < 0) return false;
  buffer_printf(&socket_path->name, "/proc/self/fd/%d/%s", socket_path->folder, file);
  return true;
}

void socket_path_close(SocketPath *socket_path) {
  if (socket_path->name.data) close(socket_path->folder);
  buffer_free(&socket_path->name);
}
