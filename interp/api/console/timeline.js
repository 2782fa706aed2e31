// A run's journal as rows: one for each attempt or wait, with a bar, and one for each other happening.

import { parseExactly } from "./api.js";
import { html } from "./dom.js";
import { badge, code, count, describeFailure, duration, note, runLink } from "./parts.js";

const FIRST_ROWS = 50;
const LAST_ROWS = 250;

const BEGINNINGS = {
  attempt_started: "running",
  sleep_started: "waiting",
  wait_started: "waiting",
};
const PAUSES = {
  attempt_deferred: "waiting",
  attempt_pending: "pending",
  attempt_held: "held",
  attempt_interrupted: "interrupted",
};
const ENDINGS = {
  attempt_succeeded: "succeeded",
  attempt_failed: "failed",
  sleep_ended: "succeeded",
  signal_consumed: "succeeded",
};

const byWhom = (event) => `by ${event.by}${event.reason ? `: ${event.reason}` : ""}`;
const byFailure = (event) => describeFailure(event);

// Its badge, that badge's tone, and its words.
const HAPPENINGS = {
  run_started: ["started", "idle"],
  run_completed: ["completed", "forward"],
  run_compensated: ["compensated", "back"],
  run_slow: ["slow", "back", (event) => event.message],
  run_migrated: ["migrated", "held", (event) => `to ${event.version} ${byWhom(event)}`],
  rollback_started: ["rollback", "back", byFailure],
  node_failed: ["rollback", "back", (event) => `of ${event.scope} alone`],
  node_passed: ["skipped", "idle"],
  step_parked: ["dead letter", "bad", byFailure],
  step_overruled: ["failed", "bad", (event) => event.message],
  listener_failed: ["listener", "bad", byFailure],
  step_retried: ["retried", "held", (event) => event.by && byWhom(event)],
  step_skipped: ["skipped", "held", byWhom],
  cancel_requested: ["cancel", "held", byWhom],
  compensate_requested: ["compensate", "held", byWhom],
  signal_received: ["signal", "busy", (event) => event.signal],
  signal_late: ["late signal", "bad", (event) => event.signal],
  callback_received: ["callback", "busy", (event) => event.kind && byFailure(event)],
  lock_requested: ["lock", "idle", (event) => `queues for ${event.lock}`],
  lock_taken: ["lock", "idle", () => "has its turn"],
  logged: ["log", "idle", (event) => event.message],
  labelled: ["label", "idle", (event) => `${event.label}=${event.value}`],
};

function rowsOf(events) {
  const rows = [];
  const open = new Map();
  for (const event of events) {
    const track = `${event.phase ?? "action"} ${event.step}`;
    const beginning =
      event.type === "note_sent" && event.phase ? "running" : BEGINNINGS[event.type];
    const outcome = ENDINGS[event.type] ?? PAUSES[event.type];
    if (beginning || (outcome && !open.has(track))) {
      open.set(track, { event, status: beginning });
      rows.push(open.get(track));
    }
    if (outcome) {
      Object.assign(open.get(track), { ending: event, status: outcome });
      open.delete(track);
    } else if (HAPPENINGS[event.type]) {
      const [status, tone, tell] = HAPPENINGS[event.type];
      rows.push({ event, status, tone, words: tell?.(event), isMoment: true });
    }
  }
  return rows;
}

function readable(body) {
  try {
    return parseExactly(body);
  } catch {
    return body; // it is text, or has been cut
  }
}

function exchange(title, message) {
  if (!message) return null;
  const { body, ...line } = message;
  return [
    html(
      "h3",
      {},
      title,
      " ",
      html("span.mono.note", {}, line.status ?? `${line.method} ${line.service} ${line.path}`),
    ),
    body && code(readable(body)),
  ];
}

function detailsOf({ event, ending }) {
  const { request, reply, traceback } = (ending ?? event).detail ?? {};
  const payload = ending?.result ?? (event.type === "signal_received" ? event.input : event.data);
  return [
    exchange("Request", request),
    request && (exchange("Reply", reply) ?? note("There was no reply.")),
    traceback && code(traceback.join("\n")),
    payload !== undefined && code(JSON.stringify(payload, null, 2)),
  ].filter(Boolean);
}

function wordsOf({ event, ending, words }) {
  if (event.type === "note_sent") return ["child ", runLink(event.run)];
  const retry =
    ending?.type === "attempt_failed" &&
    ending.wake_at &&
    `; again in ${duration(Date.parse(ending.wake_at) - Date.parse(ending.at))}`;
  return [words, ending?.kind && describeFailure(ending), retry].filter(Boolean);
}

function drawRow(row, span) {
  const { event, ending } = row;
  const from = Date.parse(event.at) - span.start;
  const took = row.isMoment
    ? 0
    : (ending ? Date.parse(ending.at) : span.end) - Date.parse(event.at);
  const isUndone = row.status === "succeeded" && event.phase === "compensate";
  const label = isUndone ? badge("undone", "back") : badge(row.status, row.tone);
  const place = { left: `${(100 * from) / span.length}%`, width: `${(100 * took) / span.length}%` };
  const about = [
    event.phase !== "action" && event.phase,
    event.attempt > 1 && `attempt ${event.attempt}`,
  ]
    .filter(Boolean)
    .join(", ");
  const words = wordsOf(row);
  const cells = [
    html("span.note.number", { title: event.at }, `+${duration(from)}`),
    label,
    html(
      "span.what",
      {},
      html("strong", {}, event.step),
      about && html("span.note", {}, ` ${about}`),
      words.length > 0 && html("small", {}, words),
    ),
    html("span.track", {}, html(`i.${label.classList[1]}`, { style: place })),
    html("span.note.number", {}, ending && duration(took)),
  ];
  const details = detailsOf(row);
  if (!details.length) return html("li", {}, html("div.entry", {}, cells));
  return html(
    "li",
    {},
    html(
      "details",
      {},
      html("summary.entry", { "data-key": `event ${event.seq}` }, cells),
      html("div.stack", {}, details),
    ),
  );
}

// With `wholeAddress`, a long one is cut in the middle, to a link there.
export function timeline(events, wholeAddress) {
  const rows = rowsOf(events);
  const [start, end] = [Date.parse(events[0].at), Date.parse(events.at(-1).at)];
  const draw = (some) =>
    some.map((row) => drawRow(row, { start, end, length: Math.max(end - start, 1) }));
  const leftOut = wholeAddress ? rows.length - FIRST_ROWS - LAST_ROWS : 0;
  if (leftOut <= 0) return html("ol.timeline", {}, draw(rows));
  const gap = html("li.gap", {}, html("a", { href: wholeAddress }, `Show ${count(leftOut)} more`));
  return html(
    "ol.timeline",
    {},
    draw(rows.slice(0, FIRST_ROWS)),
    gap,
    draw(rows.slice(-LAST_ROWS)),
  );
}
