// The pipeline's page: totals, failures, the graph, and the same tasks as a list.

import { card, empty, eventsLink, fill, h, heading, icon, linkButton, note, region, setText, sqlLink, stat, svg, table, taskLink } from "./dom.js";
import { compact, count, exact, rate, shorten } from "./format.js";
import { lineage, partsOf } from "./graph.js";
import { layOut, nodeHeight, nodeWidth, pathOf } from "./layout.js";
import { isFailing, live, watch } from "./live.js";

/** @import {Part} from "./graph.js" */
/** @import {Task} from "./live.js" */
/** @typedef {{element: HTMLElement, update: () => void}} View */

const maxFailuresShown = 3, usualLagSeconds = 5;

/**
 * Long names often differ only at their end, so their middle is left out.
 * @param {string} name
 */
function abridge(name) {
  const letters = [...name];
  return letters.length > 20 ? `${letters.slice(0, 11).join("")}…${letters.slice(-7).join("")}` : name;
}

/**
 * @param {HTMLElement} element
 * @param {string} state
 */
export function showState(element, state) {
  element.dataset.state = state;
  setText(element, state);
}

/**
 * @param {Part} part
 * @returns {View}
 */
function node(part) {
  const state = h("span", { class: "state" }), flow = h("b"), backlog = h("span"), rejected = h("span");
  const rejects = h("span", { class: "rejects", title: "Rejects", hidden: true }, icon("alert"), h("span", { class: "unseen" }, "Rejects: "), rejected);
  const href = part.isTask ? taskLink(part.name) : part.hasEvents ? eventsLink(part.name) : sqlLink(part.name);
  const element = h("a", { class: "node", href, "data-kind": part.picture, title: [part.name, part.uri].filter(Boolean).join("\n") },
    h("span", { class: "name" }, icon(part.picture), h("strong", { "aria-hidden": "true" }, abridge(part.name)), h("span", { class: "unseen" }, part.name)),
    h("span", { class: "line" }, h("span", {}, part.label), part.isTask && state),
    part.isTask && h("span", { class: "line" }, flow, rejects, backlog),
    part.inputs.length > 0 && h("span", { class: "unseen" }, `Reads ${part.inputs.map((p) => p.name).join(", ")}`));
  const update = () => {
    const task = part.isTask && live.tasks.get(part.name);
    if (!task) return;
    element.classList.toggle("failing", isFailing(task));
    showState(state, task.state);
    setText(flow, rate(task.rate));
    setText(rejected, compact(task.rejects));
    rejects.hidden = task.rejects === 0;
    setText(backlog, task.lag > 0 ? `lag ${compact(task.lag)}` : `${compact(task.read)} read`);
    backlog.classList.toggle("lag", task.lag > usualLagSeconds * task.rate);
  };
  return { element, update };
}

/**
 * @param {Part[]} parts
 * @param {number} room
 * @returns {View}
 */
function graph(parts, room) {
  const { slots, edges, width, height } = layOut(parts, room);
  const paths = edges.map((edge) => ({ ...edge, path: svg("path", { d: pathOf(edge) }) }));
  const nodes = slots.flatMap(({ part, x, y }) => (part ? [{ part, x, y, ...node(part) }] : []));
  /** @param {Set<Part>} [related] */
  const highlight = (related) => {
    for (const { part, element } of nodes) element.classList.toggle("dim", related?.has(part) === false);
    for (const { from, to, path } of paths) path.classList.toggle("dim", related !== undefined && !(related.has(from) && related.has(to)));
  };
  for (const { part, x, y, element } of nodes) {
    Object.assign(element.style, { left: `${x}px`, top: `${y - nodeHeight / 2}px`, width: `${nodeWidth}px`, height: `${nodeHeight}px` });
    for (const event of ["pointerenter", "focus"]) element.addEventListener(event, () => highlight(lineage(part)));
    for (const event of ["pointerleave", "blur"]) element.addEventListener(event, () => highlight());
  }
  const element = h("div", { class: "graph" }, svg("svg", { width, height, "aria-hidden": "true" }, ...paths.map((p) => p.path)), ...nodes.map((n) => n.element));
  Object.assign(element.style, { width: `${width}px`, height: `${height}px` });
  const update = () => {
    for (const view of nodes) view.update();
    for (const { from, to, path } of paths) {
      const task = live.tasks.get((to.isTask ? to : from).name);
      path.dataset.flow = isFailing(task) ? "failing" : task?.rate ? "flowing" : "";
    }
  };
  return { element, update };
}

/**
 * @param {Part[]} parts
 * @returns {View}
 */
function list(parts) {
  const figures = /** @type {const} */ (["rate", "lag", "read", "written", "rejects"]);
  const rows = parts.filter((part) => part.isTask).map((part) => {
    const state = h("span", { class: "state" }), cells = figures.map(() => h("td", { class: "number" }));
    const row = h("tr", {}, h("th", { scope: "row" }, h("a", { href: taskLink(part.name) }, part.name)), h("td", {}, part.label), h("td", {}, state), ...cells);
    return { part, state, cells, row };
  });
  const update = () => {
    for (const { part, state, cells } of rows) {
      const task = live.tasks.get(part.name);
      if (!task) continue;
      showState(state, task.state);
      figures.forEach((name, i) => setText(cells[i], name === "rate" ? rate(task.rate) : exact(task[name])));
    }
  };
  const headers = ["Task", "Kind", "State", "Rate#", "Lag#", "Read#", "Written#", "Rejects#"];
  return { element: table("Tasks", headers, h("tbody", {}, ...rows.map((r) => r.row))), update };
}

/** @returns {View} */
function totals() {
  /** @type {(tasks: Task[], figure: "rate" | "lag" | "rejects" | "written") => number} */
  const sum = (tasks, figure) => tasks.reduce((n, task) => n + task[figure], 0);
  const sources = () => [...live.tasks.values()].filter((task) => task.kind === "source");
  /** @type {[string, (tasks: Task[]) => string][]} */
  const figures = [
    ["Tasks at work", (tasks) => `${tasks.filter((t) => ["running", "idle", "waiting"].includes(t.state)).length} of ${tasks.length}`],
    ["Read by sources", () => rate(sum(sources(), "rate"))],
    ["Stored by sources", () => exact(sum(sources(), "written"))],
    ["Lag", (tasks) => exact(sum(tasks, "lag"))],
    ["Rejects", (tasks) => exact(sum(tasks, "rejects"))],
  ];
  const stats = figures.map(([label]) => stat(label));
  const update = () => figures.forEach(([, text], i) => setText(stats[i].value, text([...live.tasks.values()])));
  return { element: h("dl", { class: "stats" }, ...stats.map((s) => s.element)), update };
}

/** @returns {View} */
function failures() {
  const element = h("div", { class: "stack" }), draw = region(element);
  const update = () => {
    const failing = [...live.tasks.values()].filter(isFailing), more = failing.slice(maxFailuresShown);
    /** @param {Task} task */
    const link = (task) => h("a", { href: taskLink(task.name) }, task.name);
    draw(failing.map((t) => [t.name, t.last_error]), () => [
      ...failing.slice(0, maxFailuresShown).map((task) => note("error", link(task), " is failing: ", shorten(task.last_error ?? "", 300))),
      more.length > 0 && note("error", `And ${count(more.length, "other task")}:`, ...more.flatMap((task) => [" ", link(task)])),
    ]);
  };
  return { element, update };
}

const welcome = () => h("div", { class: "card" }, empty("pipeline", "Nothing flows yet",
  h("p", {}, "A source turns an API, a file or a database into a stream that you can query. Paste its address to see what it holds."),
  h("div", { class: "row" }, linkButton("Add a source", "#/add", "plus", "primary"), linkButton("Write SQL", "#/sql", "sql"))));

/** @param {AbortSignal} signal */
export function pipelinePage(signal) {
  const body = h("div", { class: "stack" }), canvas = h("div", { class: "canvas" }), listed = h("div");
  const search = h("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name", oninput: () => update() });
  const flow = card("Flow", canvas), fixed = [totals(), failures()];
  flow.firstElementChild?.append(search);
  const drawBody = region(body), drawCanvas = region(canvas);
  /** @type {View[]} */
  let views = [];

  function update() {
    const all = partsOf(live.catalog), wanted = search.value.trim().toLowerCase();
    drawBody(all.length > 0, () => (all.length > 0 ? [...fixed.map((view) => view.element), flow, card("Tasks", listed)] : [welcome()]));
    const room = Math.min(innerWidth, 1600) - 110;
    drawCanvas([live.catalog.revision, wanted, room], () => {
      const matches = all.filter((part) => part.name.toLowerCase().includes(wanted));
      const related = new Set(wanted ? matches.flatMap((part) => [...lineage(part)]) : all), parts = all.filter((part) => related.has(part));
      views = [graph(parts, room), list(parts)];
      fill(listed, views[1].element);
      return [parts.length > 0 ? views[0].element : empty("pipeline", "No name matches the filter")];
    });
    for (const view of [...fixed, ...views]) view.update();
  }
  watch(signal, update);
  return [heading("Pipeline", "From sources to consumers, as it runs.", linkButton("Add source", "#/add", "plus", "primary")), body];
}
