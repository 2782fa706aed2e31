// A steered run. The engine tries its steps, but decides nothing of its course: it tells the
// script's `steer` each piece of news in turn, and `steer` orders visits, has them compensated or
// tried again, parks the run or ends it. A cancel or a deadline is only news too, after which it
// cannot complete.
//
// An answer is NUL-terminated entries, empty where absent: those of Hearing and Verdict, then
// an Order's for each.
#include "engine/retry.h"
#include "engine/turn.h"

#include <stdlib.h>

typedef struct {
  Slice news; // its type
  Slice changes, details;
  Slice effect, why; // present if the visit of the news has not succeeded after all
} Hearing;

typedef struct {
  Slice status; // "completed", "compensated" or "stuck"; absent while it goes on
  Slice output;
  Slice failed_visit, kind, code, message, redrive_ms;
} Verdict;

typedef struct {
  Slice number, child, phase, delay_ms, input;
} Order;

static bool take_entries(Slice *answer, Slice *entries, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!slice_next_entry(answer, &entries[i])) return false;
    if (!entries[i].size) entries[i] = ABSENT;
  }
  return true;
}

#define TAKE(answer, record)                                                                       \
  take_entries(answer, (Slice *)(record), sizeof *(record) / sizeof(Slice))

static int64_t time_after(const Turn *turn, Slice delay_ms) {
  return delay_ms.data ? turn->input->now + strtoll(delay_ms.data, nullptr, 10) : 0;
}

static Slice path_of_visit(const Turn *turn, Place machine, Slice number) {
  char *end = mempcpy(turn->path, machine.path.data, machine.path.size);
  *end++ = '[';
  end = mempcpy(end, number.data, number.size);
  *end++ = ']';
  return (Slice){turn->path, (size_t)(end - turn->path)};
}

static void give_order(Turn *turn, Place machine, const Order *order) {
  emit(turn,
       (Event){EVENT_VISIT_ORDERED, .path = path_of_visit(turn, machine, order->number),
               .phase = order->phase.data ? PHASE_COMPENSATE : PHASE_ACTION, .child = order->child,
               .input = order->input, .wake_at = time_after(turn, order->delay_ms)});
}

static Slice failed_path(const Turn *turn, Place machine, Slice number) {
  const Instance *visit =
      number.data ? state_find(turn->state, path_of_visit(turn, machine, number)) : nullptr;
  return visit && visit->children ? visit->children->path : ABSENT;
}

static void follow_verdict(Turn *turn, Place machine, const Verdict *verdict) {
  Failure failure = {(FailureKind)number_of_name(FAILURE_KIND_NAMES, verdict->kind), verdict->code,
                     verdict->message};
  if (slice_equal(verdict->status, SLICE("completed")))
    conclude(turn, verdict->output);
  else if (slice_equal(verdict->status, SLICE("stuck")))
    emit(turn, (Event){EVENT_STEP_PARKED, .path = machine.path, .phase = PHASE_ACTION,
                       .failure = failure, .wake_at = time_after(turn, verdict->redrive_ms),
                       .alert = alert_level(failure.kind)});
  else if (turn->state->failure.kind)
    end_rollback(turn, (Event){});
  else
    end_rollback(turn, (Event){.path = failed_path(turn, machine, verdict->failed_visit),
                               .failure = failure});
}

static size_t count_new_visits(Slice orders) {
  size_t count = 0;
  for (Order order; TAKE(&orders, &order);) count += order.child.data != nullptr;
  return count;
}

static void overrule(Turn *turn, const Visit *visit, const Hearing *hearing) {
  Effect effect = (Effect)number_of_name(EFFECT_NAMES, hearing->effect);
  FailureKind kind = effect == EFFECT_UNKNOWN ? FAILURE_ERROR : FAILURE_REJECTED;
  emit(turn,
       (Event){EVENT_STEP_OVERRULED, .path = visit->instance->children->path, .phase = visit->phase,
               .effect = effect, .failure = {kind, SLICE("overruled"), hearing->why}});
}

// An answer does not stand if a rollback has come before its news meanwhile, nor a verdict while
// there is news that the script has not heard.
void record_steering(Turn *turn, Place machine, Slice answer) {
  Hearing hearing;
  Verdict verdict;
  TAKE(&answer, &hearing);
  TAKE(&answer, &verdict);
  const News *news = turn->state->steering ? turn->state->steering->news : nullptr;
  if (news && news->kind == NEWS_ROLLBACK && !slice_equal(hearing.news, SLICE("rollback"))) return;
  size_t new_visits = count_new_visits(answer);
  if (new_visits && !has_room(turn, machine, new_visits)) return;
  if (news && hearing.effect.data) overrule(turn, news->visit, &hearing);
  emit(turn, (Event){EVENT_NODE_STEERED, .path = machine.path, .result = hearing.changes,
                     .output = hearing.details});
  for (Order order; TAKE(&answer, &order);) give_order(turn, machine, &order);
  if (verdict.status.data && !turn->state->steering->news) follow_verdict(turn, machine, &verdict);
}

static bool is_over(const Track *track, const Visit *visit) {
  return track->stage == STAGE_DONE || track->stage == STAGE_FAILED ||
         (visit->instance->stopped && track->stage != STAGE_OPEN);
}

static void advance_visit(Turn *turn, Place machine, const Visit *visit) {
  Place body = {machine.node->children[0], visit->instance->path};
  Place step = place_of_child(turn, body, plan_child(body.node, visit->instance->picked));
  bool has_ended = is_over(instance_track(visit->instance->children, visit->phase), visit);
  if (!has_ended && !visit->instance->stopped && has_come(turn, visit->due_at)) {
    Progress progress =
        step.node->detached ? advance(turn, step) : pursue(turn, step, visit->phase);
    has_ended = progress == SETTLED || is_over(track_of(turn, step, visit->phase), visit);
  }
  if (has_ended) emit(turn, (Event){EVENT_NODE_ENDED, .path = body.path, .phase = visit->phase});
}

void drive_steered(Turn *turn) {
  const Node *node = turn->program->plan.nodes[0].children[0];
  Place machine = {node, node->path};
  const Steering *steering = turn->state->steering;
  const Visits *visits = steering ? steering->machine->visits : nullptr;
  for (const Visit *visit = visits ? visits->queues[PHASE_ACTION] : nullptr, *next; visit;
       visit = next) {
    next = visit->next[PHASE_ACTION];
    advance_visit(turn, machine, visit);
  }
  const Track *own = track_of(turn, machine, PHASE_ACTION);
  if (own->stage == STAGE_PARKED && own->wake_at && has_come(turn, own->wake_at))
    emit(turn, (Event){EVENT_STEP_RETRIED, .path = machine.path, .phase = PHASE_ACTION});
  if (own->stage != STAGE_PARKED && (!steering || steering->news)) ask(turn, machine, QUESTION_OWN);
}
