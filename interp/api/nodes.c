// The operations that are about the nodes of a shared store, and what others need of them.
#include "api/cluster.h"
#include "api/operation.h"
#include "api/relay.h"
#include "base/text.h"

// A node that is frozen holds a reply up for no longer than this.
enum { LONGEST_WAIT_FOR_PEERS_MS = 3000 };

static void add_node(Buffer *out, const Peer *peer) {
  static const char *const ROLES[] = {"command", "starting", "serving", "draining"};
  json_separate(out);
  buffer_printf(out, "{\"id\":\"%lld\"", (long long)peer->epoch);
  json_add_string_member(out, "name", slice_of(peer->name));
  json_add_string_member(out, "role", slice_of(ROLES[peer->role]));
  json_add_time_member(out, "lease_ends_at", peer->expires_at);
  buffer_add_char(out, '}');
}

static void reply_with_nodes(Operation *operation) {
  const Api *api = operation->api;
  if (cluster_trouble(api)) {
    operation_refuse_watch(operation, WATCH_FAILED, nullptr, cluster_trouble(api));
    return;
  }
  Slice peers = cluster_peers(api);
  buffer_add_text(&operation->out, "{\"nodes\":[");
  FOR_EACH (const Peer, peer, peers) add_node(&operation->out, peer);
  buffer_add_text(&operation->out, "]}");
  operation_reply(operation, 200);
}

void list_nodes(Operation *operation) {
  operation->resume = reply_with_nodes;
  (operation->api->cluster ? cluster_await_pulse : reply_with_nodes)(operation);
}

// Waiting for the others

static void reply_if_known(Operation *operation) {
  const Api *api = operation->api;
  Slice peers = cluster_peers(api);
  if (!operation->generation) operation->generation = cluster_generation(api);
  bool is_known = true;
  FOR_EACH (const Peer, peer, peers)
    is_known &= peer->role != ROLE_SERVING || peer->seen >= operation->generation;
  if (is_known || cluster_trouble(api) || api->clock->steady(api->clock) > operation->replies_by)
    operation_reply(operation, operation->status);
  else
    cluster_await_pulse(operation);
}

void operation_reply_once_known(Operation *operation, int status) {
  Api *api = operation->api;
  if (!api->cluster || operation->request->is_local) {
    operation_reply(operation, status);
    return;
  }
  operation->status = status;
  operation->replies_by = api->clock->steady(api->clock) + LONGEST_WAIT_FOR_PEERS_MS;
  operation->resume = reply_if_known;
  cluster_await_pulse(operation);
}

// Asking the others

static void pass_reply_on(ApiRequest *relayed, int status, Slice body) {
  Operation *operation = CONTAINER_OF(relayed, Operation, relayed);
  buffer_add_slice(&operation->out, body);
  if (body.size && body.data[body.size - 1] == '\n')
    buffer_truncate(&operation->out, body.size - 1);
  operation_reply(operation, status);
}

static void send_to(Operation *operation, Epoch node, void (*reply)(ApiRequest *, int, Slice)) {
  operation->relayed = *operation->request;
  operation->relayed.reply = reply;
  operation->relayed.is_relayed = !operation->request->node; // a command's is the peer's to pass on
  relay_request(operation->api, operation->relayed.node = node, &operation->relayed);
}

bool operation_goes_to_its_node(Operation *operation) {
  const Api *api = operation->api;
  int64_t node = operation->request->node;
  if (!node && !operation_read_count(operation, "node", 1, INT64_MAX, &node)) return true;
  if (!node || node == api->store->node.epoch) return false;
  if (api->cluster && !operation->request->is_relayed)
    send_to(operation, node, pass_reply_on);
  else
    operation_refuse(operation, 503, "draining", "that node is gone");
  return true;
}

static void on_searched(ApiRequest *relayed, int status, Slice body) {
  Operation *operation = CONTAINER_OF(relayed, Operation, relayed);
  if (status < 300 || !operation_asks_next_server(operation)) pass_reply_on(relayed, status, body);
}

bool operation_asks_next_server(Operation *operation) {
  const Api *api = operation->api;
  Epoch next = cluster_next_server(api, operation->relayed.node);
  if (next && next == api->store->node.epoch) next = cluster_next_server(api, next);
  if (!next || operation->request->is_relayed || cluster_trouble(api)) return false;
  send_to(operation, next, on_searched);
  return true;
}
