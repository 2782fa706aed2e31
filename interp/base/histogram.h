// Counts durations in fixed buckets, as Prometheus takes them. A zeroed one is empty.
#pragma once

#include <stdint.h>

enum { HISTOGRAM_BOUNDS = 20 };

// In seconds. A last bucket takes all that is longer.
extern const double HISTOGRAM_SECONDS[HISTOGRAM_BOUNDS];

typedef struct {
  int64_t buckets[HISTOGRAM_BOUNDS + 1]; // each counts only its own
  int64_t count;
  double seconds;
} Histogram;

void histogram_add(Histogram *histogram, double seconds);

// An estimate, in seconds, of the duration that `share` of them are within. 0 if it is empty.
double histogram_quantile(const Histogram *histogram, double share);
