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
  watch->is_newer = run->is_doubted;
  watch->message_is_stored = watch->message && watch->message->fate != MESSAGE_PENDING;
  watch->timer.fire = on_wait_over;
  if (watch->wait_ms) clock->start(clock, &watch->timer, watch->wait_ms);
  DL_APPEND(run->watches, watch);
}

void watches_redirect(Run *from, Run *to) {
  Watch *watch;
  DL_FOREACH (from->watches, watch) {
    watch->run = to;
    watch->is_newer = to->is_doubted;
    buffer_add_slice(&watch->expected_input, from->state.input);
  }
  DL_CONCAT(to->watches, from->watches);
  from->watches = nullptr;
}

static void detach(Watch *watch) {
  Clock *clock = watch->run->engine->options.clock;
  DL_DELETE(watch->run->watches, watch);
  clock->stop(clock, &watch->timer);
}

static void finish(Watch *watch, WatchResult result, const RunState *state, const char *error) {
  detach(watch);
  buffer_free(&watch->expected_input);
  watch->done(watch, result, state, error);
}

void watches_fail(Run *run, WatchResult result, const char *error) {
  Watch *watch, *next;
  DL_FOREACH_SAFE (run->watches, watch, next) finish(watch, result, nullptr, error);
}

static bool has_message(const Watch *watch, bool pending) {
  return watch->message && (watch->message->fate == MESSAGE_PENDING) == pending;
}

static bool must_wait(const Watch *watch) {
  return watch->is_newer && !run_is_kept(watch->run);
}

void watches_fail_delivered(Run *run, const char *error) {
  Watch *watch, *next;
  DL_FOREACH_SAFE (run->watches, watch, next)
    if (has_message(watch, false) && !watch->message_is_stored)
      finish(watch, WATCH_FAILED, nullptr, error);
}

void watches_take_back_delivered(Run *run) {
  Watch *watch;
  DL_FOREACH (run->watches, watch) {
    if (!has_message(watch, false) || watch->message_is_stored) continue;
    watch->message->fate = MESSAGE_PENDING;
    watch->message->fault = MESSAGE_IS_SOUND;
    buffer_free(&watch->message->refusal);
  }
}

void watches_forward(Run *run) {
  Messenger *messenger = run->engine->options.messenger;
  Watch *watch, *next;
  DL_FOREACH_SAFE (run->watches, watch, next) {
    if (!has_message(watch, true)) continue;
    detach(watch);
    messenger->forward(messenger, watch, run->state.id, run->owner);
  }
}

Message *watches_collect_messages(Run *run) {
  Message *messages = nullptr;
  Watch *watch;
  DL_FOREACH (run->watches, watch)
    if (has_message(watch, true) && !must_wait(watch)) LL_APPEND(messages, watch->message);
  return messages;
}

static bool is_over(const Watch *watch, const Run *run) {
  bool halting =
      run->engine->mode == ENGINE_HALTING && (!run->state.open_attempts || run_is_foreign(run));
  // Whoever retries a detached step wants to hear how that went.
  bool retries = watch->message && watch->message->kind == MESSAGE_RETRY;
  bool settled = retries ? state_is_quiet(&run->state) : state_is_settled(&run->state);
  if (watch->wait_ms == 0 || halting || settled) return true;
  return watch->until_seq && run->state.seq >= watch->until_seq;
}

static void review(Run *run, Watch *watch) {
  const char *unusable = run->program && !run->recovering ? run->program->unusable.data : nullptr;
  bool restarts = watch->expected_input.data != nullptr;
  if (restarts && !slice_equal(buffer_slice(&watch->expected_input), run->state.input)) {
    finish(watch, WATCH_KEY_REUSED, &run->state, nullptr);
    return;
  }
  if (restarts) buffer_free(&watch->expected_input);
  run->on_trial |= !run->driven && watch->message && !run->engine->options.drives_all;
  run->driven |= restarts || watch->wait_ms > 0 || watch->message;
  if (has_message(watch, true)) return;
  if (watch->message && run->on_trial) {
    run->driven = watch->message->fate != MESSAGE_REFUSED;
    run->on_trial = false;
  }
  watch->message_is_stored = true;
  if (watch->message && watch->message->fate == MESSAGE_REFUSED)
    finish(watch, WATCH_REFUSED, nullptr, watch->message->refusal.data);
  else if (is_over(watch, run))
    finish(watch, WATCH_OK, &run->state, nullptr);
  else if (unusable)
    finish(watch, WATCH_OK, &run->state, unusable);
}

void watches_review(Run *run) {
  Watch *watch, *next;
  DL_FOREACH_SAFE (run->watches, watch, next)
    if (!must_wait(watch)) review(run, watch);
}
