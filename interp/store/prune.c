// Removes finished runs. See StorePrune. A batch shares its commit with live runs, so it is small.
#include "store/statements.h"

enum { MOST_LOOKED_AT = 2000, MOST_REMOVED = 200, MOST_JOURNAL_ROWS = 5000 };

// A child's id may be a millisecond ahead of its start, for each level above it.
enum { MOST_CHILD_LEAD_MS = 1000 };

// Returns how many rows its journal had.
static int remove_run(Database *database, Uuid id) {
  sql_run(database,
          "with recursive chain (id) as (select head from runs where id = ? union all"
          "  select previous from chain join journal using (id) where previous < id)"
          "delete from journal where id in chain",
          VALUES(ID(id)));
  int rows = sqlite3_changes(database->db);
  sql_run(database, "delete from labels where run = ?", VALUES(ID(id)));
  sqlite3_stmt *removed = sql_query(
      database, "delete from runs where id = ? returning saga, status, version", VALUES(ID(id)));
  while (sql_step(database, removed)) tally_change(database, column_kind(removed), -1);
  return rows;
}

// A run ends after it begins, so its id bounds the sweep.
void database_prune(Database *database, StorePrune *prune) {
  Uuid from = prune->after, to = uuid_at(prune->before + MOST_CHILD_LEAD_MS);
  sqlite3_stmt *row = sql_query(
      database,
      "select id, finished_at <= ?3 and not exists (select 1 from runs where id = child.parent)"
      " from runs child where id > ?1 and id < ?2 order by id",
      VALUES(ID(from), ID(to), INTEGER(prune->before)));
  int looked_at = 0, journal_rows = 0;
  prune->more = false;
  prune->removed = 0;
  while (!prune->more && sql_step(database, row)) {
    prune->after = column_id(row, 0);
    if (sqlite3_column_int(row, 1)) {
      journal_rows += remove_run(database, prune->after);
      prune->removed++;
    }
    prune->more = ++looked_at == MOST_LOOKED_AT || prune->removed == MOST_REMOVED ||
                  journal_rows >= MOST_JOURNAL_ROWS;
  }
  sqlite3_reset(row);
}
