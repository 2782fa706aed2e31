// See hooks.h.
#include "api/hooks.h"

#include "api/operation.h"
#include "base/log.h"

#include <stdlib.h>

enum { BETWEEN_WARNINGS_MS = 1000 };

typedef struct Hook {
  Buffer name;
  Sandbox *sandbox;
  int64_t silent_until; // so that forgeries cannot flood the log
  UT_hash_handle hh;
} Hook;

static Hook *find_hook(const Operation *operation) {
  Hook *hook;
  HASH_FIND(hh, operation->api->hooks, operation->argument.data, operation->argument.size, hook);
  return hook;
}

// Loading

static void hook_free(Hook *hook) {
  sandbox_free(hook->sandbox);
  buffer_free(&hook->name);
  free(hook);
}

void hooks_free(Api *api) {
  Hook *hook = api->hooks;
  HASH_CLEAR(hh, api->hooks);
  for (Hook *next; hook; hook = next) {
    next = hook->hh.next;
    hook_free(hook);
  }
}

static void replace_hook(Operation *operation, Sandbox *sandbox) {
  Hook *hook = find_hook(operation);
  if (hook) {
    HASH_DEL(operation->api->hooks, hook);
    hook_free(hook);
  }
  if (sandbox) {
    hook = NEW(Hook);
    hook->sandbox = sandbox;
    buffer_add_slice(&hook->name, buffer_slice(&operation->argument));
    HASH_ADD_KEYPTR(hh, operation->api->hooks, hook->name.data, hook->name.size, hook);
  }
  buffer_add_text(&operation->out, "{}");
  operation_reply(operation, 200);
}

void load_hook(Operation *operation) {
  Sandbox *sandbox = sandbox_new("skald.sandbox.hook", &operation->api->settings.limits, nullptr);
  if (sandbox_call(sandbox, "load", &operation->request->body, 1, &operation->error, 1)) {
    replace_hook(operation, sandbox);
    return;
  }
  sandbox_free(sandbox);
  operation_refuse(operation, 422, "bad_script", "%s", operation->error.data);
}

void unload_hook(Operation *operation) {
  replace_hook(operation, nullptr);
}

// Receiving

// What the entry's `handle` returns. Without a TARGET there is nothing to store.
enum {
  STATUS,
  REPLY,
  REPLY_TYPE,
  TARGET,
  KEY,
  BODY,
  KEY_IS_ID,
  ALERTS,
  STEP,
  LATE_TARGET,
  LATE_INPUT,
  LATE_SAGA,
  PARTS
};

typedef struct {
  ApiRequest request; // that the hook has made
  Operation *operation;
  Buffer parts[PARTS];
} Webhook;

static void webhook_free(Webhook *webhook) {
  for (size_t i = 0; i < PARTS; i++) buffer_free(&webhook->parts[i]);
  free(webhook);
}

static void complain(Operation *operation, bool is_grave, const char *complaint) {
  Api *api = operation->api;
  Hook *hook = find_hook(operation);
  int64_t now = api->clock->steady(api->clock);
  if (api->settings.silent || !hook || now < hook->silent_until) return;
  hook->silent_until = now + BETWEEN_WARNINGS_MS;
  Arena arena;
  arena_init(&arena);
  redaction_learn(&operation->redaction, operation->request->body);
  log_line(is_grave ? "ERROR" : "WARN", "hook '%s': %s", hook->name.data,
           redaction_of_text(&operation->redaction, slice_of(complaint), &arena).data);
  arena_free(&arena);
}

static void fail(Webhook *webhook, int status, const char *code, const char *complaint) {
  Operation *operation = webhook->operation;
  complain(operation, status == 500, complaint);
  operation_refuse(operation, status, code, "%s",
                   operation->request->is_local ? complaint
                                                : "nothing was stored; the server's log says why");
  webhook_free(webhook);
}

static void succeed(Webhook *webhook) {
  Operation *operation = webhook->operation;
  const Buffer *parts = webhook->parts;
  operation->request->reply_type = parts[REPLY_TYPE].data;
  buffer_add_slice(&operation->out, buffer_slice(&parts[REPLY]));
  operation_reply(operation, (int)strtol(parts[STATUS].data, nullptr, 10));
  webhook_free(webhook);
}

static void on_stored(ApiRequest *request, int status, Slice body) {
  Webhook *webhook = CONTAINER_OF(request, Webhook, request);
  if (status < 300) {
    succeed(webhook);
    return;
  }
  json_object *problem = json_tokener_parse(body.data);
  Slice code = text_member(problem, "code");
  bool may_pass = status == 429 || status == 503 || slice_equal(code, SLICE("unknown_run"));
  if (webhook->parts[KEY_IS_ID].data && slice_equal(code, SLICE("key_reused")))
    succeed(webhook); // a provider's second try need not be the same bytes
  else
    fail(webhook, may_pass ? status : 500, code.data, text_member(problem, "detail").data);
  json_object_put(problem);
}

static bool run_hook(const Hook *hook, Webhook *webhook) {
  const Api *api = webhook->operation->api;
  const ApiRequest *request = webhook->operation->request;
  Buffer now = {};
  buffer_add_integer(&now, api->clock->wall(api->clock));
  Slice arguments[] = {slice_of(request->target), request->head, request->body, buffer_slice(&now),
                       buffer_slice(&api->library->profiles)};
  bool ran =
      sandbox_call(hook->sandbox, "handle", arguments, COUNT_OF(arguments), webhook->parts, PARTS);
  buffer_free(&now);
  return ran;
}

// So that a refund that could never start is noticed before one is needed.
static void check_late_start(const Webhook *webhook) {
  enum { INPUT, PROBLEM, CHECKED };
  Operation *operation = webhook->operation;
  const Buffer *saga = &webhook->parts[LATE_SAGA];
  Buffer checked[CHECKED] = {}, complaint = {};
  Slice input = buffer_slice(&webhook->parts[LATE_INPUT]);
  Version *version = library_current(operation->api->library, buffer_slice(saga));
  if (version) sandbox_call(version->sandbox, "check_input", &input, 1, checked, CHECKED);
  if (version ? checked[PROBLEM].data != nullptr : operation->api->settings.serves) {
    buffer_printf(&complaint, "if this signal is late, the saga '%s' will not start: %s",
                  saga->data, version ? checked[PROBLEM].data : "it is not deployed");
    complain(operation, true, complaint.data);
  }
  if (version) version_release(version);
  for (size_t i = 0; i < CHECKED; i++) buffer_free(&checked[i]);
  buffer_free(&complaint);
}

void take_webhook(Operation *operation) {
  const Hook *hook = find_hook(operation);
  if (!hook) {
    operation_refuse(operation, 404, "unknown_hook", "there is no hook '%s'",
                     operation->argument.data);
    return;
  }
  Webhook *webhook = NEW(Webhook);
  const Buffer *parts = webhook->parts;
  webhook->operation = operation;
  if (!run_hook(hook, webhook)) {
    const char *refusal = parts[1].data; // the code that `explain` gives, unless it is a bug
    fail(webhook, refusal ? 400 : 500, refusal ? refusal : "lua_error", parts[0].data);
  } else if (!parts[TARGET].data) {
    succeed(webhook);
  } else {
    if (parts[LATE_SAGA].data) check_late_start(webhook);
    webhook->request = (ApiRequest){
        "POST",
        parts[TARGET].data,
        parts[KEY].data,
        buffer_slice(&parts[BODY]),
        .reply = on_stored,
        .trace = operation->request->trace,
        .hook = buffer_slice(&operation->argument),
        .lateness = {parts[ALERTS].data != nullptr, buffer_slice(&parts[STEP]),
                     buffer_slice(&parts[LATE_TARGET]), buffer_slice(&parts[LATE_INPUT])}};
    api_handle(operation->api, &webhook->request);
  }
}
