// Leases, and what nodes tell each other. See StorePulse and Relay.
#include "store/postgres/postgres.h"

#include <stdio.h>

static bool renew(Database *database, const StorePulse *pulse) {
  const Peer *self = &pulse->self;
  return sql_number(database,
                    "update nodes set role = ?, seen = ?, expires_at = ? + " NOW
                    " where epoch = ? returning 1",
                    VALUES(INTEGER(self->role), INTEGER(self->seen), INTEGER(pulse->lease_ms),
                           INTEGER(database->node.epoch)));
}

// An epoch is the time and some chance, since a sequence could go back with a failover.
static void join(Database *database, const StorePulse *pulse) {
  const Peer *self = &pulse->self;
  Epoch epoch = sql_number(database,
                           "with joined as (insert into nodes values (" NOW
                           " * 1000000 + floor(random() * 1000000)::int,"
                           " ?, ?, ?, ? + " NOW ") returning epoch)"
                           " insert into writers select epoch, 0 from joined returning epoch",
                           VALUES(TEXT(slice_of(self->name)), INTEGER(self->role),
                                  INTEGER(self->seen), INTEGER(pulse->lease_ms)));
  if (epoch) database->node = (Membership){epoch};
}

#define HAS_RUN_OUT "(epoch = ?1 or ?1 = 0 and expires_at < " NOW ")"

// With no epoch, ends the leases that have run out. One that is in a transaction stays until the
// next time. The later statements see all that the ended ones have committed.
static void reap(Database *database, Epoch epoch) {
  const Value *which = VALUES(INTEGER(epoch));
  sql_run(database, "begin", nullptr);
  sql_run(database, TAKE_TURN(TURN_TO_REAP), nullptr);
  if (!epoch) sql_run(database, END_WRITERS(HAS_RUN_OUT), which);
  sql_run(database,
          "with ended as (select epoch from nodes join writers using (epoch) where " HAS_RUN_OUT
          "  for update skip locked),"
          " gone as (delete from nodes where epoch in (select epoch from ended))"
          " delete from writers where epoch in (select epoch from ended)",
          which);
  sql_run(database, "update runs set owner = 0 where owner <> 0 and " IS_UNOWNED, nullptr);
  sql_run(database,
          "with left_behind as (delete from tallies where owner <> 0 and " IS_UNOWNED
          " returning *)"
          " insert into tallies select saga, status, version, sum(count) from left_behind"
          " group by 1, 2, 3 on conflict (saga, status, version, owner)"
          " do update set count = tallies.count + excluded.count",
          nullptr);
  sql_run(database, "delete from tallies where owner = 0 and count = 0", nullptr);
  sql_run(
      database,
      "delete from relays where not exists (select from nodes where epoch in (sender, recipient))",
      nullptr);
  sql_run(database, "commit", nullptr);
  sql_settle(database);
}

#define RELAYS_FOR_IT                                                                              \
  " from relays where recipient = ?1"                                                              \
  " or sender = ?1 and not exists (select from nodes where epoch = recipient)"
#define FIRST_MAIL(kind)                                                                           \
  "(select due_at from outbox where kind = " kind " and " IS_UNOWNED " order by due_at limit 1)"

typedef struct {
  bool has_relays, has_lease, has_lapsed_peers;
} Findings;

static int64_t time_or_never(Statement *row, int at) {
  return column_bytes(row, at).data ? column_integer(row, at) : NEVER;
}

// After PostgreSQL has been down, every lease has run out, and each node gets time to come back.
static Findings look_around(Database *database, StorePulse *pulse) {
  Membership *node = &database->node;
  Statement *row = sql_query(
      database,
      "select epoch, role, seen, expires_at, name, " NOW ", (select generation from cluster),"
      " (select wake_at from runs where wake_at is not null and owner = 0 and ?3 > 0"
      "  and " IS_OF_SHARE("?2", "?3") " order by wake_at limit 1),"
                                       " least(" FIRST_MAIL("0") ", " FIRST_MAIL(
                                           "1") "), exists (select" RELAYS_FOR_IT "),"
                                                " pg_postmaster_start_time() < now() - ?4 * "
                                                "interval '1 ms' from nodes order by epoch",
      VALUES(INTEGER(node->epoch), INTEGER(node->share), INTEGER(node->shares),
             INTEGER(pulse->lease_ms)));
  Findings findings = {};
  int64_t servers = 0, own_share = -1;
  while (sql_step(row)) {
    Peer peer = {column_integer(row, 0), (NodeRole)column_integer(row, 1), column_integer(row, 2),
                 column_integer(row, 3)};
    Slice name = column_bytes(row, 4);
    snprintf(peer.name, sizeof peer.name, "%.*s", SLICE_ARGS(name));
    buffer_add(&pulse->peers, &peer, sizeof peer);
    pulse->now = column_integer(row, 5);
    pulse->generation = column_integer(row, 6);
    pulse->wake_at = time_or_never(row, 7);
    pulse->mail_at = time_or_never(row, 8);
    findings.has_relays = column_integer(row, 9);
    findings.has_lease |= peer.epoch == node->epoch;
    findings.has_lapsed_peers |= peer.expires_at < pulse->now && column_integer(row, 10);
    if (peer.role == ROLE_SERVING && peer.epoch == node->epoch) own_share = servers;
    servers += peer.role == ROLE_SERVING;
  }
  *node = own_share < 0 ? (Membership){node->epoch} : (Membership){node->epoch, own_share, servers};
  return findings;
}

static void take_relays(Database *database, StoreRequest *request) {
  Statement *row = sql_query(database,
                             "with taken as (delete" RELAYS_FOR_IT " returning *)"
                             " select sender, body, recipient <> ?1 from taken order by id",
                             VALUES(INTEGER(database->node.epoch)));
  while (sql_step(row)) {
    Relay relay = {column_integer(row, 0), store_request_keep(request, column_bytes(row, 1)),
                   column_integer(row, 2)};
    buffer_add(&request->rows, &relay, sizeof relay);
  }
}

static void find_changed(Database *database, StorePulse *pulse) {
  Columns seen = {};
  FOR_EACH (const Sighting, each, pulse->followed)
    columns_add_row(&seen, VALUES(ID(each->id), INTEGER(each->seq), INTEGER(each->owner)));
  Statement *row = sql_query(database,
                             "select id from unnest(?, ?, ?) seen (id, seq, owner) where (select"
                             " seq = seen.seq and owner = seen.owner from runs where id = seen.id)"
                             " is not true",
                             seen.values);
  while (sql_step(row)) buffer_add_slice(&pulse->changed, column_bytes(row, 0));
  columns_free(&seen);
}

static void take_pulse(Database *database, StoreRequest *request) {
  StorePulse *pulse = request->pulse;
  if (pulse->leaves) {
    reap(database, database->node.epoch);
    return;
  }
  if (pulse->renews && !renew(database, pulse)) join(database, pulse);
  Findings findings = look_around(database, pulse);
  if (!findings.has_lease) fail_for_lease(database);
  if (findings.has_lapsed_peers && pulse->reaps) reap(database, 0);
  if (pulse->followed.size) find_changed(database, pulse);
  if (findings.has_relays) take_relays(database, request);
  pulse->membership = database->node;
}

void postgres_answer_node(Database *database, StoreRequest *request) {
  const Relay *relay = &request->relay;
  if (request->kind == STORE_PULSE)
    take_pulse(database, request);
  else if (!sql_number(
               database,
               "insert into relays (sender, recipient, body)"
               " select ?1, epoch, ?3 from nodes where epoch = ?2 returning 1",
               VALUES(INTEGER(database->node.epoch), INTEGER(relay->peer), BLOB(relay->body))))
    request->result = STORE_CONFLICT;
}
