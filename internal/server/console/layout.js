// Places a graph in columns, from left to right. An edge that skips a column gets a lane
// in it, so that it passes behind no node. Unconnected groups are placed apart.

import { reach } from "./graph.js";

/** @import {Part} from "./graph.js" */
/** @typedef {{part?: Part, column: number, height: number, x: number, y: number, before: Slot[], after: Slot[]}} Slot y is its middle. */
/** @typedef {{from: Part, to: Part, slots: Slot[]}} Edge */

export const nodeWidth = 212, nodeHeight = 72;
const columnGap = 60, rowGap = 14, groupGap = 28, laneHeight = 2, sweeps = 4;

/**
 * @param {Part[]} group
 * @returns {Map<Part, number>}
 */
function columnsOf(group) {
  const columns = new Map();
  /** @type {(part: Part) => number} */
  const column = (part) => {
    if (!columns.has(part)) {
      columns.set(part, -1); // An edge that closes a cycle does not count.
      columns.set(part, Math.max(-1, ...part.inputs.filter((p) => group.includes(p)).map(column)) + 1);
    }
    return columns.get(part);
  };
  group.forEach(column);
  // What only feeds others stands right before the first of them.
  for (const part of group) {
    const outputs = part.outputs.filter((p) => group.includes(p));
    if (part.inputs.length === 0 && outputs.length > 0) columns.set(part, Math.max(0, Math.min(...outputs.map(column)) - 1));
  }
  return columns;
}

/**
 * Moves each slot of a column as near to the middle of its neighbours as the others allow.
 * @param {Slot[]} slots
 * @param {"before" | "after"} side
 */
function settle(slots, side) {
  for (const slot of slots) {
    if (slot[side].length > 0) slot.y = slot[side].reduce((sum, other) => sum + other.y, 0) / slot[side].length;
  }
  slots.sort((a, b) => a.y - b.y);
  // Slots that would overlap form a run, which lies where its members want it on average.
  /** @type {{slots: Slot[], height: number, top: number}[]} */
  const runs = [];
  for (const slot of slots) {
    let run = { slots: [slot], height: slot.height + rowGap, top: slot.y - slot.height / 2 };
    for (let last; (last = runs.at(-1)) && last.top + last.height > run.top; runs.pop()) {
      const merged = [...last.slots, ...run.slots];
      run = { slots: merged, height: last.height + run.height, top: (last.top * last.slots.length + (run.top - last.height) * run.slots.length) / merged.length };
    }
    runs.push(run);
  }
  for (let { slots: members, top } of runs) {
    for (const slot of members) {
      slot.y = top + slot.height / 2;
      top += slot.height + rowGap;
    }
  }
}

/** @param {Part[]} group */
function placeGroup(group) {
  const columnOf = columnsOf(group);
  /** @type {Slot[][]} */
  const columns = Array.from({ length: Math.max(...columnOf.values()) + 1 }, () => []);
  /** @type {(column: number, part?: Part) => Slot} */
  const addSlot = (column, part) => {
    const slot = { part, column, height: part ? nodeHeight : laneHeight, x: column * (nodeWidth + columnGap), y: columns[column].length * nodeHeight, before: [], after: [] };
    columns[column].push(slot);
    return slot;
  };
  const slotOf = new Map([...columnOf].map(([part, column]) => [part, addSlot(column, part)]));
  /** @type {Edge[]} */
  const edges = [];
  for (const [from, first] of slotOf) {
    /** Its edges share their lanes, by column. @type {Slot[]} */
    const lanes = [];
    for (const to of from.outputs) {
      const last = slotOf.get(to), slots = [first];
      if (!last) continue;
      for (let column = first.column + 1; column <= last.column; column++) {
        const previous = slots[slots.length - 1], next = column === last.column ? last : (lanes[column] ??= addSlot(column));
        previous.after.push(next);
        next.before.push(previous);
        slots.push(next);
      }
      edges.push({ from, to, slots: slots.length > 1 ? slots : [first, last] });
    }
  }
  for (let i = 0; i < sweeps; i++) {
    for (const slots of columns.toReversed()) settle(slots, "after");
    for (const slots of columns) settle(slots, "before");
  }
  const slots = columns.flat(), top = Math.min(...slots.map((s) => s.y - s.height / 2));
  for (const slot of slots) slot.y -= top;
  return { slots, edges, width: columns.length * (nodeWidth + columnGap) - columnGap, height: Math.max(...slots.map((s) => s.y + s.height / 2)) };
}

/**
 * @param {Part[]} parts
 * @param {number} room The width within which groups of one width may stand side by side.
 */
export function layOut(parts, room) {
  const groups = [], left = new Set(parts);
  for (const part of left) {
    const group = reach(part, (p) => [...p.inputs, ...p.outputs].filter((other) => left.has(other)));
    groups.push(placeGroup(parts.filter((p) => group.has(p))));
    for (const member of group) left.delete(member);
  }
  let x = 0, y = 0, width = 0, height = 0, previous = 0;
  for (const group of groups.sort((a, b) => b.width - a.width || b.height - a.height)) {
    // Beside a longer chain, a source would look like its last step.
    if (x > 0 && (x + group.width > room || group.width !== previous)) [x, y] = [0, height + groupGap];
    previous = group.width;
    for (const slot of group.slots) [slot.x, slot.y] = [slot.x + x, Math.round(slot.y + y)];
    [width, height] = [Math.max(width, x + group.width), Math.max(height, y + group.height)];
    x += group.width + columnGap;
  }
  return { slots: groups.flatMap((g) => g.slots), edges: groups.flatMap((g) => g.edges), width, height };
}

/**
 * Returns an edge's SVG path.
 * @param {Edge} edge
 */
export const pathOf = ({ slots }) => slots.map(({ x, y, part }, i) => {
  if (i === 0) return `M${x + nodeWidth} ${y}`;
  const from = slots[i - 1];
  return `C${from.x + nodeWidth + columnGap / 2} ${from.y} ${x - columnGap / 2} ${y} ${x} ${y}${part ? "" : `h${nodeWidth}`}`;
}).join("");
