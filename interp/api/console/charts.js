// Small charts of a series, oldest first. A null is a slot with nothing to measure.

import { html, svg } from "./dom.js";

const WIDTH = 240;
const HEIGHT = 56;

export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

function drawSeries({ values, tone, isLine }, top) {
  const step = WIDTH / values.length;
  const heightOf = (value) => Math.max(((HEIGHT - 3) * value) / top, 1.5);
  const strokes = values.map((value, at) => {
    if (value === null || (!isLine && !value)) return "";
    const [x, y] = [at * step, HEIGHT - heightOf(value)];
    if (!isLine) return `M${x} ${HEIGHT}V${y}h${step * 0.8}V${HEIGHT}z`;
    return `${at && values[at - 1] !== null ? "L" : "M"}${x} ${y}h${step / 2}`;
  });
  return svg("path", { class: `${isLine ? "line" : "bars"} ${tone}`, d: strokes.join("") });
}

// Later series are drawn over earlier ones. `describe` puts the highest value into words.
export function chart(name, series, describe) {
  const top = Math.max(...series.flatMap(({ values }) => values));
  const peak = top ? `peak ${describe(top)}` : "none";
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
  const picture = svg(
    "svg",
    { ...frame, role: "img", "aria-label": `${name}: ${peak}` },
    series.map((each) => drawSeries(each, top || 1)),
  );
  return html(
    "figure.chart",
    {},
    picture,
    html("figcaption", {}, html("span", {}, "10 min ago"), html("span", {}, peak)),
  );
}
