// See participants.h.
#include "host/participants.h"

#include "api/problem.h"
#include "api/server.h"
#include "base/loop.h"
#include "bindings.h"
#include "http/services.h"
#include "script/sandbox.h"

#include <stdlib.h>
#include <utlist.h>

#define ANYWHERE SLICE("callback") // a service with no base URL

enum { CALLBACK_TIMEOUT_MS = 10 * 1000 };

typedef struct Participant {
  Buffer name;
  Sandbox *sandbox;
  Participants *host;
  Timer work_timer;
  struct Participant *next;
} Participant;

typedef struct CallBack {
  HttpCall call;
  Participant *participant;
  Buffer job, url, body;
  struct CallBack *prev, *next;
} CallBack;

struct Participants {
  Limits limits;
  Participant *all;
  Loop *loop;
  Server *server;
  Transport *transport;
  CallBack *callbacks;
};

Participants *participants_new(const Limits *limits) {
  Participants *participants = NEW(Participants);
  participants->limits = *limits;
  return participants;
}

bool participants_add(Participants *participants, Slice bundle, const char *database,
                      Buffer *error) {
  Participant *participant = NEW(Participant);
  participant->sandbox = sandbox_new("skald.sandbox.participant", &participants->limits, bind_sql);
  participant->host = participants;
  LL_APPEND(participants->all, participant);
  Slice arguments[] = {bundle, slice_of(database)};
  if (sandbox_call(participant->sandbox, "open", arguments, 2, &participant->name, 1)) return true;
  buffer_add_slice(error, buffer_slice(&participant->name));
  return false;
}

// Deferred work

static void work_after(Participant *participant, int64_t delay_ms) {
  Clock *clock = &participant->host->loop->clock;
  clock->start(clock, &participant->work_timer, delay_ms);
}

static void callback_free(CallBack *callback) {
  DL_DELETE(callback->participant->host->callbacks, callback);
  http_call_free(&callback->call);
  buffer_free(&callback->job);
  buffer_free(&callback->url);
  buffer_free(&callback->body);
  free(callback);
}

static void on_called_back(HttpCall *call) {
  CallBack *callback = CONTAINER_OF(call, CallBack, call);
  Buffer status = {};
  buffer_add_integer(&status, call->status);
  Slice arguments[] = {buffer_slice(&callback->job), buffer_slice(&callback->url),
                       buffer_slice(&status)};
  sandbox_call(callback->participant->sandbox, "note_answer", arguments, COUNT_OF(arguments),
               &status, 1);
  buffer_free(&status);
  callback_free(callback);
}

static void call_back(Participant *participant, Buffer job, Buffer url, Buffer body,
                      Buffer headers) {
  Participants *host = participant->host;
  CallBack *callback = NEW(CallBack);
  *callback = (CallBack){{ANYWHERE, "POST", buffer_slice(&url), headers, buffer_slice(&body),
                          .timeout_ms = CALLBACK_TIMEOUT_MS, .done = on_called_back},
                         participant,
                         job,
                         url,
                         body};
  DL_APPEND(host->callbacks, callback);
  host->transport->send(host->transport, &callback->call);
}

// One job for each turn of the loop.
static void on_work_due(Timer *timer) {
  Participant *participant = CONTAINER_OF(timer, Participant, work_timer);
  enum { DELAY, JOB, URL, BODY, HEADERS, PARTS };
  Buffer parts[PARTS] = {};
  bool worked = sandbox_call(participant->sandbox, "work", nullptr, 0, parts, PARTS);
  if (parts[DELAY].data)
    work_after(participant, worked ? strtoll(parts[DELAY].data, nullptr, 10) : 100);
  if (parts[JOB].data) call_back(participant, parts[JOB], parts[URL], parts[BODY], parts[HEADERS]);
  buffer_free(&parts[DELAY]);
}

// Requests

// `target` is left with what follows the name.
static Participant *find_participant(const Participants *participants, const char **target) {
  size_t size = strcspn(*target + 1, "/?") + 1;
  char *escaped = must(strndup(*target + 1, size - 1));
  char *name = must(evhttp_uridecode(escaped, 0, nullptr));
  Participant *participant = participants->all;
  while (participant && strcmp(participant->name.data, name) != 0) participant = participant->next;
  free(escaped);
  free(name);
  *target += size;
  return participant;
}

static void on_request(void *context, Server *server, struct evhttp_request *request) {
  enum { BODY, STATUS, HAS_WORK, PARTS };
  Buffer head = {}, reply[PARTS] = {};
  const char *target = evhttp_request_get_uri(request);
  Participant *participant = *target == '/' ? find_participant(context, &target) : nullptr;
  int status = 404;
  if (participant) {
    request_add_head(&head, request);
    Slice arguments[] = {slice_of(request_method(request)), slice_of(target), buffer_slice(&head),
                         request_body(request)};
    sandbox_call(participant->sandbox, "handle", arguments, COUNT_OF(arguments), reply, PARTS);
    status = reply[STATUS].data ? (int)strtol(reply[STATUS].data, nullptr, 10) : 500;
    if (reply[HAS_WORK].data) work_after(participant, 0);
  } else {
    problem_write(&reply[BODY], status, "unknown_participant",
                  "a path here starts with the name of a participant");
  }
  server_reply(server, request, status, buffer_slice(&reply[BODY]));
  buffer_free(&head);
  for (size_t i = 0; i < PARTS; i++) buffer_free(&reply[i]);
}

void participants_start(Participants *participants, int socket, const char *token) {
  participants->loop = loop_new();
  ServerOptions options = {socket,  token,      participants->limits.body_bytes,
                           nullptr, on_request, participants};
  participants->server = server_new(participants->loop->base, options);
  Endpoint anywhere = {"", .max_reply_bytes = participants->limits.body_bytes};
  participants->transport = services_new(participants->loop, nullptr);
  services_set(participants->transport,
               &(ServiceSettings){ANYWHERE, anywhere, .concurrency = 64, .queue_limit = 10000});
  Participant *participant;
  LL_FOREACH (participants->all, participant) {
    participant->work_timer.fire = on_work_due;
    work_after(participant, 0);
  }
  loop_start(participants->loop, "participants");
}

static void stop(Participants *participants) {
  loop_stop(participants->loop);
  server_free(participants->server);
  CallBack *callback, *next;
  DL_FOREACH_SAFE (participants->callbacks, callback, next) {
    participants->transport->cancel(participants->transport, &callback->call);
    callback_free(callback);
  }
  Clock *clock = &participants->loop->clock;
  Participant *participant;
  LL_FOREACH (participants->all, participant) clock->stop(clock, &participant->work_timer);
  services_free(participants->transport);
  loop_free(participants->loop);
}

void participants_close(Participants *participants) {
  if (participants->loop) stop(participants);
  Participant *participant, *next;
  LL_FOREACH_SAFE (participants->all, participant, next) {
    sandbox_free(participant->sandbox);
    buffer_free(&participant->name);
    free(participant);
  }
  free(participants);
}
