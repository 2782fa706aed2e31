// Callers who are waiting for a run. They only ever see its committed state.
#include "engine/scheduler.h"

#include <utlist.h>

static void on_wait_over(Timer *timer) {
  Watch *watch = CONTAINER_OF(timer, Watch, timer);
  watch->wait_ms = 0;
  run_pump(watch->run);
}

void watch_attach(Watch *watch, Run *run) {
  Clock *clock = run->engine->options.clock;
  watch->run = run;
  watch->timer.fire = on_wait_over;
  if (watch->wait_ms) clock->start(clock, &watch->timer, watch->wait_ms);
  DL_APPEND(run->watches, watch);
}

void watches_redirect(Run *from, Run *to) {
  Watch *watch;
  DL_FOREACH (from->watches, watch) {
    watch->run = to;
    buffer_add_slice(&watch->expected_input, from->state.input);
  }
  DL_CONCAT(to->watches, from->watches);
  from->watches = NULL;
}

static void finish(Watch *watch, WatchResult result, const RunState *state, const char *error) {
  Clock *clock = watch->run->engine->options.clock;
  DL_DELETE(watch->run->watches, watch);
  clock->stop(clock, &watch->timer);
  buffer_free(&watch->expected_input);
  watch->done(watch, result, state, error);
}

void watches_fail(Run *run, WatchResult result, const char *error) {
  Watch *watch, *next;
  DL_FOREACH_SAFE (run->watches, watch, next) finish(watch, result, NULL, error);
}

static bool is_over(const Watch *watch, const Run *run) {
  bool shutting_down = run->engine->mode == ENGINE_HALTING && !run->state.tracks_at[STAGE_OPEN];
  return watch->wait_ms == 0 || shutting_down || state_is_settled(&run->state) ||
         (watch->until_seq && run->state.seq >= watch->until_seq);
}

void watches_review(Run *run) {
  Watch *watch, *next;
  DL_FOREACH_SAFE (run->watches, watch, next) {
    bool restarts = watch->expected_input.data != NULL;
    if (restarts && !slice_equal(buffer_slice(&watch->expected_input), run->state.input)) {
      finish(watch, WATCH_KEY_REUSED, &run->state, NULL);
      continue;
    }
    run->driven |= restarts || watch->wait_ms > 0;
    if (is_over(watch, run)) finish(watch, WATCH_OK, &run->state, NULL);
  }
}
