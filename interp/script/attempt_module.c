// The Lua module skald.attempt: the running attempt's way to make a call. What it can read is in
// attempt_readers.c. stdlib/saga/context.lua and service.lua turn it into what scripts see.
#include "script/attempt.h"

#include "bindings.h"
#include "engine/message.h"
#include "engine/retry.h"
#include "script/library.h"

enum { MAX_CALLS = 10000, MAX_LOG_BYTES = 16 << 10, MAX_LABEL_BYTES = 16 << 10 };

Execution *check_running(lua_State *L) {
  Execution *execution = execution_running();
  if (!execution) luaL_error(L, "this can only be done while a step is running");
  return execution;
}

static int attempt_position(lua_State *L) {
  static const char *const QUESTIONS[] = {[QUESTION_OWN] = "",
                                          [QUESTION_GUARD] = "when",
                                          [QUESTION_LOCK] = "lock",
                                          [QUESTION_LISTENER] = "listener",
                                          [QUESTION_PREVIEW] = "preview"};
  const Execution *execution = execution_running();
  if (!execution) return 0;
  const Attempt *attempt = execution->attempt;
  lua_pushinteger(L, attempt->place.node->index);
  lua_pushstring(L, attempt->question ? QUESTIONS[attempt->question] : PHASE_NAMES[attempt->phase]);
  return 2;
}

static int attempt_uuid(lua_State *L) {
  const Attempt *attempt = check_running(L)->attempt;
  Slice path = attempt->place.node->parent ? attempt->place.path : SLICE("");
  Slice parts[] = {uuid_slice(&attempt->state->id), path, check_slice(L, 1)};
  lua_pushstring(L, uuid_format(uuid_derive(parts, COUNT_OF(parts))).text);
  return 1;
}

static int attempt_notify(lua_State *L) {
  Attempt *attempt = check_running(L)->attempt;
  if (attempt->question != QUESTION_LISTENER)
    return luaL_error(L, "notify is for a saga's listeners; elsewhere, use a detached step");
  Slice entries[] = {check_slice(L, 1), check_slice(L, 2), check_slice(L, 3)};
  for (size_t i = 0; i < COUNT_OF(entries); i++)
    buffer_add(&attempt->outcome.notices, entries[i].data, entries[i].size + 1);
  return 0;
}

static int attempt_log(lua_State *L) {
  Buffer *logs = &check_running(L)->attempt->outcome.logs;
  Slice line = slice_of(luaL_checkstring(L, 1));
  if (logs->size > MAX_LOG_BYTES) return 0;
  size_t room = MAX_LOG_BYTES - logs->size;
  buffer_add(logs, line.data, line.size < room ? line.size : room);
  if (line.size >= room) buffer_add_text(logs, " [the rest of this attempt's log is cut]");
  buffer_add_char(logs, '\0');
  return 0;
}

static int attempt_label(lua_State *L) {
  Buffer *labels = &check_running(L)->attempt->outcome.labels;
  Slice entries[] = {check_slice(L, 1), check_slice(L, 2)};
  if (labels->size > MAX_LABEL_BYTES)
    return luaL_error(L, "one attempt can set %d KiB of labels at most", MAX_LABEL_BYTES >> 10);
  for (size_t i = 0; i < COUNT_OF(entries); i++)
    buffer_add(labels, entries[i].data, entries[i].size + 1);
  return 0;
}

static void add_header(Buffer *headers, const char *name_and_colon, const char *value) {
  buffer_add_text(headers, name_and_colon);
  buffer_add_text(headers, value);
  buffer_add_text(headers, "\r\n");
}

// Step names may be in any script, but a header is ASCII.
static void add_step_header(Buffer *headers, Slice path) {
  buffer_add_text(headers, "Saga-Step: ");
  for (size_t i = 0; i < path.size; i++) {
    unsigned char c = (unsigned char)path.data[i];
    if (c <= ' ' || c > '~' || c == '%')
      buffer_printf(headers, "%%%02X", c);
    else
      buffer_add_char(headers, (char)c);
  }
  buffer_add_text(headers, "\r\n");
}

// api/act.c takes this apart. The path is in hex, which no proxy rewrites.
static void add_callback_url(Buffer *out, const Attempt *attempt, const UuidText *run, Uuid key,
                             const UuidText *key_text) {
  Slice path = attempt->place.path;
  buffer_add_slice(out, attempt->callback_address);
  buffer_add_text(out, "/v1/callbacks/");
  buffer_add_text(out, run->text);
  buffer_add_char(out, '.');
  buffer_add_text(out, PHASE_NAMES[attempt->phase]);
  buffer_add_char(out, '.');
  buffer_grow(out, 2 * path.size);
  hex_encode(out->data + out->size, path);
  out->size += 2 * path.size;
  buffer_add_char(out, '.');
  buffer_add_text(out, key_text->text);
  buffer_add_char(out, '.');
  buffer_add_text(out, callback_proof(attempt->state, path, attempt->phase, key).text);
}

static Attempt *check_answerable(lua_State *L, const char *what) {
  Attempt *attempt = check_running(L)->attempt;
  if (attempt->phase == PHASE_NONE || attempt->phase == PHASE_PROBE)
    luaL_error(L, "%s is only for an action, a compensator or a confirm", what);
  return attempt;
}

static int attempt_callback_url(lua_State *L) {
  const Attempt *attempt = check_answerable(L, "ctx.callback_url");
  Uuid any_call = {};
  UuidText run = uuid_format(attempt->state->id), key_text = uuid_format(any_call);
  Buffer url = {};
  add_callback_url(&url, attempt, &run, any_call, &key_text);
  push_and_free(L, &url);
  return 1;
}

static int end_function(lua_State *L, Execution *execution) {
  execution->is_over = true;
  return lua_yield(L, 0);
}

static int attempt_pend(lua_State *L) {
  Outcome *outcome = &check_answerable(L, "saga.pending")->outcome;
  if (!lua_isyieldable(L))
    return luaL_error(L, "saga.pending cannot be used inside sort, gsub or __tostring");
  outcome->pending = true;
  outcome->every_ms = luaL_optinteger(L, 1, 0);
  if (!lua_isnoneornil(L, 2)) buffer_add_slice(&outcome->signal, check_slice(L, 2));
  return end_function(L, check_running(L));
}

static void add_trace_headers(Buffer *headers, const RunState *state, Uuid call) {
  const Trace *given = &state->lineage.trace;
  if (given->state.data) add_header(headers, "tracestate: ", given->state.data);
  buffer_add_text(headers, "traceparent: ");
  buffer_add_text(headers,
                  given->parent.data ? given->parent.data : trace_of_run(state->id, call).text);
  buffer_add_char(headers, '\0');
}

// As one entry of several lines. libcurl formats and searches each entry, which for these seven
// would cost a twentieth of the engine's time.
static void add_saga_headers(Buffer *headers, const Attempt *attempt, Uuid key, bool has_own_key) {
  UuidText run = uuid_format(attempt->state->id), key_text = uuid_format(key);
  add_header(headers, "Saga-Run: ", run.text);
  if (attempt->phase != PHASE_PROBE) {
    buffer_add_text(headers, "Saga-Callback: ");
    add_callback_url(headers, attempt, &run, key, &key_text);
    buffer_add_text(headers, "\r\n");
  }
  add_step_header(headers, attempt->place.path);
  add_header(headers, "Saga-Phase: ", PHASE_NAMES[attempt->phase]);
  buffer_add_text(headers, "Saga-Attempt: ");
  buffer_add_integer(headers, attempt->ledger.track->attempts);
  buffer_add_text(headers, "\r\n");
  if (!has_own_key) {
    buffer_add_text(headers, "Idempotency-Key: \"");
    add_header(headers, key_text.text, "\"");
  }
  add_trace_headers(headers, attempt->state, key);
}

static int push_reply(lua_State *L, int status, lua_KContext unused) {
  Execution *execution = check_running(L);
  const HttpCall *call = &execution->call;
  if (call->must_be_prepared_again) {
    ledger_retract(&execution->attempt->ledger);
    execution->is_retracted = true;
    return 0;
  }
  if (!call->status) {
    lua_pushnil(L);
    push_slice(L, buffer_slice(&call->error));
    lua_pushstring(L, call->sends == 0 ? "unsent" : call->unreadable ? "unreadable" : "unanswered");
    return 3;
  }
  lua_pushinteger(L, call->status);
  lua_pushlstring(L, call->reply_body.data, call->reply_body.size);
  lua_pushlstring(L, call->reply_headers.data, call->reply_headers.size);
  lua_pushinteger(L, call->retry_after_ms);
  return 4;
}

enum {
  SERVICE = 1,
  METHOD,
  TARGET,
  BODY,
  HEADERS,
  WRITES,
  OWN_KEY,
  IS_PRIVATE,
  SENT_TARGET,
  SENT_BODY
};

static Execution *check_may_call(lua_State *L) {
  Execution *execution = execution_running();
  if (!execution || execution->attempt->phase == PHASE_NONE)
    luaL_error(L, "only a step's own functions can call a service");
  if (!lua_isyieldable(L))
    luaL_error(L, "a service cannot be called from inside sort, gsub or __tostring");
  return check_running(L);
}

static Slice check_resource(lua_State *L) {
  const char *target = luaL_checkstring(L, TARGET);
  return (Slice){target, strcspn(target, "?")};
}

static int attempt_next_key(lua_State *L) {
  Uuid key = ledger_next_key(&check_may_call(L)->attempt->ledger, check_slice(L, SERVICE),
                             check_slice(L, METHOD), check_resource(L));
  lua_pushstring(L, uuid_format(key).text);
  return 1;
}

// The arguments stay on the coroutine's stack while it sleeps, so the call can point into them.
static int attempt_send(lua_State *L) {
  Execution *execution = check_may_call(L);
  Attempt *attempt = execution->attempt;
  if (ledger_count(&attempt->ledger) >= MAX_CALLS)
    return luaL_error(L, "an attempt can make at most %d calls", MAX_CALLS);

  bool is_prepared = lua_isstring(L, SENT_TARGET);
  HttpCall call = {.service = check_slice(L, SERVICE),
                   .method = luaL_checkstring(L, METHOD),
                   .target = check_slice(L, is_prepared ? SENT_TARGET : TARGET),
                   .body = optional_slice(L, is_prepared ? SENT_BODY : BODY)};
  const Library *library = CONTAINER_OF(attempt->program, Version, program)->library;
  if (!library->transport->knows(library->transport, call.service))
    return luaL_error(L, "there is no service '%s'", call.service.data);
  if (optional_slice(L, BODY).size > library->limits.body_bytes)
    return luaL_error(L, "the call has a body past the size limit of %I bytes",
                      (lua_Integer)library->limits.body_bytes);
  Slice headers = optional_slice(L, HEADERS);
  // Whether a token is fetched depends on a cache, so it must not count among the repeats of a
  // path.
  Slice resource = lua_toboolean(L, IS_PRIVATE) ? SLICE("") : check_resource(L);
  Uuid key = ledger_enter(&attempt->ledger, call.service, slice_of(call.method), resource,
                          lua_toboolean(L, WRITES));
  const Track *track = attempt->ledger.track;
  call.origin = (CallOrigin){attempt->state->id,
                             key,
                             attempt->state->parent_step,
                             attempt->place.path,
                             attempt->phase,
                             track->attempts,
                             (int)ledger_count(&attempt->ledger),
                             lua_toboolean(L, WRITES),
                             lua_toboolean(L, IS_PRIVATE),
                             lua_isstring(L, OWN_KEY) ? check_slice(L, OWN_KEY) : ABSENT,
                             check_slice(L, TARGET),
                             optional_slice(L, BODY)};
  call.may_be_prepared_again = is_prepared;
  call.is_second_send = execution->is_retracted && !call.origin.is_private;
  if (!call.origin.is_private) execution->is_retracted = false;
  if (call.origin.number == 1) call.fault.kind = track->injected;
  buffer_grow(&call.headers, 500 + headers.size);
  add_saga_headers(&call.headers, attempt, key, lua_toboolean(L, OWN_KEY));
  buffer_add_slice(&call.headers, headers);
  http_call_free(&execution->call);
  execution->call = call;
  return lua_yieldk(L, 0, 0, push_reply);
}

static int attempt_judge(lua_State *L) {
  const Execution *execution = execution_running();
  FailureKind verdict = (FailureKind)number_of_name(FAILURE_KIND_NAMES, optional_slice(L, 1));
  if (execution) ledger_judge(&execution->attempt->ledger, verdict);
  return 0;
}

static int attempt_report(lua_State *L) {
  Execution *execution = check_running(L);
  Attempt *attempt = execution->attempt;
  FailureKind kind = (FailureKind)number_of_name(FAILURE_KIND_NAMES, optional_slice(L, 2));
  Slice service = check_slice(L, 1), code = optional_slice(L, 3), message = optional_slice(L, 4);
  bool is_healthy = !failure_is_passing(kind) || lua_toboolean(L, 5);
  ledger_judge(&attempt->ledger, kind);
  if (!gates_report(attempt->gates, service, attempt->state->id, is_healthy)) return 0;
  attempt->outcome.kind = kind;
  buffer_add_slice(&attempt->outcome.held_for, service);
  buffer_add_slice(&attempt->outcome.code, code);
  buffer_add_slice(&attempt->outcome.message, message);
  return end_function(L, execution);
}

static int attempt_defer(lua_State *L) {
  Execution *execution = check_running(L);
  ledger_judge(&execution->attempt->ledger, FAILURE_TIMEOUT); // so far it is unknown
  execution->attempt->outcome.deferred = true;
  return end_function(L, execution);
}

static int attempt_in_doubt(lua_State *L) {
  lua_pushboolean(L, ledger_is_in_doubt(&check_running(L)->attempt->ledger));
  return 1;
}

void bind_attempt(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"position", attempt_position},
                                       {"notify", attempt_notify},
                                       {"uuid", attempt_uuid},
                                       {"log", attempt_log},
                                       {"label", attempt_label},
                                       {"send", attempt_send},
                                       {"judge", attempt_judge},
                                       {"report", attempt_report},
                                       {"defer", attempt_defer},
                                       {"in_doubt", attempt_in_doubt},
                                       {"pend", attempt_pend},
                                       {"next_key", attempt_next_key},
                                       {"callback_url", attempt_callback_url},
                                       {}};
  luaL_newlib(L, FUNCTIONS);
  add_readers(L);
  provide_module(L, "skald.attempt");
}
