// Keeps the count of runs for each saga, status and version, so that nothing has to count millions
// of rows.
#include "store/driver.h"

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

bool tally_move(Database *database, RunKind from, RunKind to) {
  if (slice_equal(from.status, to.status) && slice_equal(from.version, to.version)) return false;
  tally_change(database, from, -1);
  tally_change(database, to, +1);
  return true;
}

RunKind column_kind(Statement *row) {
  return (RunKind){column_bytes(row, 0), column_bytes(row, 1), column_bytes(row, 2)};
}

RunKind append_kind(const StoreAppend *append) {
  return (RunKind){append->saga, slice_of(append->status), append->version};
}

static void write_change(Database *database, const Change *change) {
  const Value *values = VALUES(
      TEXT(buffer_slice(&change->saga)), TEXT(buffer_slice(&change->status)),
      TEXT(buffer_slice(&change->version)), INTEGER(change->by), INTEGER(database->node.epoch));
  sql_run(database, database->dialect->change_tally, values);
  if (change->by < 0 && database->dialect->drop_tally)
    sql_run(database, database->dialect->drop_tally, values);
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
