// SQLite's way of the statements that differ. See driver.h.
#include "store/sqlite/sqlite.h"

const Dialect SQLITE_DIALECT = {
    // The newest of each saga and status that is wanted, and of those the newest.
    .list_by_kind =
        "select newest.id from (select distinct saga, status from tallies where true" MATCHES
        ") kind"
        " cross join runs newest where newest.id in (select id from runs indexed by runs_by_status"
        "  where status = kind.status and saga = kind.saga" IN_RANGE " order by id desc limit ?6)"
        " order by 1 desc limit ?6",
    .read_wakes = "select wake_at, id from runs where wake_at is not null"
                  " and (wake_at, id) > (?1, ?2) order by wake_at, id limit ?3",
    .count_causes =
        "select run, saga, coalesce(pattern, step) as cause, phase, kind, code, message,"
        " min(parked_at), 0, count(*) as count" MATCHING_LETTERS
        " group by saga, cause, phase, kind, code order by count desc, 2, 3, 4, 5, 6 limit ?8",
    .read_mail = "select " MAIL_COLUMNS " from outbox where kind = ?1 order by due_at limit ?2",
    .post = POST("(key)"),
    .drop_mail = DROP_MAIL,
    .put_mail_off = PUT_MAIL_OFF " where key = ?1",
    .change_tally = "insert or fail into tallies values (?, ?, ?, ?)"
                    " on conflict do update set count = count + excluded.count",
    .drop_tally = "delete from tallies where saga = ? and status = ? and version = ? and count = 0",
    .find_prunable = FIND_PRUNABLE,
    .remove_journal = "with recursive chain (id) as (select head from runs where id = ? union all"
                      "  select previous from chain join journal using (id) where previous < id)"
                      "delete from journal where id in chain",
};
