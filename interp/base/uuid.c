// See uuid.h.
#include "base/uuid.h"

// OpenSSL 3's EVP calls look the algorithm up each time, which costs more than hashing a key.
#define OPENSSL_API_COMPAT 10101
#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

static const size_t GROUP_SIZES[] = {4, 2, 2, 2, 6};

static Uuid stamped(Uuid id, uint8_t version) {
  id.bytes[6] = (uint8_t)((id.bytes[6] & 0x0f) | version << 4);
  id.bytes[8] = (uint8_t)((id.bytes[8] & 0x3f) | 0x80);
  return id;
}

Uuid uuid_v7(int64_t unix_ms, const uint64_t random[2], Uuid previous) {
  uint64_t before;
  memcpy(&before, previous.bytes, sizeof before);
  before = be64toh(before);
  bool same_millisecond = before >> 16 == (uint64_t)unix_ms;
  uint64_t counter = same_millisecond ? before + 1 : random[0] & 0x7ff;
  uint64_t halves[2] = {htobe64((uint64_t)unix_ms << 16 | (counter & 0xfff)), random[1]};
  Uuid id;
  memcpy(id.bytes, halves, sizeof id.bytes);
  return stamped(id, 7);
}

Uuid uuid_at(int64_t unix_ms) {
  Uuid id = {};
  uint64_t first_half = htobe64((uint64_t)(unix_ms > 0 ? unix_ms : 0) << 16);
  memcpy(id.bytes, &first_half, sizeof first_half);
  return id;
}

int64_t uuid_time(Uuid id) {
  uint64_t first_half;
  memcpy(&first_half, id.bytes, sizeof first_half);
  return (int64_t)(be64toh(first_half) >> 16);
}

Uuid uuid_derive(const Slice *parts, size_t count) {
  SHA256_CTX hash;
  SHA256_Init(&hash);
  for (size_t i = 0; i < count; i++) {
    uint32_t size = htobe32((uint32_t)parts[i].size); // keeps ("ab", "c") apart from ("a", "bc")
    SHA256_Update(&hash, &size, sizeof size);
    SHA256_Update(&hash, parts[i].data, parts[i].size);
  }
  uint8_t sum[SHA256_DIGEST_LENGTH];
  SHA256_Final(sum, &hash);
  Uuid id;
  memcpy(id.bytes, sum, sizeof id.bytes);
  return stamped(id, 8);
}

void hex_encode(char *out, Slice bytes) {
  for (size_t i = 0; i < bytes.size; i++) {
    out[2 * i] = "0123456789abcdef"[(uint8_t)bytes.data[i] >> 4];
    out[2 * i + 1] = "0123456789abcdef"[bytes.data[i] & 0x0f];
  }
}

UuidText uuid_format(Uuid id) {
  UuidText result = {"00000000-0000-0000-0000-000000000000"};
  for (size_t group = 0, at = 0; group < COUNT_OF(GROUP_SIZES); at += GROUP_SIZES[group++])
    hex_encode(result.text + 2 * at + group, (Slice){(char *)id.bytes + at, GROUP_SIZES[group]});
  return result;
}

bool uuid_parse(Slice text, Uuid *id) {
  if (text.size != sizeof(UuidText) - 1) return false;
  const char *at = text.data;
  for (size_t i = 0; i < sizeof id->bytes; i++, at += 2) {
    if ((i == 4 || i == 6 || i == 8 || i == 10) && *at++ != '-') return false;
    int high = OPENSSL_hexchar2int((uint8_t)at[0]), low = OPENSSL_hexchar2int((uint8_t)at[1]);
    if (high < 0 || low < 0) return false;
    id->bytes[i] = (uint8_t)(high << 4 | low);
  }
  return true;
}

Digest digest_of(Slice bytes) {
  SHA256_CTX hash;
  uint8_t sum[SHA256_DIGEST_LENGTH];
  SHA256_Init(&hash);
  SHA256_Update(&hash, bytes.data, bytes.size);
  SHA256_Final(sum, &hash);
  Digest digest = {};
  hex_encode(digest.text, (Slice){(char *)sum, sizeof sum});
  return digest;
}
