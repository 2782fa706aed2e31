// One process owns a database file, by a lock on the file "<database>-lock". The lock is on a file
// of its own because closing any descriptor of the database would drop SQLite's locks on it.
// The kernel releases it when the process dies.
#pragma once

#include "base/bytes.h"

typedef struct {
  Buffer path;
  int file;
} Ownership;

// 0, EWOULDBLOCK if another process owns the database, or another errno.
int ownership_take(Ownership *ownership, const char *database_path);
void ownership_release(Ownership *ownership);
