// The first page: how runs and services have fared in the last ten minutes, and what is stored.

import { actOnService } from "./actions.js";
import { get, withQuery } from "./api.js";
import { chart, sum } from "./charts.js";
import { html } from "./dom.js";
import { overviewOfAll } from "./nodes.js";
import { badge, button, card, count, duration, note, sagaLink, STATUSES, table } from "./parts.js";

const RECENT_SLOTS = 12;

function tile(title, figure, words, picture) {
  return html(
    "section.card.tile",
    {},
    html("h2", {}, title),
    html("p.figure", {}, figure),
    note(words),
    picture,
  );
}

function percent(share) {
  return `${Number((100 * share).toFixed(1))}%`;
}

function perSecond(number, slots, overview) {
  return Number(((number * 1000) / (slots * overview.slot_ms)).toPrecision(3)).toLocaleString("en");
}

function rateTile(overview) {
  const recent = sum(overview.started.slice(-RECENT_SLOTS));
  const describe = (top) => `${perSecond(top, 1, overview)} a second`;
  const picture = chart("Runs started", [{ values: overview.started, tone: "busy" }], describe);
  return tile(
    "Runs started",
    `${perSecond(recent, RECENT_SLOTS, overview)} a second`,
    `${count(recent)} in the last minute`,
    picture,
  );
}

function latencyTile(overview) {
  const asNumbers = (values) => values.map((value) => value && Number(value.rawJSON ?? value));
  const [medians, tails] = [asNumbers(overview.p50_ms), asNumbers(overview.p99_ms)];
  const latest = medians.findLastIndex((value) => value !== null);
  const series = [
    { values: tails, tone: "held", isLine: true },
    { values: medians, tone: "busy", isLine: true },
  ];
  const words =
    latest < 0 ? "no run has ended" : `median, waits aside; 99% within ${duration(tails[latest])}`;
  return tile(
    "Latency",
    latest < 0 ? "–" : duration(medians[latest]),
    words,
    chart("Latency", series, duration),
  );
}

function rollbackTile({ completed, compensated }) {
  const ended = sum(completed) + sum(compensated);
  const shares = compensated.map((number, at) => (number ? number / (number + completed[at]) : 0));
  const picture = chart("Rolled back", [{ values: shares, tone: "back" }], percent);
  const words = `${count(sum(compensated))} of ${count(ended, "ended run")}`;
  return tile("Rolled back", ended ? percent(sum(compensated) / ended) : "–", words, picture);
}

function lettersTile(overview, letters) {
  const oldest = Math.min(...letters.causes.map((cause) => Date.parse(cause.oldest_at)));
  const words = letters.total
    ? `the oldest for ${duration(Date.parse(overview.at) - oldest)}`
    : "nothing is parked";
  const picture = chart(
    "Steps parked",
    [{ values: overview.parked, tone: "bad" }],
    (top) => `${count(top)} newly parked`,
  );
  return tile(
    "Dead letters",
    html("a", { href: "#/dead-letters" }, count(letters.total)),
    words,
    picture,
  );
}

function serviceCard(visit, service, overview) {
  const quiet = overview.started.map(() => 0);
  const { calls = quiet, failures = quiet } =
    overview.services.find(({ name }) => name === service.name) ?? {};
  const series = [
    { values: calls, tone: "forward" },
    { values: failures, tone: "bad" },
  ];
  const verb = service.status === "paused" ? "Resume" : "Pause";
  return html(
    "div.service",
    {},
    html(
      "div.row",
      {},
      html("h3", {}, service.name),
      badge(service.status),
      visit.mayOperate &&
        button(verb, `service ${service.name}`, () => actOnService(visit, service.name, verb)),
    ),
    note(
      count(sum(calls), "call"),
      sum(failures) > 0 && `, ${percent(sum(failures) / sum(calls))} failed`,
    ),
    chart(`Calls to ${service.name}`, series, (top) => `${perSecond(top, 1, overview)} a second`),
  );
}

export function talliesOf(overview, saga) {
  return STATUSES.map((status) => {
    const tally = overview.runs.find((each) => each.saga === saga && each.status === status);
    const href = withQuery("#/runs", { saga, status });
    return tally
      ? html(status === "stuck" ? "a.bad" : "a", { href }, count(tally.count))
      : html("span.note", {}, 0);
  });
}

function draw(visit, [overview, letters, { services }]) {
  const sagas = [...new Set(overview.runs.map((tally) => tally.saga))];
  const rows = sagas.map((saga) => [sagaLink(saga), ...talliesOf(overview, saga)]);
  const stored = rows.length
    ? table(["Saga", ...STATUSES.map((status) => `#${status}`)], rows)
    : note("No run has started yet.");
  const isIdle = (service) => !overview.services.some(({ name }) => name === service.name);
  const rank = (service) => (service.status === "ok" ? 1 + isIdle(service) : 0);
  services.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  return [
    html(
      "div.tiles",
      {},
      rateTile(overview),
      latencyTile(overview),
      rollbackTile(overview),
      lettersTile(overview, letters),
    ),
    card("Stored runs", stored),
    overview.nodes.length > 0 &&
      card(
        "Nodes",
        table(
          ["Name", "Role", "Id"],
          overview.nodes.map((node) => [
            node.name,
            badge(node.role, node.role === "serving" ? "forward" : "held"),
            html("span.mono", {}, node.id),
          ]),
        ),
      ),
    services.length > 0 &&
      card(
        "Services",
        html(
          "div.services",
          {},
          services.map((each) => serviceCard(visit, each, overview)),
        ),
      ),
  ];
}

export async function overviewPage(visit) {
  visit.title = "Overview";
  const load = () =>
    Promise.all([overviewOfAll(), get("v1/dead-letters", { limit: 1 }), get("v1/services")]);
  return [html("h1", {}, visit.title), await visit.live(load, (data) => draw(visit, data))];
}
