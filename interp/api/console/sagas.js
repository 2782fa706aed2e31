// The deployed sagas; and of one, its diagram, source and versions, and a form that starts a run.

import { get, keyHeader, path, request, unless, withQuery } from "./api.js";
import { diagram } from "./diagram.js";
import { html } from "./dom.js";
import { talliesOf } from "./overview.js";
import {
  badge,
  card,
  count,
  field,
  form,
  note,
  sagaLink,
  select,
  STATUSES,
  table,
  time,
} from "./parts.js";
import { difference, source } from "./source.js";

export async function sagasPage(visit) {
  visit.title = "Sagas";
  const { sagas } = await get("v1/sagas", { retired: "true" });
  const rowOf = (saga) => [
    html("span.row", {}, sagaLink(saga.name), saga.retired && badge("retired")),
    html("span.mono", {}, saga.version),
    time(saga.deployed_at),
    ...talliesOf(visit.overview, saga.name),
  ];
  const headings = ["Saga", "Version", "Deployed", ...STATUSES.map((status) => `#${status}`)];
  return [
    html("h1", {}, visit.title),
    card("", sagas.length ? table(headings, sagas.map(rowOf)) : note("No saga is deployed.")),
  ];
}

const bundleOf = (version) => get(path`v1/versions/${version}`);
const shapeOf = (version) => get(path`v1/versions/${version}/graph`);

function comparisonForm({ name, versions, version }, from) {
  const choices = versions.map((each) => [each.version, each.version]);
  const submit = (fields) =>
    (location.hash = withQuery(path`#/sagas/${name}`, { tab: "versions", ...fields }));
  const fields = [
    field("Changes from", select("from", choices, from)),
    field("To", select("version", choices, version)),
  ];
  return card("", form("form.filters", submit, fields, html("button", {}, "Compare")));
}

async function versionsTab(saga, query) {
  const { name, versions, version } = saga;
  const from = query.from ?? versions.find((each) => each.version === version)?.replaced;
  const rowOf = (each) => [
    html(
      "span.row.mono",
      {},
      sagaLink(name, { tab: "source", version: each.version }, each.version),
      each.current && badge("current"),
    ),
    time(each.deployed_at),
    count(each.live_runs),
    each.replaced &&
      sagaLink(
        name,
        { tab: "versions", version: each.version, from: each.replaced },
        "What changed",
      ),
  ];
  const list = card("", table(["Version", "Deployed", "#Live runs", ""], versions.map(rowOf)));
  const changes = from && difference(...(await Promise.all([from, version].map(bundleOf))));
  return [versions.length > 1 && comparisonForm(saga, from), changes, list];
}

// The input goes as it is typed, so no number is rounded.
async function startTab({ name, current }) {
  if (!current) return card("", note("This saga is not deployed, so it takes no new runs."));
  const { example = {} } = await shapeOf(current);
  async function start({ key, input }) {
    const run = await request("POST", path`v1/sagas/${name}/runs`, input, keyHeader(key.trim()));
    location.hash = path`#/runs/${run.id}`;
  }
  const fields = [
    field(
      "Business key (optional; one key makes one run)",
      html("input", { name: "key", autocomplete: "off" }),
    ),
    field(
      "Input, as JSON",
      html(
        "textarea",
        { name: "input", rows: 12, spellcheck: "false" },
        JSON.stringify(example, null, 2),
      ),
    ),
    html(
      "div.row",
      {},
      html("button.primary", {}, "Start the run"),
      note("It calls the real services, on the current version."),
    ),
  ];
  return card("", form("form.stack", start, fields));
}

const TABS = {
  diagram: ["Diagram", async ({ version }) => card("", diagram(await shapeOf(version)))],
  source: ["Source", async ({ version }) => source(await bundleOf(version))],
  versions: ["Versions", versionsTab],
  start: ["Start a run", startTab],
};

export async function sagaPage(visit, name) {
  visit.title = name;
  const { query } = visit;
  const { versions = [] } = (await unless([404], get(path`v1/sagas/${name}/versions`))) ?? {};
  const current = versions.find((each) => each.current)?.version;
  const version = query.version ?? current ?? versions[0]?.version;
  if (!version)
    throw new Error(
      `The saga '${name}' has never been deployed. Each of its runs has a link to its own version.`,
    );
  const chosen = Object.hasOwn(TABS, query.tab) ? query.tab : "diagram";
  const tabs = Object.entries(TABS).map(([tab, [words]]) => {
    const href = withQuery(path`#/sagas/${name}`, { tab, version: query.version });
    return html("a", { href, "aria-current": tab === chosen && "page" }, words);
  });
  return [
    html(
      "div.row.heading",
      {},
      html("h1", {}, name),
      html("span.mono.note", {}, version),
      version === current && badge("current"),
    ),
    html(
      "nav.tabs",
      { "aria-label": "Views" },
      tabs,
      html("a", { href: withQuery("#/runs", { saga: name }) }, "Runs"),
    ),
    await TABS[chosen][1]({ name, versions, version, current }, query),
  ];
}
