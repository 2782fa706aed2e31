// One run: what it is, what holds it up, its path through the saga, and its timeline.

import { actOnRun, letterButtons } from "./actions.js";
import { get, path, unless } from "./api.js";
import { diagram } from "./diagram.js";
import { html } from "./dom.js";
import {
  badge,
  button,
  card,
  code,
  count,
  describeFailure,
  duration,
  facts,
  note,
  runLink,
  sagaLink,
  statusOf,
  table,
  time,
} from "./parts.js";
import { timeline } from "./timeline.js";

const MOST_ROWS = 100;

// Each call reads only what is new.
function loaderOf(id) {
  let known = { events: [] };
  return async () => {
    const before = known;
    const news = await get(path`v1/runs/${id}/journal`, { after: before.events.length });
    if (before.run && !news.events.length) return known;
    const run = await get(path`v1/runs/${id}`);
    const isSameVersion = before.run?.version === run.version;
    const shape = isSameVersion
      ? before.shape
      : await unless([404, 422], get(path`v1/versions/${run.version}/graph`));
    const events = before.events.concat(news.events);
    if (events.length > known.events.length)
      known = { run, shape, events, signature: events.length };
    return known;
  };
}

function heading(visit, run) {
  const canCancel = !run.ended_at && (!run.failure || run.steps.some((step) => step.steers));
  const verb = canCancel ? "Cancel" : run.status === "completed" && !run.parent && "Compensate";
  const action =
    visit.mayOperate && verb && button(verb, verb, () => actOnRun(visit, run.id, verb));
  return html(
    "div.row.heading",
    {},
    html("h1", {}, run.saga, run.key && html("span.note", {}, ` ${run.key}`)),
    statusOf(run),
    action,
  );
}

function summary(run) {
  const labels = Object.entries(run.labels ?? {}).map(([name, value]) =>
    html("div.mono", {}, `${name}=${value}`),
  );
  const known = facts({
    Id: html("span.mono", {}, run.id),
    Version: sagaLink(run.saga, { version: run.version }, run.version),
    Started: time(run.created_at),
    Took: run.ended_at && duration(Date.parse(run.ended_at) - Date.parse(run.created_at)),
    Parent: run.parent && [runLink(run.parent.id), ` as ${run.parent.step}`],
    Lock: run.lock && `${run.lock.value}, ${run.lock.held ? "held" : "queued for"}`,
    Trace: run.trace_id && html("span.mono", {}, run.trace_id),
    Labels: labels.length > 0 && labels,
    Failure: run.failure && [
      run.failure.step && `${run.failure.step}: `,
      describeFailure(run.failure),
    ],
  });
  return card("", known);
}

function listOf(title, headings, steps, rowOf) {
  const more = steps.length > MOST_ROWS && note(`and ${count(steps.length - MOST_ROWS)} more`);
  return (
    steps.length > 0 && card(title, table(headings, steps.slice(0, MOST_ROWS).map(rowOf)), more)
  );
}

function letters(visit, run) {
  const rowOf = (step) => [
    [step.path, step.phase && html("span.note", {}, ` ${step.phase}`)],
    describeFailure(step.failure),
    time(step.wake_at) ?? "by an operator",
    step.child_stuck ? runLink(step.child) : letterButtons(visit, run.id, step.path),
  ];
  return listOf(
    "Dead letters",
    ["Step", "Cause", "Next try", ""],
    run.steps.filter((step) => step.status === "stuck"),
    rowOf,
  );
}

function children(run) {
  const rowOf = (step) => [step.path, badge(step.status), runLink(step.child)];
  return listOf(
    "Children",
    ["Step", "Status", "Run"],
    run.steps.filter((step) => step.child),
    rowOf,
  );
}

function draw(visit, { run, shape, events }) {
  visit.title = `${run.saga} ${run.key ?? run.id}`;
  const payloads = Object.entries({ Input: run.input, Output: run.output, Details: run.details });
  const payloadCard = ([title, value]) =>
    (value ?? null) !== null && card(title, code(JSON.stringify(value, null, 2)));
  const legend = html("p.legend", {}, badge("forward", "forward"), badge("back", "back"));
  const picture = card(
    "Path",
    shape
      ? [legend, diagram(shape, run)]
      : note("This version no longer loads, so it cannot be drawn."),
  );
  const history = card(
    "Timeline",
    timeline(events, !visit.query.all && path`#/runs/${run.id}?all=true`),
  );
  return [
    heading(visit, run),
    summary(run),
    letters(visit, run),
    html(
      "div.halves",
      {},
      picture,
      html("div.stack", {}, history, children(run), payloads.map(payloadCard)),
    ),
  ];
}

export function runPage(visit, id) {
  return visit.live(loaderOf(id), (known) => draw(visit, known), 1000);
}
