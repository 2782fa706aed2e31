// The operations that look after the database itself.
#include "api/operation.h"
#include "base/text.h"

static void on_pruned(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  const StorePrune *prune = &request->prune;
  operation->api->sweeper.removed += prune->removed;
  buffer_add_char(&operation->out, '{');
  json_add_integer_member(&operation->out, "removed", prune->removed);
  json_add_string_member(&operation->out, "next",
                         prune->more ? slice_of(uuid_format(prune->after).text) : ABSENT);
  buffer_add_char(&operation->out, '}');
  operation_reply(operation, 200);
}

void prune_runs(Operation *operation) {
  const Api *api = operation->api;
  StorePrune prune = {};
  int64_t age_ms = api->sweeper.retention_ms;
  const char *given = operation_parameter(operation, "older_than").data;
  if (!operation_read_position(operation, &prune.after)) return;
  if (given ? !duration_parse(given, &age_ms) : !age_ms) {
    operation_refuse(operation, 400, "bad_parameter",
                     given ? "older_than must be a duration such as 90d"
                           : "this server has no retention, so say how old a run must be");
    return;
  }
  prune.before = api->clock->now(api->clock) - age_ms;
  operation_submit(operation, (StoreRequest){STORE_PRUNE, .prune = prune, .done = on_pruned});
}

static void on_redaction_stored(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  buffer_add_text(&operation->out, "{}");
  operation_reply(operation, 200);
}

static Slice join_names(Buffer *all, Slice stored, Slice given) {
  buffer_add_slice(all, stored);
  for (const char *name = given.data; *name; name += strspn(name, " ")) {
    Slice word = {name, strcspn(name, " ")};
    if (!redaction_names(&(Redaction){buffer_slice(all)}, word))
      buffer_printf(all, "%s%.*s", all->size ? " " : "", SLICE_ARGS(word));
    name += word.size;
  }
  return buffer_slice(all);
}

static void on_redaction_read(StoreRequest *request) {
  Operation *operation = operation_answered(request);
  if (!operation) return;
  Slice stored = request->rows.size ? ((const Record *)request->rows.data)->value : ABSENT;
  Slice given = operation->request->body;
  if (given.data && !operation->api->settings.serves)
    given = join_names(&operation->key, stored, given);
  api_redact(operation->api, given.data ? given : stored);
  Record record = {REDACT_RECORD, SLICE(""), given.size ? given : ABSENT};
  if (given.data && !slice_equal(given, stored))
    operation_submit(operation,
                     (StoreRequest){STORE_PUT, .record = record, .done = on_redaction_stored});
  else
    on_redaction_stored(request);
}

// The names are stored, so that a command with no settings masks them too. Only a server takes any
// away. With no body, the stored ones hold.
void settle_redaction(Operation *operation) {
  operation_submit(operation, (StoreRequest){STORE_RECORDS, .record = {REDACT_RECORD},
                                             .done = on_redaction_read});
}
