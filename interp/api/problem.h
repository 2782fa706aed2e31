// Error replies, as application/problem+json (RFC 9457).
#pragma once

#include "base/bytes.h"

// The reason phrase of a status.
const char *status_title(int status);

// `code` is for programs and `detail` for people.
void problem_write(Buffer *out, int status, const char *code, const char *detail);
