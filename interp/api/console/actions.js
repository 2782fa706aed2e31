// What an operator can do. Each action asks first, in a dialog, for who does it and why.

import { parseExactly, path, request } from "./api.js";
import { html } from "./dom.js";
import { button, field, form, note } from "./parts.js";

const ON_A_RUN = {
  Retry: "Tries it again, with fresh retries.",
  Skip: "Counts the step as done, and sends nothing. Going forward, the data is its result.",
  Cancel: "Stops the run, and rolls it back.",
  Compensate: "Rolls this completed run back.",
};

function ask(visit, { verb, subject, words, fields = [], needsReason, send }) {
  async function submit({ by, reason, ...more }) {
    localStorage.setItem("by", by);
    await send({ by: by || "console", reason: reason || undefined }, more);
    dialog.close();
    await visit.refresh();
  }
  const content = [
    html("h2", { id: "dialog-title" }, `${verb} ${subject}`),
    note(words),
    field("Reason", html("input", { name: "reason", required: needsReason, autocomplete: "off" })),
    field("Your name", html("input", { name: "by", value: localStorage.getItem("by") })),
    fields,
    html(
      "div.row.ends",
      {},
      button("Back", "back", () => dialog.close()),
      html("button.primary", {}, verb),
    ),
  ];
  const dialog = html(
    "dialog",
    { "aria-labelledby": "dialog-title", close: () => dialog.remove() },
    form("form.stack", submit, content),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function post(target, body) {
  return request("POST", target, JSON.stringify(body));
}

export function actOnRun(visit, id, verb, step) {
  const latest = html(
    "label.row",
    {},
    html("input", { type: "checkbox", name: "latest" }),
    "First move it to the saga's newest version",
  );
  const fields = [
    field("Data, as JSON (optional)", html("textarea", { name: "data", rows: 2 })),
    verb === "Retry" && latest,
  ];
  function send(signed, more) {
    const data = more.data.trim() ? parseExactly(more.data) : undefined;
    return post(path`v1/runs/${id}/${verb.toLowerCase()}`, {
      ...signed,
      step,
      data,
      latest: more.latest && true,
    });
  }
  ask(visit, {
    verb,
    subject: step ?? "this run",
    words: ON_A_RUN[verb],
    fields,
    needsReason: verb === "Skip",
    send,
  });
}

export function letterButtons(visit, id, step) {
  const buttonFor = (verb) =>
    button(verb, `${verb} ${id} ${step}`, () => actOnRun(visit, id, verb, step));
  return visit.mayOperate && html("span.row.ends", {}, ["Retry", "Skip"].map(buttonFor));
}

export function actOnService(visit, name, verb) {
  const words =
    verb === "Pause" ? "Holds its calls, spending no retries." : "Lets its held calls go on.";
  ask(visit, {
    verb,
    subject: name,
    words,
    send: (signed) => post(path`v1/services/${name}/${verb.toLowerCase()}`, signed),
  });
}

export function replay(visit, subject, filter, started) {
  const rate = html("input", { name: "rate", type: "number", min: 1, value: 100, required: true });
  async function send(signed, more) {
    started(
      await post("v1/dead-letters/replay", { ...signed, ...filter, rate: Number(more.rate) }),
    );
  }
  const words = "Retries each one that is parked now. It goes on if you leave this page.";
  ask(visit, { verb: "Replay", subject, words, fields: field("How many a second", rate), send });
}
