// See participants.h.
#include "host/participants.h"

#include "api/problem.h"
#include "api/server.h"
#include "base/loop.h"
#include "bindings.h"
#include "script/sandbox.h"

#include <event2/keyvalq_struct.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <utlist.h>

typedef struct Participant {
  Buffer name;
  Sandbox *sandbox;
  struct Participant *next;
} Participant;

struct Participants {
  Limits limits;
  Participant *all;
  Loop *loop;
  Server *server;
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
  LL_APPEND(participants->all, participant);
  Slice arguments[] = {bundle, slice_of(database)};
  if (sandbox_call(participant->sandbox, "open", arguments, 2, &participant->name, 1)) return true;
  buffer_add_slice(error, buffer_slice(&participant->name));
  return false;
}

// `target` is left with what follows the name.
static Participant *find_participant(const Participants *participants, const char **target) {
  size_t size = strcspn(*target + 1, "/?") + 1;
  char *escaped = must(strndup(*target + 1, size - 1));
  char *name = must(evhttp_uridecode(escaped, 0, NULL));
  Participant *participant = participants->all;
  while (participant && strcmp(participant->name.data, name) != 0) participant = participant->next;
  free(escaped);
  free(name);
  *target += size;
  return participant;
}

static void add_headers(Buffer *head, struct evhttp_request *request) {
  const struct evkeyval *header;
  buffer_add_text(head, "");
  TAILQ_FOREACH (header, evhttp_request_get_input_headers(request), next)
    buffer_printf(head, "%s: %s\n", header->key, header->value);
}

static void on_request(void *context, Server *server, struct evhttp_request *request) {
  enum { BODY, STATUS, PARTS };
  Buffer head = {0}, reply[PARTS] = {0};
  const char *target = evhttp_request_get_uri(request);
  const Participant *participant = *target == '/' ? find_participant(context, &target) : NULL;
  int status = 404;
  if (participant) {
    add_headers(&head, request);
    Slice arguments[] = {slice_of(request_method(request)), slice_of(target), buffer_slice(&head),
                         request_body(request)};
    sandbox_call(participant->sandbox, "handle", arguments, COUNT_OF(arguments), reply, PARTS);
    status = reply[STATUS].data ? (int)strtol(reply[STATUS].data, NULL, 10) : 500;
  } else {
    problem_write(&reply[BODY], status, "unknown_participant",
                  "a path here starts with the name of a participant");
  }
  server_reply(server, request, status, buffer_slice(&reply[BODY]));
  buffer_free(&head);
  buffer_free(&reply[BODY]);
  buffer_free(&reply[STATUS]);
}

void participants_start(Participants *participants, int socket, const char *token) {
  participants->loop = loop_new();
  ServerOptions options = {socket, token, participants->limits.body_bytes, on_request,
                           participants};
  participants->server = server_new(participants->loop->base, options);
  loop_start(participants->loop, "participants");
}

void participants_close(Participants *participants) {
  if (participants->loop) {
    loop_stop(participants->loop);
    server_free(participants->server);
    loop_free(participants->loop);
  }
  Participant *participant, *next;
  LL_FOREACH_SAFE (participants->all, participant, next) {
    sandbox_free(participant->sandbox);
    buffer_free(&participant->name);
    free(participant);
  }
  free(participants);
}
