// Removes finished runs. See StorePrune. A batch shares its commit with live runs, so it is small.
#include "store/driver.h"

enum { MOST_LOOKED_AT = 2000, MOST_REMOVED = 200, MOST_EVENTS = 10000 };

// A child's id may be a millisecond ahead of its start, for each level above it.
enum { MOST_CHILD_LEAD_MS = 1000 };

static void remove_run(Database *database, Uuid id) {
  sql_run(database, database->dialect->remove_journal, VALUES(ID(id)));
  sql_run(database, "delete from labels where run = ?", VALUES(ID(id)));
  sql_run(database, "delete from runs where id = ?", VALUES(ID(id)));
}

// A run ends after it begins, so its id bounds the sweep.
static Uuid end_of_batch(Database *database, StorePrune *prune) {
  Uuid last = uuid_at(prune->before + MOST_CHILD_LEAD_MS), end = last;
  Statement *row = sql_query(
      database, "select id from runs where id > ? and id < ? order by id limit 1 offset ?",
      VALUES(ID(prune->after), ID(last), INTEGER(MOST_LOOKED_AT)));
  prune->more = false;
  while (sql_step(row)) {
    end = column_id(row, 0);
    prune->more = true;
  }
  return end;
}

void database_prune(Database *database, StorePrune *prune) {
  Uuid from = prune->after, to = end_of_batch(database, prune);
  Statement *row =
      sql_query(database, database->dialect->find_prunable,
                VALUES(ID(from), ID(to), INTEGER(prune->before), INTEGER(MOST_REMOVED)));
  prune->after = to;
  prune->removed = 0;
  for (int64_t events = 0; events < MOST_EVENTS && sql_step(row);) {
    Uuid id = column_id(row, 3);
    events += column_integer(row, 4);
    tally_change(database, column_kind(row), -1);
    remove_run(database, id);
    if (!prune->removed++) prune->after = id; // to look again, for the children of those removed
    prune->more = true;
  }
  sql_leave(row);
}
