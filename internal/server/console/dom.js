// Builds the page. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | EventListener>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes A function listens for the event that its name gives after "on".
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Leaves equal text alone, so that a selection survives and nothing is announced again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Returns a function that draws an element's content again only when a key changes, which keeps the focus in it.
 * @param {Element} element
 * @returns {(key: unknown, draw: () => Child[]) => void}
 */
export function region(element) {
  /** @type {string | null} */
  let drawn = null;
  return (key, draw) => {
    const next = JSON.stringify([key]);
    if (next !== drawn) fill(element, ...draw());
    drawn = next;
  };
}

const icons = {
  source: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M1.5 8h13M8 1.5c-3.5 3.5-3.5 9.5 0 13M8 1.5c3.5 3.5 3.5 9.5 0 13",
  stream: "M1.5 4c4-3 9 3 13 0M1.5 8c4-3 9 3 13 0M1.5 12c4-3 9 3 13 0",
  table: "M2 3h12v10H2zM2 6.5h12M6 6.5V13",
  sink: "M8 2v8M5 7l3 3 3-3M2 10v3.5h12V10",
  program: "M5.5 4 1.5 8l4 4M10.5 4l4 4-4 4",
  pipeline: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  sql: "M2.5 4l4 4-4 4M8.5 12.5h5",
  events: "M5.5 4H14M5.5 8H14M5.5 12H14M2 4h.5M2 8h.5M2 12h.5",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  play: "M4.5 2.5v11l9-5.5z",
  pause: "M5.5 3v10M10.5 3v10",
  stop: "M4 4h8v8H4z",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.1",
};

/** @typedef {keyof typeof icons} Icon */

/** @param {Icon} name */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: icons[name] }));

/**
 * @param {string} label
 * @param {EventListener} onclick
 * @param {Icon} [picture]
 */
export const button = (label, onclick, picture, kind = "") =>
  h("button", { type: "button", class: `button ${kind}`, onclick }, picture && icon(picture), h("span", {}, label));

/**
 * @param {string} label
 * @param {string} href
 * @param {Icon} picture
 */
export const linkButton = (label, href, picture, kind = "") => h("a", { class: `button ${kind}`, href }, icon(picture), label);

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {Icon} picture
 * @param {string} title
 * @param {Child[]} help
 */
export const empty = (picture, title, ...help) => h("div", { class: "empty" }, icon(picture), h("h2", {}, title), ...help);

export const loading = (text = "Loading…") => h("p", { class: "loading", role: "status" }, text);

/**
 * @param {"error" | "warning" | "info"} tone
 * @param {Child[]} content
 */
export const note = (tone, ...content) => h("div", { class: `note ${tone}`, role: tone === "error" ? "alert" : "status" }, ...content);

/**
 * What follows an error's first line is an excerpt, with a caret under it.
 * @param {unknown} error
 */
export function failure(error) {
  const [first, ...excerpt] = (error instanceof Error ? error.message : String(error)).split("\n");
  return note("error", first, excerpt.length > 0 && h("pre", {}, excerpt.join("\n")));
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
export const card = (title, ...content) => h("section", { class: "card" }, h("header", {}, h("h2", {}, title)), ...content);

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export const heading = (title, subtitle, ...actions) =>
  h("header", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, subtitle)), h("div", { class: "row" }, ...actions));

/**
 * A table that scrolls, also by keyboard.
 * @param {string} label
 * @param {(string | HTMLElement)[]} headers A header that ends in # is that of numbers.
 * @param {HTMLElement} body
 */
export function table(label, headers, body) {
  const cells = headers.map((x) => (typeof x === "string" ? h("th", { scope: "col", class: x.endsWith("#") && "number" }, x.replace(/#$/, "")) : x));
  return h("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label }, h("table", {}, h("thead", {}, h("tr", {}, ...cells)), body));
}

/**
 * A figure with its label.
 * @param {string} label
 */
export function stat(label) {
  const value = h("dd");
  return { element: h("div", {}, h("dt", {}, label), value), value };
}

/** @param {string} purpose */
export const signInHelp = (purpose) =>
  empty("lock", `Sign in to ${purpose}`,
    h("p", {}, "Run this where the server runs, with the same --data, and open the link that it prints."),
    h("pre", { class: "command" }, "headwater console"));

/** @param {string} name */
export const taskLink = (name) => `#/task?${new URLSearchParams({ name })}`;
/** @param {string} name */
export const eventsLink = (name) => `#/events?${new URLSearchParams({ name })}`;
/** @param {string} from */
export const sqlLink = (from) => `#/sql?${new URLSearchParams({ from })}`;
