// The list of runs, and its search.

import { get, path, unless, withQuery } from "./api.js";
import { html } from "./dom.js";
import {
  card,
  describeFailure,
  duration,
  field,
  form,
  note,
  runLink,
  sagaLink,
  select,
  STATUSES,
  statusOf,
  table,
  time,
} from "./parts.js";

// One box takes an id, a business key or a label.
async function search({ q, ...filters }) {
  if (!q) return get("v1/runs", filters);
  const [byKey, byLabel, byId] = await Promise.all([
    get("v1/runs", { ...filters, key: q }),
    /^[^=]+=/.test(q) && get("v1/runs", { ...filters, slow: "", label: q }),
    /^[\da-f-]{36}$/i.test(q) && unless([404], get(path`v1/runs/${q}`)),
  ]);
  const found = [byId || [], byKey.runs, byLabel.runs ?? []].flat();
  return {
    runs: [...new Map(found.map((run) => [run.id, run])).values()],
    next: byLabel.next ?? byKey.next,
  };
}

function timeInput(name, stamp) {
  const value = stamp && new Date(stamp).toLocaleString("sv").replace(" ", "T");
  return html("input", { name, type: "datetime-local", step: 1, value });
}

function filterForm(query, sagas) {
  function submit({ q, since, until, ...others }) {
    const inUtc = (local) => local && new Date(local).toISOString();
    location.hash = withQuery("#/runs", {
      q: q.trim(),
      ...others,
      since: inUtc(since),
      until: inUtc(until),
    });
  }
  const choices = (values) => [["", "any"], ...values.map((value) => [value, value])];
  return form(
    "form.filters",
    submit,
    field(
      "Id, business key, or label=value",
      html("input", { name: "q", type: "search", value: query.q }),
    ),
    field("Saga", select("saga", choices(sagas), query.saga)),
    field("Status", select("status", choices(STATUSES), query.status)),
    field("Started from", timeInput("since", query.since)),
    field("Started before", timeInput("until", query.until)),
    html(
      "label.row",
      {},
      html("input", {
        type: "checkbox",
        name: "slow",
        value: "true",
        checked: Boolean(query.slow),
      }),
      "Slow",
    ),
    html("button.primary", {}, "Search"),
  );
}

function rowOf(run) {
  const failure = run.steps.find((step) => step.status === "stuck")?.failure ?? run.failure;
  const took = run.ended_at && duration(Date.parse(run.ended_at) - Date.parse(run.created_at));
  const trouble =
    failure && html("span.cut", { title: describeFailure(failure) }, describeFailure(failure));
  return [
    runLink(run.id),
    sagaLink(run.saga),
    statusOf(run),
    html("span.cut", {}, run.key),
    time(run.created_at),
    took,
    trouble,
  ];
}

export function pager(address, query, next) {
  return html(
    "nav.row.ends",
    { "aria-label": "More" },
    query.after && html("a", { href: withQuery(address, { ...query, after: "" }) }, "First page"),
    next && html("a", { href: withQuery(address, { ...query, after: next }) }, "Next page"),
  );
}

export async function runsPage(visit) {
  visit.title = "Runs";
  const { query } = visit;
  const sagas = new Set(
    [...visit.overview.runs.map((tally) => tally.saga), query.saga].filter(Boolean),
  );
  const headings = ["Id", "Saga", "Status", "Key", "Started", "#Took", "Failure"];
  const draw = ({ runs, next }) => [
    card("", runs.length ? table(headings, runs.map(rowOf)) : note("No run matches.")),
    pager("#/runs", query, next),
  ];
  return [
    html("h1", {}, visit.title),
    card("", filterForm(query, [...sagas])),
    await visit.live(() => search(query), draw, 3000),
  ];
}
