// See messenger.h. A delivery has one thing out at a time: its timer, its watch or its request.
//
// A child's script is the one that its parent's bundle brings, else the saga's current version.
#include "api/messenger.h"

#include "api/relay.h"

#include <stdlib.h>

typedef struct {
  Api *api;
  Attempt *attempt; // null once it is abandoned
  Uuid to;
  UuidText from;
  Buffer encoded, parent_step; // copies, since the sender may be dropped meanwhile
  Event note;                  // as its receiver is to journal it
  Buffer source;
  bool is_absent; // the child is known not to exist
  Timer timer;
  Watch watch;
  Message message;
  StoreRequest request;
} Delivery;

static void delivery_free(Delivery *delivery) {
  buffer_free(&delivery->encoded);
  buffer_free(&delivery->parent_step);
  buffer_free(&delivery->source);
  store_request_clear(&delivery->request);
  free(delivery);
}

static void finish(Delivery *delivery, bool is_over) {
  Attempt *attempt = delivery->attempt;
  delivery_free(delivery);
  if (!attempt) return;
  attempt->outcome.deferred = !is_over;
  attempt->finished(attempt);
}

static void refuse(Delivery *delivery, const char *code, const char *problem) {
  Outcome *outcome = &delivery->attempt->outcome;
  outcome->kind = FAILURE_BUG;
  buffer_add_text(&outcome->code, code);
  buffer_printf(&outcome->message, "cannot start the saga '%.*s': %s",
                SLICE_ARGS(delivery->note.saga), problem);
  finish(delivery, true);
}

// No run is pumped from inside another's turn.
static void go_on_soon(Delivery *delivery) {
  Clock *clock = delivery->api->clock;
  clock->start(clock, &delivery->timer, 0);
}

static void on_answered(Watch *watch, WatchResult result, const RunState *state,
                        const char *error) {
  Delivery *delivery = CONTAINER_OF(watch, Delivery, watch);
  delivery->is_absent = result == WATCH_NOT_FOUND;
  if (delivery->is_absent && delivery->note.note == NOTE_START && delivery->attempt)
    go_on_soon(delivery);
  else // a child that could not be started needs no rollback
    finish(delivery, result == WATCH_OK || delivery->is_absent);
}

// Starting a child

// Takes over the reference to `version`.
static void start_version(Delivery *delivery, Version *version) {
  enum { INPUT, PROBLEM, PARTS };
  Buffer parts[PARTS] = {};
  bool checked =
      sandbox_call(version->sandbox, "check_input", &delivery->note.input, 1, parts, PARTS);
  delivery->watch = (Watch){.done = on_answered};
  if (!checked || parts[PROBLEM].data) {
    version_release(version);
    refuse(delivery, "bad_input", parts[checked ? PROBLEM : 0].data);
  } else if (!engine_start_child(delivery->api->engine, &version->program, delivery->to,
                                 &delivery->note, &delivery->watch)) {
    version_release(version);
    delivery->is_absent = false;
    go_on_soon(delivery);
  }
  for (size_t i = 0; i < PARTS; i++) buffer_free(&parts[i]);
}

static void start_source(Delivery *delivery, Slice source) {
  Buffer error = {};
  Version *version = library_load(delivery->api->library, source, &error);
  if (version)
    start_version(delivery, version);
  else
    refuse(delivery, "bad_script", error.data);
  buffer_free(&error);
}

static void on_version_read(StoreRequest *request) {
  Delivery *delivery = CONTAINER_OF(request, Delivery, request);
  if (request->result != STORE_OK || delivery->api->mode == ENGINE_DEAD || !delivery->attempt)
    finish(delivery, false);
  else if (request->rows.size)
    start_source(delivery, ((const StoredVersion *)request->rows.data)->source);
  else
    refuse(delivery, "unknown_saga", "it is not among those that are deployed");
}

// The library has no current versions in a command with no server, or while a server is starting.
static void start_child(Delivery *delivery) {
  Api *api = delivery->api;
  if (delivery->source.data) {
    start_source(delivery, buffer_slice(&delivery->source));
    return;
  }
  Version *current = library_current(api->library, delivery->note.saga);
  if (current) {
    start_version(delivery, current);
    return;
  }
  store_request_clear(&delivery->request);
  delivery->request = (StoreRequest){STORE_VERSIONS, .done = on_version_read,
                                     .version = {.saga = delivery->note.saga, .current = true}};
  api->store->submit(api->store, &delivery->request);
}

// Delivering

// To a child that exists, its START is a note that it has heard before.
static void on_timer(Timer *timer) {
  Delivery *delivery = CONTAINER_OF(timer, Delivery, timer);
  if (delivery->is_absent) {
    start_child(delivery);
    return;
  }
  delivery->message = (Message){MESSAGE_NOTE, .note = &delivery->note};
  delivery->watch = (Watch){.message = &delivery->message, .done = on_answered};
  engine_watch(delivery->api->engine, delivery->to, &delivery->watch);
}

static void deliver(Messenger *messenger, Attempt *attempt) {
  Delivery *delivery = attempt->runner_data = NEW(Delivery);
  *delivery = (Delivery){CONTAINER_OF(messenger, Api, messenger), attempt,
                         .from = uuid_format(attempt->state->id), .timer = {on_timer}};
  buffer_add_slice(&delivery->encoded, attempt->note->event);
  Slice encoded = buffer_slice(&delivery->encoded);
  Event *note = &delivery->note;
  event_decode(&encoded, note);
  uuid_parse(note->run, &delivery->to);
  note->type = EVENT_NOTE_RECEIVED;
  note->run = slice_of(delivery->from.text);
  note->phase = PHASE_NONE;
  note->attempt = 0;
  if (note->note == NOTE_START) {
    Sandbox *parent = CONTAINER_OF(attempt->program, Version, program)->sandbox;
    sandbox_call(parent, "bundle_of_child", &note->saga, 1, &delivery->source, 1);
    delivery->is_absent = !attempt->note->is_repeat;
  } else {
    if (!note_is_for_child(note->note))
      buffer_add_slice(&delivery->parent_step, attempt->state->parent_step);
    note->path = buffer_slice(&delivery->parent_step);
  }
  go_on_soon(delivery);
}

// A watch or request that is out frees the delivery when it is answered.
static void abandon(Messenger *messenger, Attempt *attempt) {
  Delivery *delivery = attempt->runner_data;
  delivery->attempt = nullptr;
  if (!delivery->timer.handle) return;
  delivery->api->clock->stop(delivery->api->clock, &delivery->timer);
  delivery_free(delivery);
}

static void forward(Messenger *messenger, Watch *watch, Uuid run, Epoch owner) {
  relay_message(CONTAINER_OF(messenger, Api, messenger), owner, run, watch);
}

void messenger_init(Api *api) {
  api->messenger = (Messenger){deliver, abandon, forward};
}
