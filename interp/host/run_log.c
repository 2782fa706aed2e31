// See run_log.h.
#include "host/run_log.h"

#include "base/text.h"

static void log_step(const char *level, const RunState *state, const Event *event, const char *what,
                     Slice message) {
  log_line(level, "%s %s %.*s: %s%.*s", state->saga.data, uuid_format(state->id).text,
           SLICE_ARGS(event->path), what, SLICE_ARGS(message));
}

void log_commit(const RunState *state, Slice events) {
  for (Event event; event_decode(&events, &event);) {
    if (event.type == EVENT_LOGGED) log_step("INFO", state, &event, "", event.failure.message);
    if (event.type == EVENT_ROLLBACK_STARTED && event.failure.kind == FAILURE_BUG)
      log_step("ERROR", state, &event, "rolling back after a bug: ", event.failure.message);
    if (event.type == EVENT_STEP_PARKED)
      log_step("ERROR", state, &event, "stuck: ",
               instance_track(state_find(state, event.path), event.phase)->failure.message);
  }
}
