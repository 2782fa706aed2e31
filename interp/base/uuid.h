// UUIDs (RFC 9562): version 7 for runs, and version 8 for keys that are derived from a name.
#pragma once

#include "base/bytes.h"

typedef struct {
  uint8_t bytes[16];
} Uuid;

typedef struct {
  char text[37];
} UuidText;

// Later than `previous` if that is from the same millisecond, so that ids sort in order of
// creation.
Uuid uuid_v7(int64_t unix_ms, const uint64_t random[2], Uuid previous);

// It sorts after the ids of all earlier times, and before those of this one.
Uuid uuid_at(int64_t unix_ms);
int64_t uuid_time(Uuid id);

// The same parts always give the same UUID. Stored runs depend on it: the recipe never changes.
Uuid uuid_derive(const Slice *parts, size_t count);

UuidText uuid_format(Uuid id);
bool uuid_parse(Slice text, Uuid *id);

static inline Slice uuid_slice(const Uuid *id) {
  return (Slice){(const char *)id->bytes, sizeof id->bytes};
}

static inline bool uuid_equal(Uuid a, Uuid b) {
  return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

// Lower-case hex of `bytes`, into 2 * bytes.size characters with no NUL.
void hex_encode(char *out, Slice bytes);

// SHA-256 of `bytes`, in hex.
typedef struct {
  char text[65];
} Digest;

Digest digest_of(Slice bytes);
