// Dead letters, by cause and one by one, and the progress of a replay.

import { letterButtons, replay } from "./actions.js";
import { get, path, request, unless, withQuery } from "./api.js";
import { html } from "./dom.js";
import {
  button,
  card,
  count,
  describeFailure,
  note,
  runLink,
  sagaLink,
  table,
  time,
} from "./parts.js";
import { pager } from "./runs.js";

const ADDRESS = "#/dead-letters";

function filterOf({ saga, step, kind, code }) {
  return { saga, step, kind, code };
}

function replayButton(visit, words, number, filter) {
  const started = ({ id }) =>
    (location.hash = withQuery(ADDRESS, { ...filterOf(visit.query), replay: id }));
  const click = () => replay(visit, count(number, "dead letter"), filter, started);
  return visit.mayOperate && button(words, `replay ${JSON.stringify(filter)}`, click);
}

function stepOf(letter) {
  return [letter.step, html("span.note", {}, ` ${letter.phase}`)];
}

function causesCard(visit, causes) {
  const rowOf = (cause) => [
    html("a", { href: withQuery(ADDRESS, filterOf(cause)) }, count(cause.count)),
    sagaLink(cause.saga),
    stepOf(cause),
    describeFailure(cause),
    time(cause.oldest_at),
    html("span.row.ends", {}, replayButton(visit, "Replay", cause.count, filterOf(cause))),
  ];
  return card(
    "By cause",
    table(["#Count", "Saga", "Step", "Cause", "Oldest", ""], causes.map(rowOf)),
  );
}

function lettersCard(visit, letters) {
  const rowOf = (letter) => [
    runLink(letter.run),
    letter.saga,
    stepOf(letter),
    letter.code,
    time(letter.redrive_at) ?? "by an operator",
    letterButtons(visit, letter.run, letter.step),
  ];
  return card(
    "Oldest run first",
    table(["Run", "Saga", "Step", "Code", "Next try", ""], letters.map(rowOf)),
  );
}

function progressCard(visit, progress) {
  const { id, total, settled, stuck, pending, finished } = progress;
  const done = settled + stuck + pending + progress.passed_over;
  const stop = () => visit.attempt(() => request("DELETE", path`v1/dead-letters/replay/${id}`));
  const words = `${count(done)} of ${count(total)}: ${count(settled)} settled, ${count(stuck)} stuck again, ${count(pending)} still under way`;
  const bar = html("progress", { max: Math.max(total, 1), value: done, "aria-label": "Replayed" });
  return card(
    finished ? "The replay has finished" : "Replaying",
    bar,
    html("div.row", {}, note(words), !finished && visit.mayOperate && button("Stop", "stop", stop)),
  );
}

function draw(visit, [page, progress]) {
  const filter = filterOf(visit.query);
  const isFiltered = Object.values(filter).some(Boolean);
  const showAll = isFiltered && html("a", { href: ADDRESS }, "Show every cause");
  const hasAny = page.dead_letters.length > 0;
  return [
    html(
      "div.row.heading",
      {},
      html("h1", {}, visit.title),
      showAll,
      page.total > 0 && replayButton(visit, "Replay all", page.total, filter),
    ),
    progress && progressCard(visit, progress),
    hasAny && page.causes && causesCard(visit, page.causes),
    hasAny
      ? lettersCard(visit, page.dead_letters)
      : card("", note(isFiltered ? "No dead letter matches." : "There are no dead letters.")),
    pager(ADDRESS, visit.query, page.next),
  ];
}

export function lettersPage(visit) {
  visit.title = "Dead letters";
  const { replay: id, ...query } = visit.query;
  const load = () =>
    Promise.all([
      get("v1/dead-letters", query),
      id && unless([404], get(path`v1/dead-letters/replay/${id}`)),
    ]);
  return visit.live(load, (data) => draw(visit, data), id ? 1000 : 3000);
}
