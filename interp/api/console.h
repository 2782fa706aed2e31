// The console's files, and the API's description. They hold no data, so anyone may have them.
#pragma once

#include "base/bytes.h"

typedef struct {
  Slice content; // absent if there is no such file
  const char *type;
} ConsoleFile;

ConsoleFile console_file(const char *target);

// It lets a page load and call nothing but this server, and make no markup out of text.
#define CONSOLE_POLICY                                                                             \
  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "  \
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "                                  \
  "require-trusted-types-for 'script'; trusted-types 'none'"
