// The console's frame: its addresses, the token, the theme, and the polling that keeps a page live.
//
// A page is a function of a Visit that gives its content. Its whole state is in the address.

import { get, token, withQuery } from "./api.js";
import { html, present, redraw } from "./dom.js";
import { lettersPage } from "./letters.js";
import { overviewPage } from "./overview.js";
import { card, field, form, note } from "./parts.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { sagaPage, sagasPage } from "./sagas.js";

const PAGES = [
  [/^\/?$/, overviewPage],
  [/^\/runs$/, runsPage],
  [/^\/runs\/(.+)$/, runPage],
  [/^\/dead-letters$/, lettersPage],
  [/^\/sagas$/, sagasPage],
  [/^\/sagas\/(.+)$/, sagaPage],
];

const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
let current;

function isBeingSelected(region) {
  const selection = getSelection();
  return !selection.isCollapsed && region.contains(selection.anchorNode);
}

class Visit {
  constructor(query) {
    this.query = query;
    this.title = "";
    this.mayOperate = false;
    this.refreshers = [];
  }

  // Gives an element that is drawn again whenever what `load` gives has changed.
  async live(load, draw, everyMs = 2000) {
    const region = html("div.stack", {});
    let drawn;
    const refresh = async () => {
      const data = await load();
      const signature = data.signature ?? JSON.stringify(data);
      if (signature === drawn || isBeingSelected(region)) return;
      drawn = signature;
      redraw(region, draw(data));
    };
    await refresh();
    this.refreshers.push(refresh);
    this.poll(refresh, everyMs);
    return region;
  }

  poll(refresh, everyMs) {
    setTimeout(async () => {
      if (this !== current) return;
      if (!document.hidden) await this.attempt(refresh);
      this.poll(refresh, everyMs);
    }, everyMs);
  }

  async attempt(refresh) {
    try {
      await refresh();
      trouble.hidden = true;
    } catch (problem) {
      if (this !== current) return;
      if (problem.status === 401) return show();
      trouble.textContent = `This page is not up to date: ${problem.message}`;
      trouble.hidden = false;
    }
  }

  refresh() {
    return Promise.all(this.refreshers.map((refresh) => this.attempt(refresh)));
  }
}

function signInPage(visit) {
  visit.title = "Sign in";
  async function signIn(fields) {
    token.set(fields.token.trim());
    try {
      await get("v1/services");
    } catch (problem) {
      token.forget();
      throw problem.status === 401 || /[^!-~]/.test(fields.token.trim())
        ? new Error("That is not this server's token.")
        : problem;
    }
    await show();
  }
  const input = html("input", { name: "token", type: "password", required: true, autofocus: true });
  const fields = [field("Token", input), html("button.primary", {}, "Sign in")];
  const words = note("This server needs its token. It is kept until you close this tab.");
  return html(
    "div.narrow",
    {},
    card("", html("h1", {}, "Sign in"), words, form("form.stack", signIn, fields)),
  );
}

async function contentOf(visit, address) {
  const [pattern, page] = PAGES.find(([each]) => each.test(address)) ?? [];
  try {
    if (!page) throw new Error("There is no such page.");
    visit.overview = await get("v1/overview");
    visit.mayOperate = visit.overview.may_operate;
    return await page(visit, ...pattern.exec(address).slice(1).map(decodeURIComponent));
  } catch (problem) {
    visit.refreshers = null;
    if (problem.status === 401) return signInPage(visit);
    visit.title = "Cannot show this";
    return [html("h1", {}, visit.title), card("", note(problem.message))];
  }
}

async function show() {
  const [address, query] = location.hash.slice(1).split(/\?(.*)/);
  const visit = new Visit(Object.fromEntries(new URLSearchParams(query)));
  current = visit;
  main.ariaBusy = "true";
  const content = await contentOf(visit, address);
  if (visit !== current) return;
  if (!visit.refreshers) current = null;
  document.querySelector("dialog")?.close();
  main.replaceChildren(...present(content));
  main.ariaBusy = "false";
  trouble.hidden = true;
  document.title = `${visit.title} · Skald`;
  document.getElementById("sign-out").hidden = !token.get();
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${address.split("/")[1] ?? ""}` ? "page" : null;
  }
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

function setUpTheme() {
  const root = document.documentElement;
  const isDark = () =>
    (root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) ===
    "dark";
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  document.getElementById("theme").addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  });
}

function setUpSearch() {
  const search = document.getElementById("search");
  search.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = withQuery("#/runs", { q: search.elements.q.value.trim() });
    search.reset();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
    event.preventDefault();
    search.elements.q.focus();
  });
}

document.getElementById("skip").addEventListener("click", () => main.focus());
document.getElementById("sign-out").addEventListener("click", () => {
  token.forget();
  show();
});
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  show();
});
setUpTheme();
setUpSearch();
show();
