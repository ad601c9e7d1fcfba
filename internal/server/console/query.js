// The SQL page.

import { Problem, runSQL } from "./api.js";
import { button, card, empty, failure, fill, h, heading, icon, note, region, setText } from "./dom.js";
import { editor, settingsBefore } from "./editor.js";
import { quoteName } from "./format.js";
import { live, refresh, storedRelations, watch } from "./live.js";
import { Result } from "./result.js";
import { resultView } from "./results.js";

/** @import {Line} from "./api.js" */
/** @import {Again} from "./results.js" */

const drawMillis = 200, maxShown = 20;

/** The editor's text outlives the page. It is not stored, since it may hold a credential. */
let draft = "";

/** @param {string} name */
const sample = (name) => `SELECT * FROM ${quoteName(name)} LIMIT 100;`;

/**
 * Shows what a script gives, as it comes.
 * @param {string} sql
 * @param {HTMLElement} output
 * @param {AbortSignal} signal It is aborted when the output is discarded.
 */
function transcript(sql, output, signal) {
  /** @type {{element: HTMLElement, update?: (running: boolean) => void}[]} */
  const shown = [];
  /** @type {Result | undefined} */
  let result;
  let statement = "", statements = 0;
  const dropped = note("info", `Only the last ${maxShown} answers are shown.`);

  /** @param {typeof shown[0]} view */
  function add(view) {
    output.append(view.element);
    if (shown.push(view) <= maxShown) return;
    shown.shift()?.element.remove();
    output.prepend(dropped);
  }
  /**
   * Only the one statement runs again, since the others may change something.
   * @param {string} text
   * @param {number} n
   * @returns {Again}
   */
  const again = (text, n) => (cancel, take) => runSQL({ sql: settingsBefore(sql, n) + text }, cancel, take);

  return {
    /** @param {Line} line */
    take(line) {
      if (line.row) result?.add(line.row, line.deleted ?? false);
      else if (line.statement) [statement, statements] = [line.statement.text, statements + 1];
      else if (line.columns) add(resultView((result = new Result(line)), again(statement, statements), signal));
      else if (line.end && result) result.complete = true;
      else if (line.notice) add({ element: note("info", line.notice) });
      else if (line.warning) add({ element: note("warning", line.warning) });
    },
    /** @param {boolean} running */
    draw: (running) => shown.forEach((view) => view.update?.(running)),
  };
}

/**
 * Lists the streams and tables, with their columns.
 * @param {AbortSignal} signal
 * @param {(sql: string) => void} use
 */
function schemaCard(signal, use) {
  const list = h("div", { class: "schema" }), draw = region(list);
  watch(signal, () => draw(live.catalog.revision, () => storedRelations().map((r) =>
    h("details", {}, h("summary", { title: r.name }, icon(r.kind.toLowerCase() === "table" ? "table" : "stream"), h("span", {}, r.name)),
      h("ul", {}, ...r.columns.map((c) => h("li", {}, c.name))),
      h("div", { class: "row" }, button("Sample", () => use(sample(r.name))), button("Follow", () => use(`SELECT * FROM ${quoteName(r.name)} EMIT CHANGES;`)))))));
  return card("Streams and tables", list);
}

/**
 * @param {AbortSignal} signal
 * @param {URLSearchParams} parameters
 */
export function queryPage(signal, parameters) {
  const from = parameters.get("from"), code = editor("SQL", draft, run);
  const status = h("span", { class: "muted", role: "status" });
  const output = h("div", { class: "stack" }, h("div", { class: "card" }, empty("sql", "Ask anything about your events",
    h("p", {}, "A SELECT answers from what is stored. End it with EMIT CHANGES to keep the answer live."))));
  let current = new AbortController(), request = new AbortController();
  const stop = button("Stop", () => request.abort(), "stop");
  stop.disabled = true;
  code.area.placeholder = "SELECT * FROM … EMIT CHANGES;";
  signal.addEventListener("abort", () => {
    draft = code.area.value;
    current.abort();
  });

  async function run() {
    const sql = code.chosen(), text = code.area.value, began = performance.now();
    if (!sql.trim()) return code.area.focus();
    current.abort();
    const own = (current = new AbortController()).signal, stopped = (request = new AbortController()).signal;
    const answers = transcript(sql, fill(output), own), timer = setInterval(() => answers.draw(true), drawMillis);
    code.unmark();
    stop.disabled = false;
    setText(status, "Running…");
    let outcome = "Done";
    try {
      await runSQL({ sql }, AbortSignal.any([own, stopped]), answers.take);
    } catch (error) {
      outcome = stopped.aborted ? "Stopped" : "Failed";
      if (!own.aborted && !stopped.aborted) {
        output.prepend(failure(error));
        if (error instanceof Problem && error.status === 403) output.append(note("info", "To sign in as an admin, run ", h("code", {}, "headwater console"), "."));
        if (error instanceof Problem && code.area.value === text) code.point(error.line, error.column);
      }
    }
    clearInterval(timer);
    if (own.aborted) return;
    answers.draw(false);
    if (document.activeElement === stop) code.area.focus();
    stop.disabled = true;
    const millis = performance.now() - began;
    setText(status, `${outcome} after ${millis < 1000 ? `${Math.round(millis)} ms` : `${(millis / 1000).toFixed(1)} s`}`);
    refresh();
  }

  /** @param {string} sql */
  function use(sql) {
    // What was typed stays. The new statement is selected, and so runs alone.
    const kept = code.area.value.trim() && `${code.area.value.trimEnd()}\n`;
    code.set(kept + sql);
    code.area.focus();
    code.area.setSelectionRange(kept ? kept.length : sql.length, kept.length + sql.length);
    run();
  }
  queueMicrotask(() => (from ? use(sample(from)) : code.area.focus()));
  return [
    heading("SQL", "Query what is stored, or follow it live."),
    h("div", { class: "workbench" },
      h("div", { class: "stack" },
        h("div", { class: "card" }, code.element,
          h("footer", { class: "row start" }, button("Run", run, "play", "primary"), stop, status,
            h("span", { class: "muted hint" }, h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter"), " runs the selection, or all"))),
        output),
      schemaCard(signal, use)),
  ];
}
