// See cluster.h.
#include "api/cluster.h"

#include "api/relay.h"
#include "api/replay.h"
#include "base/log.h"

#include <stdlib.h>
#include <utlist.h>

enum {
  PULSE_MS = 50,
  HURRIED_PULSE_MS = 5,
  HURRIES_FOR_MS = 300,
  RENEWALS_PER_LEASE = 6,
  BETWEEN_SWEEPS_MS = 250, // for runs that stay due, because this node cannot drive them
};

// Times are on the steady clock.
typedef struct Cluster {
  Api *api;
  Epoch epoch;
  Peer self; // as it is stored
  bool is_open, has_lapsed;
  Buffer peers, trouble;
  Timer pulse_timer, lease_timer;
  StorePulse pulse;
  StoreRequest request;
  int64_t sent_at, renews_at, reaps_from, sweeps_from, hurries_until;
  int64_t generation, caught_up; // that it is catching up with, and has
  ApiRequest catch_up;
  Operation *awaiting, *awaiting_this;
} Cluster;

static int64_t steady_now(const Cluster *cluster) {
  return cluster->api->clock->steady(cluster->api->clock);
}

// Peers

static const Peer *find_among(const Buffer *peers, Epoch epoch) {
  FOR_EACH (const Peer, peer, *peers)
    if (peer->epoch == epoch) return peer;
  return nullptr;
}

const Peer *cluster_find(const Api *api, Epoch epoch) {
  return api->cluster ? find_among(&api->cluster->peers, epoch) : nullptr;
}

Slice cluster_peers(const Api *api) {
  return api->cluster ? buffer_slice(&api->cluster->peers) : ABSENT;
}

Epoch cluster_next_server(const Api *api, Epoch after) {
  Slice peers = cluster_peers(api);
  FOR_EACH (const Peer, peer, peers)
    if (peer->role == ROLE_SERVING && peer->epoch > after) return peer->epoch;
  return 0;
}

// Whatever a server that is gone had held or was replaying is left to the others.
static void take_peers(Cluster *cluster, Buffer *peers) {
  Api *api = cluster->api;
  bool has_lost_one = false, has_other_servers = false;
  FOR_EACH (const Peer, peer, cluster->peers) {
    if (peer->role == ROLE_COMMAND || find_among(peers, peer->epoch)) continue;
    has_lost_one = true;
    if (api->outbox.logs_lines) log_line("INFO", "node %s is gone", peer->name);
  }
  FOR_EACH (const Peer, peer, *peers)
    has_other_servers |= peer->role == ROLE_SERVING && peer->epoch != cluster->epoch;
  Epoch eldest = cluster_next_server(api, 0);
  buffer_truncate(&cluster->peers, 0);
  buffer_add_slice(&cluster->peers, buffer_slice(peers));
  engine_set_hand_over(api->engine, has_other_servers);
  if (has_lost_one) gates_release(engine_gates(api->engine));
  if (cluster_next_server(api, 0) == cluster->epoch && (has_lost_one || eldest != cluster->epoch))
    replays_recall(api);
}

// The lease

static void on_lease_over(Timer *timer) {
  Cluster *cluster = CONTAINER_OF(timer, Cluster, lease_timer);
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF
  if (!cluster->has_lapsed)
    log_line("WARN", "this node's lease has run out, so its open attempts are dropped");
  cluster->has_lapsed = true;
  cluster->reaps_from = NEVER;
  relays_fail(cluster->api, "this node's lease has run out");
  engine_lose_lease(cluster->api->engine);
}

// A node that has been cut off gives the others, which may have been too, time to come back.
static void take_lease(Cluster *cluster) {
  Clock *clock = cluster->api->clock;
  const StorePulse *pulse = &cluster->pulse;
  if (pulse->membership.epoch != cluster->epoch) on_lease_over(&cluster->lease_timer);
  if (cluster->reaps_from == NEVER) cluster->reaps_from = steady_now(cluster) + pulse->lease_ms / 2;
  cluster->epoch = pulse->membership.epoch;
  cluster->self = pulse->self;
  cluster->has_lapsed = false;
  cluster->renews_at = cluster->sent_at + pulse->lease_ms / RENEWALS_PER_LEASE;
  clock->start(clock, &cluster->lease_timer,
               cluster->sent_at + pulse->lease_ms - steady_now(cluster));
}

// What a pulse brings

static void on_caught_up(ApiRequest *request, int status, Slice body) {
  Cluster *cluster = CONTAINER_OF(request, Cluster, catch_up);
  if (status == 200) cluster->caught_up = cluster->generation;
  cluster->generation = cluster->caught_up;
  cluster_hurry(cluster->api);
}

static void begin_catch_up(Cluster *cluster) {
  if (!cluster->is_open || cluster->generation != cluster->caught_up) return;
  cluster->generation = cluster->pulse.generation;
  cluster->catch_up = (ApiRequest){"POST", "/v1/catch-up", .is_local = true, .reply = on_caught_up};
  if (cluster->generation != cluster->caught_up) api_handle(cluster->api, &cluster->catch_up);
}

static void do_what_is_due(Cluster *cluster) {
  Api *api = cluster->api;
  const StorePulse *pulse = &cluster->pulse;
  FOR_EACH (const Uuid, id, pulse->changed) engine_look_again(api->engine, *id);
  bool is_overdue = pulse->wake_at <= pulse->now;
  if (!is_overdue || steady_now(cluster) >= cluster->sweeps_from) {
    engine_expect(api->engine, pulse->wake_at);
    cluster->sweeps_from = is_overdue ? steady_now(cluster) + BETWEEN_SWEEPS_MS : 0;
  }
  if (pulse->mail_at > pulse->now || cluster->self.role != ROLE_SERVING) return;
  for (size_t i = 0; i < COUNT_OF(api->outbox.couriers); i++)
    courier_call(&api->outbox.couriers[i]);
}

static void take_failure(Cluster *cluster, const char *why) {
  if (!cluster->trouble.data) log_line("ERROR", "out of touch with the database: %s", why);
  buffer_truncate(&cluster->trouble, 0);
  buffer_add_text(&cluster->trouble, why);
  cluster->renews_at = 0;
  DL_CONCAT(cluster->awaiting_this, cluster->awaiting);
  cluster->awaiting = nullptr;
  cluster->reaps_from = NEVER;
  relays_fail(cluster->api, why);
}

static void take_news(Cluster *cluster) {
  if (cluster->trouble.data) log_line("INFO", "in touch with the database again");
  buffer_free(&cluster->trouble);
  if (cluster->pulse.renews) take_lease(cluster);
  take_peers(cluster, &cluster->pulse.peers);
  relays_receive(cluster->api, buffer_slice(&cluster->request.rows));
  begin_catch_up(cluster);
  do_what_is_due(cluster);
}

static void resume_all(Operation **list) {
  Operation *operations = *list, *operation, *next;
  *list = nullptr;
  DL_FOREACH_SAFE (operations, operation, next) operation->resume(operation);
}

// Pulses that are slow, because many runs are followed, come less often.
static void on_pulse(StoreRequest *request) {
  Cluster *cluster = CONTAINER_OF(request, Cluster, request);
  Api *api = cluster->api;
  int64_t now = steady_now(cluster), took = now - cluster->sent_at;
  if (api->mode == ENGINE_DEAD) return;
  if (request->result != STORE_OK)
    take_failure(cluster, request->error.data);
  else if (request->kind == STORE_PULSE)
    take_news(cluster);
  resume_all(&cluster->awaiting_this);
  store_request_clear(request);
  store_pulse_free(&cluster->pulse);
  int64_t rest = now < cluster->hurries_until ? HURRIED_PULSE_MS : PULSE_MS;
  api->clock->start(api->clock, &cluster->pulse_timer,
                    rest + (took < 2 * PULSE_MS ? took : 2 * PULSE_MS));
}

// Sending one

static NodeRole role_of(const Cluster *cluster) {
  if (!cluster->api->settings.serves) return ROLE_COMMAND;
  if (cluster->api->mode != ENGINE_RUNNING) return ROLE_DRAINING;
  return cluster->is_open ? ROLE_SERVING : ROLE_STARTING;
}

// A node whose writer cannot reach the store lets its lease run out, so that others take its work.
static void try_the_writer(Cluster *cluster) {
  cluster->request = (StoreRequest){STORE_RECORDS, .record = {PAUSE_RECORD}, .done = on_pulse};
  cluster->api->store->submit(cluster->api->store, &cluster->request);
}

static void send_pulse(Timer *timer) {
  Cluster *cluster = CONTAINER_OF(timer, Cluster, pulse_timer);
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF
  Api *api = cluster->api;
  if (api->mode == ENGINE_DEAD) return;
  Peer self = cluster->self;
  self.role = role_of(cluster);
  self.seen = cluster->caught_up;
  int64_t now = cluster->sent_at = steady_now(cluster);
  if (api->store->is_cut_off) {
    try_the_writer(cluster);
    return;
  }
  bool has_news = self.role != cluster->self.role || self.seen != cluster->self.seen;
  cluster->pulse =
      (StorePulse){api->settings.lease_ms, self, .renews = has_news || now >= cluster->renews_at,
                   .reaps = now >= cluster->reaps_from};
  engine_list_followed(api->engine, &cluster->pulse.followed);
  cluster->awaiting_this = cluster->awaiting;
  cluster->awaiting = nullptr;
  cluster->request = (StoreRequest){STORE_PULSE, .pulse = &cluster->pulse, .done = on_pulse};
  api->store->submit(api->store, &cluster->request);
}

void cluster_hurry(Api *api) {
  Cluster *cluster = api->cluster;
  if (!cluster) return;
  int64_t now = steady_now(cluster);
  if (now >= cluster->hurries_until && cluster->pulse_timer.handle)
    api->clock->start(api->clock, &cluster->pulse_timer, 0);
  cluster->hurries_until = now + HURRIES_FOR_MS;
}

void cluster_await_pulse(Operation *operation) {
  DL_APPEND(operation->api->cluster->awaiting, operation);
  cluster_hurry(operation->api);
}

const char *cluster_trouble(const Api *api) {
  const Cluster *cluster = api->cluster;
  if (!cluster) return nullptr;
  if (api->mode == ENGINE_DEAD) return "the engine has stopped";
  if (cluster->trouble.data) return cluster->trouble.data;
  return cluster->has_lapsed ? "this node's lease has run out" : nullptr;
}

int64_t cluster_generation(const Api *api) {
  return api->cluster->pulse.generation;
}

void cluster_start(Api *api) {
  if (!store_is_shared(api->store) || !api->settings.lease_ms) return;
  Cluster *cluster = api->cluster = NEW(Cluster);
  *cluster = (Cluster){api, api->store->node.epoch, peer_of_this_process(),
                       .pulse_timer = {send_pulse}, .lease_timer = {on_lease_over}};
  send_pulse(&cluster->pulse_timer);
}

void cluster_open(Api *api) {
  if (api->cluster) api->cluster->is_open = true;
  cluster_hurry(api);
}

void cluster_free(Api *api) {
  Cluster *cluster = api->cluster;
  if (!cluster) return;
  relays_fail(api, cluster_trouble(api));
  resume_all(&cluster->awaiting_this);
  resume_all(&cluster->awaiting);
  api->clock->stop(api->clock, &cluster->pulse_timer);
  api->clock->stop(api->clock, &cluster->lease_timer);
  store_request_clear(&cluster->request);
  store_pulse_free(&cluster->pulse);
  buffer_free(&cluster->peers);
  buffer_free(&cluster->trouble);
  free(cluster);
  api->cluster = nullptr;
}
