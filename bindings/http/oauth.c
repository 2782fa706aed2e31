// See oauth.h.
#include "http/oauth.h"

#include "base/fields.h"

#include <stdlib.h>
#include <utlist.h>

enum {
  REFRESH_TIMEOUT_MS = 10 * 1000,
  LONGEST_MARGIN_MS = 60 * 1000,
  LONGEST_LIFE_S = 365 * 86400
};

typedef struct Grant {
  OAuth *oauth;
  GrantSettings settings;
  bool is_wanted;
  Buffer token;
  int64_t stale_at; // on the steady clock
  HttpCall refresh;
  bool is_refreshing;
  struct Bearer *waiting;
  struct Grant *next;
} Grant;

// One call, while this transport has it.
typedef struct Bearer {
  Grant *grant;
  HttpCall *call;
  void (*done)(HttpCall *);
  size_t own_header_bytes;
  int64_t deadline;
  Buffer token;   // that it was last sent with
  int lost_sends; // before its 401: those that got no answer
  bool was_refused;
  Timer timer; // runs while it waits
  struct Bearer *prev, *next;
} Bearer;

static int64_t steady_now(const Grant *grant) {
  return grant->oauth->clock->steady(grant->oauth->clock);
}

static HttpCall *release(Bearer *bearer) {
  HttpCall *call = bearer->call;
  call->done = bearer->done;
  call->bearer = nullptr;
  buffer_truncate(&call->headers, bearer->own_header_bytes);
  buffer_free(&bearer->token);
  free(bearer);
  return call;
}

static void stop_waiting(Bearer *bearer) {
  Clock *clock = bearer->grant->oauth->clock;
  clock->stop(clock, &bearer->timer);
  DL_DELETE(bearer->grant->waiting, bearer);
}

static void on_wait_over(Timer *timer) {
  Bearer *bearer = CONTAINER_OF(timer, Bearer, timer);
  HttpCall *call = bearer->call;
  stop_waiting(bearer);
  call->sends = bearer->lost_sends;
  if (!call->error.data) buffer_add_text(&call->error, "no OAuth token came in time");
  release(bearer)->done(call);
}

static void send_with_token(Bearer *bearer) {
  Grant *grant = bearer->grant;
  HttpCall *call = bearer->call;
  buffer_truncate(&bearer->token, 0);
  buffer_add_slice(&bearer->token, buffer_slice(&grant->token));
  buffer_truncate(&call->headers, bearer->own_header_bytes);
  buffer_printf(&call->headers, "Authorization: Bearer %s", grant->token.data);
  buffer_add_char(&call->headers, '\0');
  call->timeout_ms = bearer->deadline - steady_now(grant);
  grant->oauth->inner->send(grant->oauth->inner, call);
}

// Tokens

static bool is_printable(Slice text) {
  for (size_t i = 0; i < text.size; i++)
    if (text.data[i] <= ' ' || text.data[i] > '~') return false;
  return text.size > 0;
}

// Nothing of the reply is passed on but its error code.
static void take_token(Grant *grant, Buffer *problem) {
  enum { LONGEST_CODE = 40 };
  const HttpCall *refresh = &grant->refresh;
  json_object *reply =
      refresh->reply_body.data ? json_tokener_parse(refresh->reply_body.data) : nullptr;
  Slice token = text_member(reply, "access_token"), code = text_member(reply, "error");
  if (refresh->status / 100 == 2 && is_printable(token)) {
    int64_t seconds = integer_member(reply, "expires_in");
    int64_t life = 1000 * (seconds > 0 && seconds < LONGEST_LIFE_S ? seconds : LONGEST_LIFE_S);
    grant->stale_at =
        steady_now(grant) + life - (life / 10 < LONGEST_MARGIN_MS ? life / 10 : LONGEST_MARGIN_MS);
    buffer_truncate(&grant->token, 0);
    buffer_add_slice(&grant->token, token);
  } else if (!refresh->status) {
    buffer_printf(problem, "no OAuth token: %s", refresh->error.data);
  } else {
    buffer_printf(problem, "no OAuth token: its server answered %d", refresh->status);
    if (refresh->status / 100 == 2)
      buffer_add_text(problem, ", but not with JSON that has an access_token");
    if (is_printable(code) && code.size <= LONGEST_CODE) buffer_printf(problem, " (%s)", code.data);
  }
  json_object_put(reply);
}

static void on_refreshed(HttpCall *refresh) {
  Grant *grant = CONTAINER_OF(refresh, Grant, refresh);
  Clock *clock = grant->oauth->clock;
  Buffer problem = {};
  grant->is_refreshing = false;
  take_token(grant, &problem);
  Bearer *bearer, *next;
  DL_FOREACH_SAFE (grant->waiting, bearer, next) {
    if (bearer->call->error.data || bearer->deadline <= steady_now(grant)) continue;
    if (problem.data) {
      buffer_add_text(&bearer->call->error, problem.data);
      clock->start(clock, &bearer->timer, 0);
    } else {
      stop_waiting(bearer);
      send_with_token(bearer);
    }
  }
  buffer_free(&problem);
}

static void refresh_token(Grant *grant) {
  const GrantSettings *settings = &grant->settings;
  http_call_free(&grant->refresh);
  grant->refresh = (HttpCall){settings->service,
                              "POST",
                              settings->target,
                              .body = settings->body,
                              .timeout_ms = REFRESH_TIMEOUT_MS,
                              .done = on_refreshed,
                              .origin.is_private = true};
  buffer_add_slice(&grant->refresh.headers, settings->headers);
  grant->is_refreshing = true;
  grant->oauth->issuers->send(grant->oauth->issuers, &grant->refresh);
}

static void authorize(Bearer *bearer) {
  Grant *grant = bearer->grant;
  Clock *clock = grant->oauth->clock;
  if (grant->token.size && steady_now(grant) < grant->stale_at) {
    send_with_token(bearer);
    return;
  }
  DL_APPEND(grant->waiting, bearer);
  clock->start(clock, &bearer->timer, bearer->deadline - steady_now(grant));
  if (!grant->is_refreshing) refresh_token(grant);
}

// Calls

static void try_again(Bearer *bearer) {
  HttpCall *call = bearer->call;
  bearer->was_refused = true;
  bearer->lost_sends = call->sends - 1;
  buffer_free(&call->reply_headers);
  buffer_free(&call->reply_body);
  call->sends = call->status = 0;
  call->retry_after_ms = 0;
  call->prev = call->next = nullptr;
  authorize(bearer);
}

static void on_answered(HttpCall *call) {
  Bearer *bearer = call->bearer;
  Grant *grant = bearer->grant;
  if (call->status == 401 && !bearer->was_refused && steady_now(grant) < bearer->deadline) {
    if (slice_equal(buffer_slice(&bearer->token), buffer_slice(&grant->token))) grant->stale_at = 0;
    call->must_be_prepared_again = call->may_be_prepared_again && call->sends == 1;
    if (!call->must_be_prepared_again) {
      try_again(bearer);
      return;
    }
  }
  call->sends += bearer->lost_sends;
  Slice token = {bearer->token.data, bearer->token.size ? bearer->token.size + 1 : 0};
  buffer_blank(&call->reply_headers, token);
  buffer_blank(&call->reply_body, token);
  release(bearer)->done(call);
}

static Grant *find_grant(const OAuth *oauth, Slice service) {
  Grant *grant = oauth->grants;
  while (grant && !slice_equal(grant->settings.service, service)) grant = grant->next;
  return grant;
}

static void send_call(Transport *transport, HttpCall *call) {
  OAuth *oauth = CONTAINER_OF(transport, OAuth, contract);
  Grant *grant = find_grant(oauth, call->service);
  if (!grant || !grant->is_wanted) {
    oauth->inner->send(oauth->inner, call);
    return;
  }
  Bearer *bearer = call->bearer = NEW(Bearer);
  *bearer = (Bearer){grant,
                     call,
                     call->done,
                     call->headers.size,
                     steady_now(grant) + call->timeout_ms,
                     .was_refused = call->is_second_send,
                     .timer = {on_wait_over}};
  call->done = on_answered;
  authorize(bearer);
}

static void cancel_call(Transport *transport, HttpCall *call) {
  Transport *inner = CONTAINER_OF(transport, OAuth, contract)->inner;
  if (call->bearer && call->bearer->timer.handle)
    stop_waiting(call->bearer);
  else
    inner->cancel(inner, call);
  if (call->bearer) release(call->bearer);
}

static bool knows(Transport *transport, Slice service) {
  Transport *inner = CONTAINER_OF(transport, OAuth, contract)->inner;
  return inner->knows(inner, service);
}

// Settings

void oauth_init(OAuth *oauth, Transport *inner, Transport *issuers, Clock *clock) {
  *oauth = (OAuth){{knows, send_call, cancel_call}, inner, issuers, clock};
  arena_init(&oauth->settings);
}

void oauth_configure(OAuth *oauth, Slice grants) {
  Arena *arena = &oauth->settings;
  for (Grant *grant = oauth->grants; grant; grant = grant->next) grant->is_wanted = false;
  oauth_expire_tokens(oauth);
  FOR_EACH (const GrantSettings, given, grants) {
    Grant *grant = find_grant(oauth, given->service);
    if (!grant) {
      grant = arena_allocate(arena, sizeof *grant);
      LL_PREPEND(oauth->grants, grant);
    }
    grant->oauth = oauth;
    grant->is_wanted = true;
    grant->settings =
        (GrantSettings){arena_copy(arena, given->service), arena_copy(arena, given->target),
                        arena_copy(arena, given->headers), arena_copy(arena, given->body)};
  }
}

void oauth_expire_tokens(OAuth *oauth) {
  for (Grant *grant = oauth->grants; grant; grant = grant->next) grant->stale_at = 0;
}

void oauth_clear(OAuth *oauth) {
  for (Grant *grant = oauth->grants; grant; grant = grant->next) {
    if (grant->is_refreshing) oauth->issuers->cancel(oauth->issuers, &grant->refresh);
    grant->is_refreshing = false;
    http_call_free(&grant->refresh);
    buffer_free(&grant->token);
  }
}

void oauth_free(OAuth *oauth) {
  oauth_clear(oauth);
  arena_free(&oauth->settings);
}
