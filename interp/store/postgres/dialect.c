// PostgreSQL's way of the statements that differ. See driver.h.
#include "store/postgres/postgres.h"

const Dialect POSTGRES_DIALECT = {
    .list_by_kind =
        "select id from (select distinct saga, status from tallies where true" MATCHES ") kind,"
        " lateral (select id from runs where status = kind.status and saga = kind.saga" IN_RANGE
        "  order by id desc limit ?6) newest order by id desc limit ?6",
    .read_wakes = "select wake_at, id from runs where wake_at is not null and owner = 0"
                  " and (wake_at, id) > (?1, ?2) and " IS_OF_SHARE(
                      "?5", "?6") " order by wake_at, id limit ?3",
    .count_causes =
        "select run, saga, cause, phase, kind, code, message, oldest, 0, count from ("
        " select saga, coalesce(pattern, step) as cause, phase, kind, code,"
        " min(parked_at) as oldest, count(*)" MATCHING_LETTERS
        " group by 1, 2, 3, 4, 5 order by count desc, 1, 2, 3, 4, 5 limit ?8) c, lateral ("
        " select run, message from letters where parked_at = oldest"
        " and (saga, coalesce(pattern, step), phase, kind, code)"
        " is not distinct from (c.saga, cause, c.phase, c.kind, c.code) limit 1) first"
        " order by count desc, 2, 3, 4, 5, 6",
    .read_mail =
        "with claimed as (update outbox set owner = ?4 where key = any(array(select key from outbox"
        "  where kind = ?1 and due_at <= ?3 and (owner = ?4 or " IS_UNOWNED ")"
        "  order by due_at limit ?2 for update skip locked)) returning *)"
        " select " MAIL_COLUMNS " from claimed union all (select " MAIL_COLUMNS " from outbox"
        "  where kind = ?1 and due_at > ?3 order by due_at limit 1) order by due_at",
    .post = POST("(sha256(key))"),
    .drop_mail = DROP_MAIL " and owner = ?6",
    .put_mail_off = PUT_MAIL_OFF ", owner = 0 where key = ?1 and owner = ?6",
    .change_tally = "insert into tallies values (?, ?, ?, ?, ?) on conflict (saga, status, version,"
                    " owner) do update set count = tallies.count + excluded.count",
    .find_prunable = FIND_PRUNABLE " for update skip locked",
    .remove_journal = "delete from journal where run = ?",
};

void postgres_load(Database *database, StoreLoad **loads, size_t count) {
  Columns wanted = {};
  for (size_t i = 0; i < count; i++)
    columns_add_row(&wanted, VALUES(ID(loads[i]->id), INTEGER(loads[i]->after_seq)));
  Statement *row = sql_query(
      database,
      "select n, seq, wake_at, owner, from_seq, events"
      " from unnest(?, ?) with ordinality wanted (id, after, n)"
      " cross join lateral (select seq, wake_at, owner from runs where id = wanted.id limit 1) run"
      " left join lateral (select from_seq, events from journal"
      "  where run = wanted.id and to_seq > after offset 0) part on true order by n, from_seq",
      wanted.values);
  while (sql_step(row)) {
    StoreLoad *load = loads[column_integer(row, 0) - 1];
    if (!load->found) load->run.from_seq = column_integer(row, column_bytes(row, 5).data ? 4 : 1);
    load->found = true;
    load->seq = column_integer(row, 1);
    load->wake_at = column_integer(row, 2);
    load->owner = column_integer(row, 3);
    buffer_add_slice(&load->run.events, column_bytes(row, 5));
  }
  columns_free(&wanted);
}
