// The written forms of times and durations, and the system's two clocks.
#include "base/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static constexpr double LONGEST_DURATION_MS = 100 * 365 * 86400e3;

bool duration_parse(const char *text, int64_t *milliseconds) {
  static const struct {
    const char *name;
    double milliseconds;
  } UNITS[] = {{"ms", 1}, {"s", 1e3}, {"", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  char *unit;
  double amount = strtod(text, &unit);
  // strtod also takes signs, exponents, hex and "inf".
  if (unit == text || unit != text + strspn(text, "0123456789.")) return false;
  for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
    double total = amount * UNITS[i].milliseconds;
    if (strcmp(unit, UNITS[i].name) != 0 || total > LONGEST_DURATION_MS) continue;
    *milliseconds = llround(total);
    return true;
  }
  return false;
}

TimeText time_format(int64_t unix_ms) {
  time_t seconds = unix_ms / 1000;
  struct tm parts = {};
  gmtime_r(&seconds, &parts);
  TimeText result;
  size_t size = strftime(result.text, sizeof result.text, "%FT%T", &parts);
  snprintf(result.text + size, sizeof result.text - size, ".%03dZ", (int)(unix_ms % 1000));
  return result;
}

// Takes ".250" or nothing.
static const char *take_fraction(const char *text, int64_t *milliseconds) {
  size_t digits = *text == '.' ? strspn(text + 1, "0123456789") : 0;
  for (size_t i = 0; i < 3; i++)
    *milliseconds = *milliseconds * 10 + (i < digits ? text[1 + i] - '0' : 0);
  return digits ? text + 1 + digits : text;
}

bool time_parse(const char *text, int64_t *unix_ms) {
  struct tm parts = {};
  int64_t fraction = 0;
  const char *rest = strptime(text, "%F", &parts);
  if (rest && *rest) {
    rest = strptime(rest, "T%T", &parts);
    if (rest) rest = strptime(take_fraction(rest, &fraction), "%z", &parts);
  }
  if (!rest || *rest) return false;
  int64_t offset = parts.tm_gmtoff;
  int day = parts.tm_mday;
  *unix_ms = (timegm(&parts) - offset) * 1000 + fraction;
  return parts.tm_mday == day; // else it was one such as February 30
}

static int64_t read_ms(clockid_t which) {
  struct timespec now;
  clock_gettime(which, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t wall_clock_ms() {
  return read_ms(CLOCK_REALTIME);
}

int64_t steady_clock_ms() {
  return read_ms(CLOCK_MONOTONIC);
}

double steady_clock_seconds() {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
