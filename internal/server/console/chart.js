// Draws line and bar charts.

import { fill, h, svg } from "./dom.js";
import { compact, time } from "./format.js";

/** @typedef {{x: number, y: number, label: string, afterGap?: boolean}} Point No line leads to one after a gap. */

const margin = { left: 52, right: 16, top: 12, bottom: 28 };
const second = 1000, hour = 3600 * second, day = 24 * hour;
const timeSteps = [second, 5 * second, 15 * second, 60 * second, 300 * second, 900 * second, hour, 3 * hour, 12 * hour];

/**
 * Returns 1, 2 or 5 times a power of ten.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((n) => n * power >= least) ?? 10);
}

/** @type {(from: number, to: number, step: number) => number[]} */
const ticks = (from, to, step) => Array.from({ length: Math.floor(to / step + 1e-9) - Math.ceil(from / step - 1e-9) + 1 }, (_, i) => (Math.ceil(from / step - 1e-9) + i) * step + 0);

/**
 * @param {number} span
 * @param {number} most How many labels fit.
 * @param {boolean} isTime
 * @returns {[number, (x: number) => string]} The step, and how to spell a tick.
 */
function xAxis(span, most, isTime) {
  if (!isTime) return [roundStep(span / most), (x) => x.toLocaleString("en", { maximumSignificantDigits: 12 })];
  const step = timeSteps.find((s) => s >= span / most) ?? day * Math.ceil(roundStep(span / most / day));
  const [from, to] = step >= day ? [0, 10] : span > day ? [5, 16] : [11, step < 60 * second ? 19 : 16];
  return [step, (x) => time(x).slice(from, to)];
}

/**
 * A line chart that fits its width. The pointer or the arrow keys choose the point whose label is shown.
 * @param {string} title
 * @param {number} height
 * @param {AbortSignal} signal
 */
export function lineChart(title, height, signal) {
  const plot = svg("svg", { height, "aria-hidden": "true" }), readout = h("p", { class: "readout" });
  const element = h("div", { class: "chart", tabindex: 0, role: "group", "aria-label": `${title}. The arrow keys move through its values.` }, readout, plot);
  /** @type {Point[]} */
  let points = [];
  /** @type {number | undefined} */
  let chosenX;
  let isTime = false, from = 0, to = 1;

  const inner = () => Math.max(element.clientWidth - margin.left - margin.right, 1);
  const chosen = () => points.reduce((best, p, i) => (chosenX === undefined || Math.abs(p.x - chosenX) < Math.abs(points[best].x - chosenX) ? i : best), 0);

  function draw() {
    readout.textContent = points[chosen()]?.label ?? "No values yet";
    if (points.length === 0) return void fill(plot);
    const least = Math.min(0, ...points.map((p) => p.y)), most = Math.max(0, ...points.map((p) => p.y)) || (least < 0 ? 0 : 1);
    const step = roundStep((most - least) / 4), low = Math.floor(least / step) * step, high = Math.ceil(most / step) * step;
    /** @param {number} value */
    const x = (value) => Math.round(10 * (margin.left + ((value - from) / (to - from)) * inner())) / 10;
    /** @param {number} value */
    const y = (value) => Math.round(margin.top + ((high - value) / (high - low)) * (height - margin.top - margin.bottom)) + 0.5;
    const [xStep, spell] = xAxis(to - from, Math.max(inner() / 90, 1), isTime);
    const starts = points.flatMap((p, i) => (i === 0 || p.afterGap ? [i] : [])), runs = starts.map((start, i) => points.slice(start, starts[i + 1]));
    const lines = runs.map((run) => `M${run.map((p) => `${x(p.x)} ${y(p.y)}`).join("L")}`), mark = points[chosen()];
    fill(plot,
      ...ticks(low, high, step).flatMap((value) => [
        svg("path", { class: "rule", d: `M${margin.left} ${y(value)}h${inner()}` }),
        svg("text", { x: margin.left - 10, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
      ]),
      ...ticks(from, to, xStep).filter((value) => x(value) < margin.left + inner() - 12).map((value) => svg("text", { x: x(value), y: height - 8, "text-anchor": "middle" }, spell(value))),
      svg("path", { class: "area", d: lines.map((line, i) => `${line}V${y(0)}H${x(runs[i][0].x)}z`).join("") }),
      svg("path", { class: "curve", d: lines.join("") }),
      svg("circle", { cx: x(mark.x), cy: y(mark.y), r: 4 }));
  }

  /** @param {number} [value] */
  const choose = (value) => {
    // Only a value that the visitor asked for is read aloud, and not each new one.
    readout.ariaLive = value === undefined ? "off" : "polite";
    chosenX = value;
    draw();
  };
  element.addEventListener("pointermove", (e) => choose(from + ((e.clientX - element.getBoundingClientRect().left - margin.left) / inner()) * (to - from)));
  for (const event of ["pointerleave", "blur"]) element.addEventListener(event, () => choose());
  element.addEventListener("keydown", (e) => {
    if (e.key === "ArrowLeft" || e.key === "ArrowRight") choose(points[chosen() + (e.key === "ArrowLeft" ? -1 : 1)]?.x ?? chosenX);
  });
  const resized = new ResizeObserver(draw);
  resized.observe(element);
  signal.addEventListener("abort", () => resized.disconnect());

  /**
   * @param {Point[]} values In order of x.
   * @param {boolean} overTime
   * @param {number} leastSpan
   */
  const show = (values, overTime, leastSpan = 0) => {
    [points, isTime, to] = [values, overTime, values.at(-1)?.x ?? 1];
    from = Math.min(values[0]?.x ?? 0, to - leastSpan);
    if (from === to) from -= Math.max(isTime ? second : 1, Math.abs(to) * 1e-9);
    draw();
  };
  return { element, show };
}

/** @param {{name: string, value: number, text: string}[]} bars */
export function barChart(bars) {
  const low = Math.min(0, ...bars.map((b) => b.value)), span = Math.max(0, ...bars.map((b) => b.value)) - low || 1;
  return h("dl", { class: "bars" }, ...bars.flatMap(({ name, value, text }) => {
    const bar = h("span");
    Object.assign(bar.style, { width: `${(100 * Math.abs(value)) / span}%`, marginLeft: `${(100 * (Math.min(value, 0) - low)) / span}%` });
    return [h("dt", { title: name }, name), h("dd", { class: "bar", "aria-hidden": "true" }, bar), h("dd", { class: "number" }, text)];
  }));
}
