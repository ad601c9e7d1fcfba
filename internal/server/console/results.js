// Shows a query's result as a table or a chart, and downloads it.

import { barChart, lineChart } from "./chart.js";
import { csvFile } from "./csv.js";
import { button, empty, failure, field, fill, h, loading, note, region, setText, table } from "./dom.js";
import { count, exact, shorten, time } from "./format.js";
import { isNumeric, splitRow, textOf } from "./values.js";

/** @import {Line} from "./api.js" */
/** @import {Result, Row} from "./result.js" */
/** @import {Column} from "./values.js" */
/** @typedef {(signal: AbortSignal, take: (line: Line) => void) => Promise<void>} Again Runs a query again, for all of its rows. */

const pageRows = 100, maxBars = 30, maxCell = 1000;

/** @param {Column[]} columns */
export const headersOf = (columns) => columns.map((c) => h("th", { scope: "col", class: isNumeric(c) && "number" }, c.name, h("small", { title: c.type }, c.type.replace(/<.*/s, ""))));

/**
 * @param {Column[]} columns
 * @param {Row} row
 */
export const rowOf = (columns, { json, deleted }) => h("tr", { class: deleted && "deleted", "aria-description": deleted && "deleted" }, ...splitRow(json).map((cell, i) => {
  const text = shorten(textOf(cell), maxCell);
  return cell === "null" ? h("td", { class: `null ${isNumeric(columns[i]) ? "number" : ""}` }, "NULL") : h("td", { class: isNumeric(columns[i]) ? "number" : "value", title: text.length > 40 && text }, text);
}));

/** @param {Result} result */
function tableView(result) {
  const body = h("tbody"), place = h("span");
  let page = 0;
  /** @param {number} by */
  const turn = (by) => () => {
    page += by;
    update();
  };
  const previous = button("Previous", turn(-1)), next = button("Next", turn(1)), pager = h("footer", { class: "row" }, place, previous, next);
  const draw = region(body);
  function update() {
    const rows = [...result.rows.values()], last = Math.max(0, Math.ceil(rows.length / pageRows) - 1);
    if (result.endless && !result.keys) rows.reverse();
    page = Math.max(0, Math.min(page, last));
    const shown = rows.slice(page * pageRows, (page + 1) * pageRows);
    draw([page, result.endless ? result.received : shown.length], () => shown.map((row) => rowOf(result.columns, row)));
    setText(place, `${exact(page * pageRows + 1)}–${exact(page * pageRows + shown.length)} of ${exact(rows.length)}`);
    [previous.ariaDisabled, next.ariaDisabled, pager.hidden] = [String(page === 0), String(page === last), last === 0];
  }
  return { element: h("div", { class: "rows" }, table("Result", headersOf(result.columns), body), pager), update };
}

/** @param {Column} column */
const isTime = ({ name, type }) => type === "TIMESTAMP" || type === "DATE" || (type === "BIGINT" && /^(ROWTIME|WINDOWSTART|WINDOWEND)$/.test(name));

/**
 * Draws a line over times or numbers, and bars for anything else.
 * @param {Result} result
 * @param {AbortSignal} signal
 */
function chartView(result, signal) {
  const { columns } = result, all = [...columns.keys()], numbers = all.filter((i) => isNumeric(columns[i]));
  if (numbers.length === 0) return { element: empty("table", "A chart needs a column of numbers", h("p", {}, "Try COUNT(*) with GROUP BY.")), update() {} };
  /** @type {(indexes: number[], chosen: number) => HTMLSelectElement} */
  const select = (indexes, chosen) => h("select", { onchange: () => update() }, ...indexes.map((i) => h("option", { value: i, selected: i === chosen }, columns[i].name)));
  const along = select(all, Math.max(0, columns.findIndex(isTime))), value = select(numbers, numbers.findLast((i) => !isTime(columns[i])) ?? numbers[0]);
  const line = lineChart("Result", 320, signal), bars = h("div"), remark = h("span", { class: "muted" });
  function update() {
    const x = Number(along.value), y = Number(value.value), overTime = isTime(columns[x]), isLine = overTime || (isNumeric(columns[x]) && x !== y);
    const values = [...result.rows.values()].filter((row) => !row.deleted).map((row) => {
      const cells = splitRow(row.json);
      return { name: cells[x] === "null" ? "NULL" : shorten(textOf(cells[x]), maxCell), value: Number(cells[y]), text: cells[y] };
    }).filter((v) => Number.isFinite(v.value));
    [line.element.hidden, bars.hidden] = [!isLine, isLine];
    setText(remark, !isLine && values.length > maxBars ? `The ${maxBars} highest of ${exact(values.length)}` : "");
    if (!isLine) return void fill(bars, barChart(values.sort((a, b) => b.value - a.value).slice(0, maxBars)));
    const points = values.map(({ name, value, text }) => {
      const at = isNumeric(columns[x]) ? Number(name) : Date.parse(name.includes("T") ? `${name}Z` : name);
      return { x: at, y: value, label: `${text} at ${overTime ? `${time(at)} UTC` : name}` };
    });
    line.show(points.filter((p) => Number.isFinite(p.x)).sort((a, b) => a.x - b.x), overTime);
  }
  return { element: h("div", {}, h("div", { class: "toolbar" }, field("Value", value), field("By", along), remark), line.element, bars), update };
}

/**
 * Saves the rows that a live query has kept, or else every row. If that fails, it saves nothing.
 * @param {Result} result
 * @param {Again} again
 * @param {Element} messages
 * @param {AbortSignal} signal
 */
async function download(result, again, messages, signal) {
  const file = csvFile(result.columns);
  if (result.endless || (result.complete && !result.cut)) {
    const rows = [...result.rows.values()].filter((row) => !row.deleted);
    for (const row of rows) file.add(row.json);
    return file.save(result.cut ? `result-latest-${rows.length}-rows-only.csv` : "result.csv");
  }
  const cancel = new AbortController();
  let rows = 0, warnings = "";
  fill(messages, h("div", { class: "row" }, loading("Running the query again, for all of its rows…"), button("Cancel", () => cancel.abort())));
  try {
    await again(AbortSignal.any([signal, cancel.signal]), ({ row, warning }) => {
      if (warning) warnings += `${warning}\n`;
      if (!row) return;
      rows++;
      file.add(row);
    });
    file.save("result.csv");
    fill(messages, note("info", `The download has all ${count(rows, "row")}.`), warnings && note("warning", warnings.trim()));
  } catch (error) {
    fill(messages, !cancel.signal.aborted && failure(`Nothing was saved. ${error instanceof Error ? error.message : error}`));
  }
}

/**
 * @param {Result} result
 * @param {boolean} running
 */
function cutNote({ cut, endless, complete, keys }, running) {
  if (endless) return cut && `Older ${keys ? "keys" : "rows"} were dropped, to save memory. The table, the chart and the download have only the latest.`;
  if (cut) return "Only the first rows are shown and charted. The download has all of them.";
  return !complete && !running && "The query did not finish, so rows may be missing. The download runs it again.";
}

/**
 * @param {Result} result
 * @param {Again} again
 * @param {AbortSignal} signal
 */
export function resultView(result, again, signal) {
  const views = { Table: tableView(result), Chart: chartView(result, signal) };
  const body = h("div"), summary = h("h2"), state = h("span", { class: "state", "data-state": "running" }, "Live"), remark = h("p", { class: "remark" });
  const notes = h("div", { class: "stack" }), messages = h("div", { class: "stack" }), drawNotes = region(notes);
  let view = views.Table, drawn = "", isRunning = true, saving = false;

  const tabs = Object.entries(views).map(([label, chosen]) => ({ chosen, tab: button(label, () => open(chosen)) }));
  /** @param {typeof view} chosen */
  function open(chosen) {
    view = chosen;
    for (const { chosen: own, tab } of tabs) tab.ariaPressed = String(own === view);
    fill(body, view.element);
    view.update();
  }
  const save = button("Download CSV", async () => {
    if (saving) return;
    saving = true;
    await download(result, again, messages, signal);
    saving = false;
  }, "sink");

  /** @param {boolean} running */
  function update(running) {
    const { rows, received, endless, keys, cut, complete } = result, version = `${received} ${(isRunning = running && !complete)}`;
    if (version === drawn) return;
    drawn = version;
    state.hidden = !(endless && isRunning);
    setText(summary, cut && !keys ? `${endless ? "Latest" : "First"} ${exact(rows.size)} of ${count(received, "row")}` : count(rows.size, "row"));
    setText(remark, rows.size > 0 ? "" : isRunning ? "Waiting for rows…" : "The query gave no rows.");
    const warning = cutNote(result, isRunning);
    drawNotes(warning, () => [warning && note("warning", warning)]);
    view.update();
  }
  open(view);
  const order = result.endless && h("span", { class: "muted" }, result.keys ? "Updated by key" : "Newest first");
  const header = h("header", {}, h("div", { class: "row" }, summary, state, order),
    h("div", { class: "row" }, h("div", { class: "tabs", role: "group", "aria-label": "View" }, ...tabs.map((t) => t.tab)), save));
  return { element: h("section", { class: "card result" }, header, notes, messages, body, remark), update };
}
