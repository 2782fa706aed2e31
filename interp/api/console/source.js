// A version's files with their line numbers, and what has changed between two versions.

import { html } from "./dom.js";
import { card, count, note } from "./parts.js";

const CONTEXT_LINES = 3;
const MOST_CELLS = 4e6; // past it, the middle is shown as replaced whole

function linesOf(text) {
  return text ? text.replace(/\n$/, "").split("\n") : [];
}

// For each pair of places, how many lines the rests have in common, in order.
function commonCounts(before, after) {
  const counts = Array.from({ length: before.length + 1 }, () => new Uint32Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      counts[i][j] =
        before[i] === after[j]
          ? counts[i + 1][j + 1] + 1
          : Math.max(counts[i + 1][j], counts[i][j + 1]);
    }
  }
  return counts;
}

// A mark for each line of the comparison: " ", "-" or "+".
function marksOfMiddle(before, after) {
  const counts = before.length * after.length <= MOST_CELLS && commonCounts(before, after);
  let [marks, i, j] = ["", 0, 0];
  while (counts && i < before.length && j < after.length) {
    const mark = before[i] === after[j] ? " " : counts[i + 1][j] >= counts[i][j + 1] ? "-" : "+";
    [marks, i, j] = [marks + mark, i + (mark !== "+"), j + (mark !== "-")];
  }
  return marks + "-".repeat(before.length - i) + "+".repeat(after.length - j);
}

function marksOf(before, after) {
  const most = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < most && before[head] === after[head]) head++;
  while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const middle = (lines) => lines.slice(head, lines.length - tail);
  return " ".repeat(head) + marksOfMiddle(middle(before), middle(after)) + " ".repeat(tail);
}

function line(number, mark, text) {
  const tag = { "+": "ins", "-": "del" }[mark] ?? "span";
  return html(`${tag}.line`, { "data-number": `${number} ${mark}` }, `${text}\n`);
}

function changedLines(before, after) {
  const marks = marksOf(before, after);
  const drawn = [];
  let [i, j, leftOut] = [0, 0, 0];
  for (const [at, mark] of [...marks].entries()) {
    [i, j] = [i + (mark !== "+"), j + (mark !== "-")];
    const isNearChange = marks
      .slice(Math.max(at - CONTEXT_LINES, 0), at + CONTEXT_LINES + 1)
      .trim();
    if (isNearChange && leftOut)
      drawn.push(html("span.line.gap", {}, `${count(leftOut, "line")} unchanged\n`));
    if (isNearChange)
      drawn.push(mark === "-" ? line(i, mark, before[i - 1]) : line(j, mark, after[j - 1]));
    leftOut = isNearChange ? 0 : leftOut + 1;
  }
  return drawn;
}

function listing(name, lines) {
  const text = html("pre.source", { tabindex: 0 });
  for (const each of lines) text.append(each);
  return card(name, text);
}

export function source({ main, files }) {
  const names = [main, ...Object.keys(files).filter((name) => name !== main)];
  return names.map((name) =>
    listing(
      name,
      linesOf(files[name]).map((text, at) => line(at + 1, " ", text)),
    ),
  );
}

export function difference(before, after) {
  const names = [...new Set([...Object.keys(after.files), ...Object.keys(before.files)])];
  const changed = names.filter((name) => before.files[name] !== after.files[name]);
  const draw = (name) =>
    listing(name, changedLines(linesOf(before.files[name]), linesOf(after.files[name])));
  return changed.length ? changed.map(draw) : card("", note("They are the same."));
}
