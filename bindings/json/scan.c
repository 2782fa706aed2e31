// A pass over the tokens of a JSON text, before json-c builds its tree.
//
// Even in strict mode json-c 0.16 takes NaN, 'quotes', "1." and raw control characters. It also
// clamps long integers, cuts a key at \u0000, replaces half a surrogate pair, and misreads whole
// pairs for some characters. This pass refuses or works around each of those.
#include "json/codec.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <unistr.h>

#define DIGITS "0123456789"

typedef struct {
  const char *at;
  const char *copied; // the input before here is in `mended`
  Buffer *mended;
} Scan;

// Replaces the input from `from` up to the scan's position.
static void mend(Scan *scan, const char *from, Slice replacement) {
  buffer_add(scan->mended, scan->copied, (size_t)(from - scan->copied));
  buffer_add_slice(scan->mended, replacement);
  scan->copied = scan->at;
}

// The code unit of a \uXXXX escape, or -1 if none is next.
static long take_code_unit(Scan *scan) {
  if (scan->at[0] != '\\' || scan->at[1] != 'u') return -1;
  char digits[5] = {};
  for (int i = 0; i < 4; i++) {
    if (!isxdigit((unsigned char)scan->at[2 + i])) return -1;
    digits[i] = scan->at[2 + i];
  }
  scan->at += 6;
  return strtol(digits, nullptr, 16);
}

static const char *scan_escape(Scan *scan, bool *has_nul) {
  const char *start = scan->at;
  long unit = take_code_unit(scan);
  if (unit < 0) scan->at += scan->at[1] ? 2 : 1; // json-c checks the other escapes
  *has_nul |= unit == 0;
  if (unit < 0xd800 || unit > 0xdfff) return nullptr;
  long low = take_code_unit(scan);
  if (unit > 0xdbff || low < 0xdc00 || low > 0xdfff) return "half of a surrogate pair";
  uint8_t bytes[4];
  u8_uctomb(bytes, (ucs4_t)(0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff))), sizeof bytes);
  mend(scan, start, (Slice){(const char *)bytes, sizeof bytes});
  return nullptr;
}

static const char *scan_string(Scan *scan) {
  bool has_nul = false;
  for (scan->at++; *scan->at != '"';) {
    const char *problem = nullptr;
    if ((unsigned char)*scan->at < ' ')
      problem = "an unfinished string, or a control character in one";
    else if (*scan->at == '\\')
      problem = scan_escape(scan, &has_nul);
    else
      scan->at++;
    if (problem) return problem;
  }
  scan->at++;
  return has_nul && scan->at[strspn(scan->at, " \t\r\n")] == ':' ? "\\u0000 in a key" : nullptr;
}

static bool take_digits(Scan *scan) {
  const char *start = scan->at;
  while (*scan->at >= '0' && *scan->at <= '9') scan->at++;
  return scan->at > start;
}

static bool take_one_of(Scan *scan, char a, char b) {
  if (*scan->at != a && *scan->at != b) return false;
  scan->at++;
  return true;
}

bool is_long_integer(const char *digits) {
  errno = 0;
  (void)strtoll(digits, nullptr, 10);
  return errno == ERANGE;
}

static const char *scan_number(Scan *scan) {
  const char *start = scan->at;
  take_one_of(scan, '-', '-');
  bool valid = take_one_of(scan, '0', '0') || take_digits(scan);
  const char *integer_end = scan->at;
  if (take_one_of(scan, '.', '.')) valid &= take_digits(scan);
  if (take_one_of(scan, 'e', 'E')) {
    take_one_of(scan, '+', '-');
    valid &= take_digits(scan);
  }
  if (!valid || (*scan->at && strchr(DIGITS ".eE+-", *scan->at))) return "a malformed number";
  if (scan->at == integer_end && scan->at - start > 18 && is_long_integer(start))
    mend(scan, scan->at, SLICE(LONG_INTEGER_MARK));
  return nullptr;
}

static const char *scan_word(Scan *scan) {
  static const char *const WORDS[] = {"true", "false", "null"};
  for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
    if (strncmp(scan->at, WORDS[i], strlen(WORDS[i])) != 0) continue;
    scan->at += strlen(WORDS[i]);
    return nullptr;
  }
  return "an unexpected character";
}

ScanResult json_scan(Slice text, int max_depth, size_t max_containers, Buffer *mended) {
  const char *invalid = (const char *)u8_check((const uint8_t *)text.data, text.size);
  if (invalid) return (ScanResult){"text that is not UTF-8", (size_t)(invalid - text.data)};
  Scan scan = {text.data, text.data, mended};
  const char *problem = nullptr;
  for (int depth = 0; !problem && scan.at < text.data + text.size;) {
    switch (*scan.at) {
    case '"': problem = scan_string(&scan); break;
    case '[':
    case '{':
      if (++depth > max_depth) return (ScanResult){TOO_DEEP, (size_t)(scan.at - text.data)};
      if (max_containers-- == 0) return (ScanResult){TOO_MANY};
      scan.at++;
      break;
    case ']':
    case '}': depth--; [[fallthrough]];
    case ',':
    case ':':
    case ' ':
    case '\t':
    case '\r':
    case '\n': scan.at++; break;
    default:
      problem = *scan.at == '-' || isdigit((unsigned char)*scan.at) ? scan_number(&scan)
                                                                    : scan_word(&scan);
    }
  }
  if (mended->size) mend(&scan, scan.at, ABSENT);
  return (ScanResult){problem, (size_t)(scan.at - text.data)};
}

const char TOO_DEEP[] = "nesting past the depth limit";
const char TOO_MANY[] = "more arrays and objects than the limit";
