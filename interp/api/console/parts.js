// The small pieces that every page is made of.

import { path, withQuery } from "./api.js";
import { html } from "./dom.js";

const TONES = {
  forward: "completed confirmed ok succeeded current",
  back: "compensated compensating slow",
  busy: "running waiting confirming",
  bad: "stuck failed failing",
  held: "held paused",
};

export const STATUSES = ["running", "waiting", "compensating", "stuck", "completed", "compensated"];

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(status)) ?? "idle";
}

export function badge(status, tone = toneOf(status)) {
  return html(`span.badge.${tone}`, {}, status);
}

export function statusOf(run) {
  return html("span.badges", {}, badge(run.status), run.slow && badge("slow"));
}

export function count(number, noun) {
  const digits = number.toLocaleString("en");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

export function duration(milliseconds) {
  const units = [
    ["d", 864e5],
    ["h", 36e5],
    ["min", 6e4],
    ["s", 1e3],
    ["ms", 1],
  ];
  const [unit, size] = units.find(([, least]) => milliseconds >= least) ?? units.at(-1);
  return `${Number((milliseconds / size).toFixed(1))}\u00a0${unit}`;
}

// In the reader's zone. Its title has it as it is stored.
export function time(stamp) {
  return (
    stamp && html("time", { datetime: stamp, title: stamp }, new Date(stamp).toLocaleString("sv"))
  );
}

export function describeFailure({ kind, code, message }) {
  const what = code && code !== kind ? `${kind ?? "failed"} (${code})` : kind;
  return [what, message !== code && message].filter(Boolean).join(": ");
}

export function runLink(id) {
  return html("a.mono", { href: path`#/runs/${id}` }, id);
}

export function sagaLink(name, query = {}, words = name) {
  return html("a", { href: withQuery(path`#/sagas/${name}`, query) }, words);
}

export function card(title, ...children) {
  return html("section.card", {}, title && html("h2", {}, title), children);
}

export function note(...words) {
  return html("p.note", {}, words);
}

export function code(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return html("pre", { tabindex: 0 }, text);
}

// A heading that starts with "#" is of numbers.
export function table(headings, rows) {
  const cell = (tag, content, column) =>
    html(headings[column].startsWith("#") ? `${tag}.number` : tag, {}, content);
  const head = html(
    "tr",
    {},
    headings.map((heading, at) => cell("th", heading.replace("#", ""), at)),
  );
  const body = rows.map((row) =>
    html(
      "tr",
      {},
      row.map((content, at) => cell("td", content, at)),
    ),
  );
  return html(
    "div.scrolls",
    {},
    html("table", {}, html("thead", {}, head), html("tbody", {}, body)),
  );
}

// Those without a value are left out.
export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return html(
    "dl",
    {},
    given.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );
}

export function field(label, control) {
  return html("label", {}, html("span", {}, label), control);
}

export function select(name, choices, chosen) {
  const option = ([value, words]) =>
    html("option", { value: value || true, selected: value === (chosen ?? "") }, words);
  return html("select", { name }, choices.map(option));
}

export function button(words, key, click) {
  return html("button", { type: "button", "data-key": key, click }, words);
}

// Calls `submit` with its fields, once at a time, and shows what that throws.
export function form(tag, submit, ...children) {
  const complaint = html("p.complaint", { role: "alert" });
  let isBusy = false;
  async function onSubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      complaint.textContent = "";
      await submit(Object.fromEntries(new FormData(event.target)));
    } catch (problem) {
      complaint.textContent = problem.message;
    }
    isBusy = false;
  }
  return html(tag, { submit: onSubmit }, children, complaint);
}
