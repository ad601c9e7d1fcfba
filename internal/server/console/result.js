// Holds a query's rows, within limits.

import { splitRow } from "./values.js";

/** @import {Line} from "./api.js" */
/** @typedef {{json: string, deleted: boolean}} Row */

const maxRows = 10_000, maxCharacters = 32 << 20;

/** A one-off query keeps its first rows, and a live one its latest. A live table has one for each key. */
export class Result {
  /** @param {Line} begin */
  constructor({ columns = [], endless = false, keys }) {
    this.columns = columns;
    this.endless = endless;
    this.keys = keys;
    /** @type {Map<string | number, Row>} */
    this.rows = new Map();
    this.characters = 0;
    this.received = 0;
    this.cut = false;
    this.complete = false;
  }

  /**
   * @param {string} json
   * @param {boolean} deleted
   */
  add(json, deleted) {
    const { keys, rows } = this;
    this.received++;
    if (!this.endless && (this.cut ||= rows.size > 0 && (rows.size === maxRows || this.characters + json.length > maxCharacters))) return;
    const key = keys ? JSON.stringify(splitRow(json).filter((_, i) => keys[i])) : this.received;
    if (keys && deleted) return this.remove(key);
    this.characters += json.length - (rows.get(key)?.json.length ?? 0);
    // A slice would keep alive the whole part of the reply that it came in.
    rows.set(key, { json: structuredClone(json), deleted });
    if (rows.size <= maxRows && this.characters <= maxCharacters) return;
    // Many go at once, since finding a map's first key takes longer with each one deleted.
    for (const oldest of rows.keys()) {
      if (rows.size === 1 || (rows.size <= 0.9 * maxRows && this.characters <= 0.9 * maxCharacters)) break;
      this.remove(oldest);
      this.cut = true;
    }
  }

  /** @param {string | number} key */
  remove(key) {
    this.characters -= this.rows.get(key)?.json.length ?? 0;
    this.rows.delete(key);
  }
}
