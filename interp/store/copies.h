// Copies of a whole SQLite database. On failure each has put the cause in `error`.
#pragma once

#include "base/bytes.h"

// A snapshot in a new file, for its owner alone, which appears only once it is whole and synced.
bool back_up_file(const char *from, const char *to, Buffer *error);

typedef struct CopyProgress {
  int64_t runs, total;
  void (*report)(struct CopyProgress *);
} CopyProgress;

// Into a PostgreSQL database that has nothing of Skald's yet, in one transaction. Neither may be in
// use.
bool copy_to_postgres(const char *from, const char *to, CopyProgress *progress, Buffer *error);
