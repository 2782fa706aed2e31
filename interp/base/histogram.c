// See histogram.h.
#include "base/histogram.h"

const double HISTOGRAM_SECONDS[HISTOGRAM_BOUNDS] = {
    0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
    0.5,     1,      2.5,   5,      10,    30,   60,    300,  3600, 86400};

void histogram_add(Histogram *histogram, double seconds) {
  int at = 0;
  while (at < HISTOGRAM_BOUNDS && seconds > HISTOGRAM_SECONDS[at]) at++;
  histogram->buckets[at]++;
  histogram->count++;
  histogram->seconds += seconds > 0 ? seconds : 0; // the wall clock may have been set back
}

double histogram_quantile(const Histogram *histogram, double share) {
  double rank = share * (double)histogram->count, low = 0;
  for (int at = 0; histogram->count && at < HISTOGRAM_BOUNDS; at++) {
    double within = (double)histogram->buckets[at];
    if (rank <= within) return low + (HISTOGRAM_SECONDS[at] - low) * rank / within;
    rank -= within;
    low = HISTOGRAM_SECONDS[at];
  }
  return low;
}
