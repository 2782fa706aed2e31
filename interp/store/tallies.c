// Keeps the count of runs for each saga, status and version, so that nothing has to count millions
// of rows. A count of 0 has no row.
#include "store/statements.h"

typedef struct {
  Buffer saga, status, version;
  int64_t by;
} Change;

void tally_change(Database *database, RunKind kind, int by) {
  FOR_EACH (Change, change, database->tally_changes) {
    if (!slice_equal(buffer_slice(&change->status), kind.status) ||
        !slice_equal(buffer_slice(&change->version), kind.version) ||
        !slice_equal(buffer_slice(&change->saga), kind.saga))
      continue;
    change->by += by;
    return;
  }
  Change change = {.by = by};
  buffer_add_slice(&change.saga, kind.saga);
  buffer_add_slice(&change.status, kind.status);
  buffer_add_slice(&change.version, kind.version);
  buffer_add(&database->tally_changes, &change, sizeof change);
}

RunKind column_kind(sqlite3_stmt *row) {
  return (RunKind){column_bytes(row, 0), column_bytes(row, 1), column_bytes(row, 2)};
}

static void write_change(Database *database, const Change *change) {
  const Value *values =
      VALUES(TEXT(buffer_slice(&change->saga)), TEXT(buffer_slice(&change->status)),
             TEXT(buffer_slice(&change->version)), INTEGER(change->by));
  if (change->by < 0 &&
      sql_run(database,
              "delete from tallies where saga = ? and status = ? and version = ? and count = -?",
              values))
    return;
  sql_run(database,
          "insert or fail into tallies values (?, ?, ?, ?)"
          " on conflict do update set count = count + excluded.count",
          values);
}

void tallies_write(Database *database) {
  FOR_EACH (Change, change, database->tally_changes) {
    if (change->by) write_change(database, change);
    buffer_free(&change->saga);
    buffer_free(&change->status);
    buffer_free(&change->version);
  }
  buffer_truncate(&database->tally_changes, 0);
}
