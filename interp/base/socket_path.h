// A name for a Unix socket that fits in a socket address (107 bytes), however deep its folder is.
#pragma once

#include "base/bytes.h"

typedef struct {
  int folder; // kept open, since `name` goes through it
  Buffer name;
} SocketPath;

// `path` is absolute. False, with errno set, if its folder cannot be opened.
bool socket_path_open(SocketPath *socket_path, const char *path);
void socket_path_close(SocketPath *socket_path);
