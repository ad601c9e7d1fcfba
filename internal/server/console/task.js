// A task's page.

import { call, Problem, repeat, runSQL } from "./api.js";
import { lineChart } from "./chart.js";
import { button, card, empty, eventsLink, failure, fill, h, heading, icon, linkButton, loading, note, region, setText, sqlLink, stat, table, taskLink } from "./dom.js";
import { highlight } from "./editor.js";
import { exact, quoteName, rate, time } from "./format.js";
import { partsOf } from "./graph.js";
import { isFailing, live, refresh, watch } from "./live.js";
import { showState } from "./pipeline.js";
import { splitRow, textOf } from "./values.js";

/** @import {Part} from "./graph.js" */
/** @import {Task} from "./live.js" */

const rejectsShown = 20, detailMillis = 2000, leastChartMillis = 30_000;

/** A figure that is empty does not apply to the task. @type {[string, (task: Task) => string][]} */
const figures = [
  ["Rate", (t) => rate(t.rate)],
  ["Read", (t) => exact(t.read)],
  ["Written", (t) => (t.kind === "consumer" ? "" : exact(t.written))],
  ["Lag", (t) => (t.kind === "source" && !t.lag ? "" : exact(t.lag))],
  ["Duplicates", (t) => (t.kind === "source" || t.duplicates ? exact(t.duplicates) : "")],
  ["Changed duplicates", (t) => (t.changed ? exact(t.changed) : "")],
  ["Gaps", (t) => (t.gaps ? exact(t.gaps) : "")],
  ["Unmatched", (t) => (t.unmatched ? exact(t.unmatched) : "")],
  ["Skipped lookups", (t) => (t.skipped ? exact(t.skipped) : "")],
  ["Rejects", (t) => exact(t.rejects)],
  ["Quota left", (t) => (t.quota_left !== null ? exact(t.quota_left) : t.kind === "source" ? "–" : "")],
];

/** @param {string} text */
const remark = (text) => h("p", { class: "remark" }, text);

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function cursorCard(name, signal) {
  const body = h("div", {}, loading()), draw = region(body);
  repeat(detailMillis, signal, async () => {
    if (live.problem || !live.tasks.has(name)) return;
    try {
      const { cursor } = /** @type {{cursor: {name: string, value: string}[]}} */ (await call(`cursor/${encodeURIComponent(name)}`, signal));
      draw(cursor, () => [cursor.length === 0 ? remark("It has stored no place yet.")
        : h("dl", { class: "facts" }, ...cursor.flatMap((fact) => [h("dt", {}, fact.name), h("dd", {}, fact.value)]))]);
    } catch (error) {
      draw(String(error), () => [failure(error)]);
    }
  });
  return card("Cursor", body);
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function rejectsCard(name, signal) {
  const body = h("div", {}, loading());
  const sql = `SELECT ROWTIME, REASON, POSITION, SUBSTRING(RECORD, 1, 500) FROM REJECTS WHERE TASK = ? ORDER BY ROWOFFSET DESC LIMIT ${rejectsShown};`;
  let listed = -1;
  repeat(detailMillis, signal, async () => {
    const total = live.tasks.get(name)?.rejects ?? 0;
    /** @type {ReturnType<typeof textOf>[][]} */
    const found = [];
    if (total === listed || live.problem) return;
    try {
      if (total > 0) {
        await runSQL({ sql, parameters: [name] }, signal, ({ row }) => {
          if (row) found.push(splitRow(row).map(textOf));
        });
      }
      listed = total;
      // A record that is stored is not repeated in its reject.
      const headers = ["Time (UTC)", "Reason", "Position", ...(found.some(([, , , record]) => record) ? ["Start of the record"] : [])];
      const rows = h("tbody", {}, ...found.map((cells) => cells.slice(0, headers.length)).map(([at, reason, ...rest]) =>
        h("tr", {}, h("td", { class: "time" }, time(Number(at))), h("td", { class: "wrap" }, reason), ...rest.map((text) => h("td", { class: "wrap code" }, text)))));
      fill(body, total === 0 ? remark("None. A record that it cannot use is listed here, with the reason.") : table("Rejects", headers, rows),
        total > rejectsShown && remark(`The latest ${rejectsShown} of ${exact(total)}. The stream REJECTS has all of them.`));
    } catch (error) {
      fill(body, failure(error));
    }
  });
  return card("Rejects", body);
}

/** @param {Part} part */
function definition(part) {
  /** @type {(label: string, parts: Part[]) => HTMLElement[]} */
  const links = (label, parts) => (parts.length === 0 ? [] : [h("dt", {}, label), h("dd", { class: "row" }, ...parts.map((p) =>
    p.isTask || p.hasEvents ? h("a", { href: (p.isTask ? taskLink : eventsLink)(p.name) }, p.name) : h("span", {}, p.name)))]);
  return [
    part.statement ? h("pre", { class: "statement" }, ...highlight(part.statement)) : remark("It runs in a program of its own, and is stopped and started there."),
    h("dl", { class: "facts" }, ...links("Reads", part.inputs), ...links("Feeds", part.outputs)),
  ];
}

/**
 * @param {Task} task
 * @param {Element} messages
 * @param {AbortSignal} signal
 */
async function togglePause(task, messages, signal) {
  try {
    await runSQL({ sql: `${task.state === "paused" ? "RESUME" : "PAUSE"} ${quoteName(task.name)};` }, signal);
    fill(messages);
    await refresh();
  } catch (error) {
    const denied = error instanceof Problem && error.status === 403;
    fill(messages, denied ? note("warning", "Your role may not pause or resume this task. To sign in as an admin, run ", h("code", {}, "headwater console"), ".") : failure(error));
  }
}

/** @param {Task} task */
const troubles = (task) => [
  task.waits_for && note("warning", `It waits for ${task.waits_for}.`),
  task.state === "stopped" && note("info", "No process runs this task now."),
  task.last_error && note(isFailing(task) ? "error" : "info",
    h("strong", {}, `Last error, at ${time(Date.parse(task.last_error_at ?? "")).slice(0, 19)} UTC: `), task.last_error),
];

/**
 * @param {AbortSignal} signal
 * @param {URLSearchParams} parameters
 */
export function taskPage(signal, parameters) {
  const name = parameters.get("name") ?? "";
  const page = h("div", { class: "stack" }), messages = h("div", { class: "stack" }), notes = h("div", { class: "stack" }), state = h("span", { class: "state" });
  const drawPage = region(page), drawNotes = region(notes), stats = figures.map(([label]) => stat(label));
  const charts = { rate: lineChart("Throughput", 180, signal), lag: lineChart("Lag", 180, signal) };
  const cursor = cursorCard(name, signal), rejects = rejectsCard(name, signal);
  const pause = button("", () => {
    const task = live.tasks.get(name);
    if (task) togglePause(task, messages, signal);
  });
  const drawPause = region(pause);

  watch(signal, () => {
    const task = live.tasks.get(name), part = partsOf(live.catalog).find((p) => p.isTask && p.name === name);
    drawPage(task && part && [part.statement, ...[part.inputs, part.outputs].map((parts) => parts.map((p) => p.name))], () => (task && part ? [
      heading(name, h("span", { class: "row" }, state, h("span", { class: "tag" }, part.label), part.uri && h("code", {}, part.uri)),
        part.hasEvents && linkButton("Events", eventsLink(name), "events"), part.hasEvents && linkButton("Query", sqlLink(name), "sql"), part.statement && pause),
      messages, notes, h("dl", { class: "stats" }, ...stats.map((s) => s.element)),
      h("div", { class: "pair" }, card("Throughput", charts.rate.element), part.inputs.length > 0 && card("Lag", charts.lag.element)),
      h("div", { class: "pair" }, cursor, card("Definition", ...definition(part))), rejects,
    ] : [empty("alert", `There is no task ${name}`, h("p", {}, "It may have been dropped."), linkButton("Go to the pipeline", "#/", "pipeline"))]));
    if (!task) return;
    const paused = task.state === "paused", samples = live.history.get(name) ?? [];
    showState(state, task.state);
    drawPause(paused, () => [icon(paused ? "play" : "pause"), paused ? "Resume" : "Pause"]);
    drawNotes([task.waits_for, task.state === "stopped", isFailing(task), task.last_error, task.last_error_at], () => troubles(task));
    figures.forEach(([, text], i) => {
      setText(stats[i].value, text(task));
      stats[i].element.hidden = text(task) === "";
    });
    /** @param {number} at */
    const clock = (at) => `${time(at).slice(11, 19)} UTC`;
    charts.rate.show(samples.map((s) => ({ x: s.at, y: s.rate, afterGap: s.afterGap, label: `${rate(s.rate)} at ${clock(s.at)}` })), true, leastChartMillis);
    charts.lag.show(samples.map((s) => ({ x: s.at, y: s.lag, afterGap: s.afterGap, label: `${exact(s.lag)} to read at ${clock(s.at)}` })), true, leastChartMillis);
  });
  return [page];
}
