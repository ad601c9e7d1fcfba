// The page that previews a source, and creates it.

import { call, Problem, runSQL } from "./api.js";
import { button, card, failure, field, fill, h, heading, icon, loading, note, signInHelp, table, taskLink } from "./dom.js";
import { editor } from "./editor.js";
import { count } from "./format.js";
import { live, refresh } from "./live.js";
import { headersOf, rowOf } from "./results.js";

/** @import {Column} from "./values.js" */
/** @typedef {{columns: Column[], rows: string[], records: number, paging: string, notes: string[], statement: string, variables: Record<string, {property: string, from: number, to: number}>}} Preview */

const common = ["bearer_token", "header.X-Api-Key", "records", "event_id", "poll", "order", "query", "cursor", "input_format", "rate_limit"];
const looksSecret = /token$|secret|password|key|auth/i;
const lacksScheme = /^(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?[/?]/;

function propertyRow() {
  const name = h("input", { list: "properties", placeholder: "bearer_token", autocomplete: "off", spellcheck: "false" });
  const value = h("input", { placeholder: "A value, or ${VARIABLE} from the server's environment", autocomplete: "off", spellcheck: "false" });
  name.addEventListener("input", () => (value.type = looksSecret.test(name.value) && name.value !== "next_token" ? "password" : "text"));
  const remove = h("button", { type: "button", class: "button quiet", "aria-label": "Remove the property" }, icon("close"));
  return { name, value, remove, element: h("div", { class: "property" }, field("Property", name), field("Value", value), remove) };
}

/**
 * @param {Preview} preview
 * @param {Record<string, string>} properties With the uri.
 * @param {AbortSignal} signal
 */
function proposal(preview, properties, signal) {
  const { columns, rows, records, paging } = preview, secrets = Object.entries(preview.variables);
  const code = editor("Statement", preview.statement, create), messages = h("div", { class: "stack" }), submit = button("Create source", create, "plus", "primary");

  async function create() {
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = "true";
    const before = new Set(live.tasks.keys()), variables = Object.fromEntries(secrets.map(([variable, { property, from, to }]) => [variable, [...properties[property]].slice(from, to).join("")]));
    fill(messages, loading("Creating…"));
    try {
      /** @type {HTMLElement[]} */
      const said = [];
      await runSQL({ sql: code.area.value, variables }, signal, ({ notice, warning }) => {
        if (notice || warning) said.push(note(warning ? "warning" : "info", notice ?? warning));
      });
      await refresh();
      const made = [...live.tasks.keys()].find((name) => !before.has(name));
      fill(messages, ...said);
      if (made && !signal.aborted) location.hash = taskLink(made);
    } catch (error) {
      fill(messages, failure(error));
      if (error instanceof Problem) code.point(error.line, error.column);
    }
    submit.ariaDisabled = "false";
  }

  const sample = card("2. Check the preview", table("Preview", headersOf(columns), h("tbody", {}, ...rows.map((json) => rowOf(columns, { json, deleted: false })))));
  sample.classList.add("preview");
  sample.firstElementChild?.append(h("span", { class: "muted", role: "status" }, `${rows.length < records ? `${rows.length} of ` : ""}${count(records, "record")}${paging ? `. Paging: ${paging}` : ""}`));
  return [sample, card("3. Edit the statement, and create it", h("div", { class: "stack" }, ...preview.notes.map((text) => note("warning", text))), code.element, messages,
    h("footer", { class: "row start" }, submit, ...secrets.map(([variable, { property }]) => h("span", { class: "muted" }, h("code", {}, `\${${variable}}`), property === "uri" ? " stands for a credential in the address." : ` stands for the ${property} that you gave.`))))];
}

/** @param {AbortSignal} signal */
export function addPage(signal) {
  const head = heading("Add a source", "Turn an API, a file or a database into a stream. A preview stores nothing.");
  if (live.session?.role !== "admin") return [head, h("div", { class: "card" }, signInHelp("add a source"))];

  /** @type {Set<ReturnType<typeof propertyRow>>} */
  const rows = new Set();
  const uri = h("input", { required: true, placeholder: "https://api.example.com/events", autocomplete: "off", spellcheck: "false" });
  const list = h("div", { class: "stack" }), output = h("div", { class: "stack" });
  let request = new AbortController();
  const more = button("Add a property", () => {
    const row = propertyRow();
    row.remove.addEventListener("click", () => {
      rows.delete(row);
      row.element.remove();
      more.focus();
    });
    rows.add(row);
    list.append(row.element);
    row.name.focus();
  }, "plus");

  /** @param {Event} event */
  async function fetchPreview(event) {
    event.preventDefault();
    request.abort();
    const own = AbortSignal.any([signal, (request = new AbortController()).signal]);
    const properties = Object.fromEntries([...rows].map(({ name, value }) => [name.value.trim(), value.value]).filter(([name]) => name));
    const address = uri.value.trim();
    fill(output, loading("Fetching the first page…"));
    try {
      fill(output, ...proposal(await call("preview", own, { uri: address, properties }), { ...properties, uri: address }, signal));
    } catch (error) {
      if (!own.aborted) fill(output, failure(error), lacksScheme.test(address) && note("info", "This was read as a path. A web address starts with https:// or http://."));
    }
  }
  queueMicrotask(() => uri.focus());
  return [head, card("1. Paste its address", h("form", { class: "address", onsubmit: fetchPreview },
    field("A URL, a path on the server, or the uri of a database or a bucket", uri), list,
    h("datalist", { id: "properties" }, ...common.map((value) => h("option", { value }))),
    h("div", { class: "row" }, h("button", { class: "button primary" }, icon("play"), "Preview"), more, h("span", { class: "muted" }, "Such as a token, or a database's query.")))), output];
}
