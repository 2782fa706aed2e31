// The layout of a SQLite database, and the migrations that bring an older one up to it.
#pragma once

#include "base/bytes.h"

#include <sqlite3.h>

// Refuses, without writing, a file that is not Skald's, or is from a newer Skald. A blank one is
// accepted if `may_create`.
bool schema_check(sqlite3 *db, bool may_create, Buffer *error);

// Applies the missing migrations in one transaction. Returns a SQLite result code.
int schema_migrate(sqlite3 *db);
