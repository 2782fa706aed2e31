// Builds elements. Text only ever becomes a text node, so nothing that users wrote is markup.

// These would turn the text around them back to front, or not be seen.
function spellOut(child) {
  const spell = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const marks = /[\p{Cc}\u202a-\u202e\u2066-\u2069](?<![\t\r\n])/gu;
  return typeof child === "string" ? child.replace(marks, spell) : child;
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children).map(spellOut));
  return element;
}

export function present(children) {
  return [children].flat(Infinity).filter((child) => child || child === 0);
}

// The tag may have classes, as in "span.badge". An attribute that is a function is a listener.
export function html(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = fill(document.createElement(name), attributes, children);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

export function svg(name, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

// Replaces what is in `region`, and keeps the focus and what was unfolded, by their data-key or href.
export function redraw(region, children) {
  const keyOf = (element) => element.dataset?.key ?? element.getAttribute("href");
  const focused = region.contains(document.activeElement) && keyOf(document.activeElement);
  const unfolded = new Map();
  for (const summary of region.querySelectorAll("summary")) {
    unfolded.set(keyOf(summary), summary.parentElement.open);
  }
  region.replaceChildren(...present(children));
  for (const summary of region.querySelectorAll("summary")) {
    summary.parentElement.open = unfolded.get(keyOf(summary)) ?? summary.parentElement.open;
  }
  if (!focused) return;
  const again = [...region.querySelectorAll("[data-key], a")].find(
    (each) => keyOf(each) === focused,
  );
  (again ?? region.closest("main"))?.focus({ preventScroll: true });
}
