// Draws a saga's shape from top to bottom, bare or with the path that a run has taken.
//
// Between two nodes one arrow goes down, coloured once the run has come that way, and one goes up,
// shown once its rollback has. The rounds of a loop share one drawing.

import { html } from "./dom.js";
import { badge, count, duration, toneOf } from "./parts.js";

const WORST_FIRST = [
  "stuck",
  "failed",
  "compensating",
  "held",
  "paused",
  "running",
  "waiting",
  "confirming",
  "compensated",
];
const MOST_VISITS = 40;

// For each node's path, with no numbers in it: its own steps, and whether the run has been in it.
function indexOf(run) {
  const nodes = new Map();
  for (const step of run?.steps ?? []) {
    let pattern = step.path.replace(/\[\d+\]/g, "");
    for (let isOwn = true; pattern; isOwn = false, pattern = pattern.replace(/\.?[^.]*$/, "")) {
      if (!nodes.has(pattern)) nodes.set(pattern, { own: [], inside: [] });
      const node = nodes.get(pattern);
      (isOwn ? node.own : node.inside).push(step);
      node.isReached ||= step.status !== "skipped";
      node.isUndone ||= step.phase === "compensate";
    }
  }
  return (pattern) => nodes.get(pattern) ?? { own: [], inside: [] };
}

function describe(shape) {
  const kinds = {
    each: `each, ${shape.concurrency} at a time`,
    child: `child ${shape.saga}`,
    wait: `wait for ${shape.signals?.join(" or ")}`,
    step: "",
  };
  const words = [
    kinds[shape.kind] ?? shape.kind,
    shape.duration && duration(shape.duration),
    ...shape.has.filter((name) => name !== "compensate"),
    shape.kind === "step" && !shape.has.includes("compensate") && "no compensator",
    shape.optional && "optional",
  ];
  return words.filter(Boolean).join(" · ");
}

function statusesOf(steps) {
  const counts = Map.groupBy(steps, (step) => step.status);
  return [...counts].map(([status, all]) =>
    badge(steps.length > 1 ? `${count(all.length)} ${status}` : status, toneOf(status)),
  );
}

function box(name, about, steps, ...more) {
  const status =
    WORST_FIRST.find((each) => steps.some((step) => step.status === each)) ?? steps[0]?.status;
  const title = html("div.row", {}, html("strong", {}, name), statusesOf(steps));
  return html(
    `div.node.${toneOf(status)}`,
    { "data-node": name },
    title,
    about && html("small", {}, about),
    more,
  );
}

function link(isTaken, isTakenBack) {
  return html(
    "div.link",
    { "aria-hidden": "true" },
    html(`i.down.${isTaken ? "forward" : "idle"}`, {}),
    isTaken && isTakenBack && html("i.up.back", {}),
  );
}

// `isUndone` says that the rollback has come to something before these.
function column(shapes, prefix, at, isUndone) {
  return shapes.map((shape) => {
    const drawn = [
      link(at(prefix + shape.name).isReached, isUndone),
      node(shape, prefix + shape.name, at, isUndone),
    ];
    isUndone ||= at(prefix + shape.name).isUndone;
    return drawn;
  });
}

function trail(steps) {
  const chip = (step) =>
    html("li", {}, badge(step.path.replace(/^.*\]\./, ""), toneOf(step.status)));
  const more =
    steps.length > MOST_VISITS &&
    html("li.note", {}, `${count(steps.length - MOST_VISITS)} earlier`);
  return (
    steps.length > 0 &&
    html(
      "ol.trail",
      { "aria-label": "Visits, in order" },
      more,
      steps.slice(-MOST_VISITS).map(chip),
    )
  );
}

function outlined(state, path, at) {
  const routes = state.routes.map((route) =>
    html("small", {}, `→ ${route.to}`, route.label && ` (${route.label})`),
  );
  return box(state.name, state.about, at(`${path}.${state.name}`).own, routes);
}

function insideOf(shape, path, at, isUndone) {
  if (shape.outline)
    return html(
      "div.states",
      {},
      shape.outline.map((state) => outlined(state, path, at)),
    );
  if (shape.kind === "machine")
    return html(
      "div.states",
      {},
      shape.children.map((child) => node(child, `${path}.${child.name}`, at, isUndone)),
    );
  if (shape.kind !== "parallel" && shape.kind !== "choice")
    return html("div.column", {}, column(shape.children, `${path}.`, at, isUndone));
  return html(
    "div.branches",
    {},
    shape.children.map((child) =>
      html("div.column", {}, column([child], `${path}.`, at, isUndone)),
    ),
  );
}

function node(shape, path, at, isUndone) {
  const { own, inside } = at(path);
  if (!shape.children) return box(shape.name, describe(shape), own);
  const title = html(
    "div.row",
    {},
    html("strong", {}, shape.name),
    html("small", {}, describe(shape)),
    statusesOf(own),
  );
  return html(
    "div.group",
    {},
    title,
    shape.kind === "machine" && trail(inside),
    insideOf(shape, path, at, isUndone),
  );
}

export function diagram(shape, run) {
  const hasCompleted = run?.status === "completed";
  const isUndone = run?.status === "compensated";
  const start = html(
    `div.end.${isUndone ? "back" : run ? "forward" : "idle"}`,
    {},
    isUndone ? "rolled back" : "start",
  );
  const end = html(
    `div.end.${hasCompleted ? "forward" : "idle"}`,
    {},
    hasCompleted ? "completed" : "end",
  );
  const nodes = column(shape.children, "", indexOf(run), isUndone);
  return html(
    "div.scrolls",
    { tabindex: 0, role: "group", "aria-label": "Diagram" },
    html("div.column.diagram", {}, start, nodes, link(hasCompleted), end),
  );
}
