// Writes CSV as headwater sql --format csv does.

import { h } from "./dom.js";
import { splitRow, textOf } from "./values.js";

/** @import {Column} from "./values.js" */

const partCharacters = 1 << 20;

/**
 * Puts an apostrophe before text that a spreadsheet would run as a formula.
 * @param {string} text
 */
const inert = (text) => (/^[=+\-@\t\r]/.test(text) ? `'${text}` : text);

/** @param {string[]} cells */
const line = (cells) => `${cells.map((text) => (/^\s|[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)).join(",") || '""'}\n`;

/**
 * Gathers a file in blobs, which a browser can keep on disk.
 * @param {Column[]} columns
 */
export function csvFile(columns) {
  const isText = columns.map(({ type }) => type === "STRING" || type === "BYTES");
  /** @type {Blob[]} */
  const parts = [];
  let pending = line(columns.map(({ name }) => inert(name)));
  return {
    /** @param {string} row */
    add(row) {
      pending += line(splitRow(row).map((cell, i) => (isText[i] ? inert(textOf(cell)) : textOf(cell))));
      if (pending.length < partCharacters) return;
      parts.push(new Blob([pending]));
      pending = "";
    },
    /** @param {string} name */
    save(name) {
      const href = URL.createObjectURL(new Blob([...parts, pending], { type: "text/csv;charset=utf-8" }));
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
  };
}
