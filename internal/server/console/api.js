// Calls the server's own API.

/** @import {Column} from "./values.js" */

/**
 * A line of a streamed reply. A row stays JSON text.
 * @typedef {object} Line
 * @property {{text: string, line: number}} [statement]
 * @property {Column[]} [columns]
 * @property {boolean} [endless]
 * @property {boolean[]} [keys]
 * @property {string} [row]
 * @property {boolean} [deleted]
 * @property {boolean} [end]
 * @property {string} [notice]
 * @property {string} [warning]
 * @property {StoredRecord} [record]
 */

/** @typedef {{partition: number, offset: number, time: number, key: string | null, value: string | null}} StoredRecord */
/** @typedef {{sql: string, parameters?: unknown[], variables?: Record<string, string>}} Script */

export class Problem extends Error {
  /** @param {{message: string, error_code?: number, line?: number, column?: number}} body */
  constructor(body) {
    super(body.message);
    this.status = Math.floor((body.error_code ?? 0) / 100);
    this.line = body.line ?? 0;
    this.column = body.column ?? 1;
  }
}

/**
 * Unlike the document's own address, the origin has no user and password, which fetch refuses.
 * @param {string} path
 */
const urlOf = (path) => `${location.origin}${location.pathname}api/v1/${path}`;

/** Without X-Requested-With, the server has the browser ask for a password, which it then sends with each call. */
export const askForPassword = () => fetch(urlOf("session")).catch(() => {});

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {object} [body]
 */
async function send(path, signal, body) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "console" };
  const response = await fetch(urlOf(path), { signal, headers, method: body ? "POST" : "GET", body: JSON.stringify(body) }).catch(() => {
    throw new Problem({ message: "The server does not answer." });
  });
  if (response.ok) return response;
  // A proxy's error is no JSON.
  const problem = await response.json().catch(() => ({}));
  throw new Problem({ message: `The server answered ${response.status}.`, error_code: response.status * 100, ...problem });
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export const call = async (path, signal, body) => (await send(path, signal, body)).json();

const rowStart = '{"row":', deletedEnd = ',"deleted":true}';

/**
 * Calls take for each line of a reply, and fails unless the reply is complete.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(line: Line) => void} take
 * @param {object} [body]
 */
export async function stream(path, signal, take, body) {
  const response = await send(path, signal, body);
  const reader = /** @type {NonNullable<Response["body"]>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "", rested = performance.now();
  for (;;) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined || signal.aborted) throw new Problem({ message: "The connection was lost before the reply was complete." });
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const text of lines) {
      if (text.startsWith(rowStart)) {
        const deleted = text.endsWith(deletedEnd);
        take({ row: text.slice(rowStart.length, deleted ? -deletedEnd.length : -1), deleted });
        continue;
      }
      const line = JSON.parse(text);
      if (line.error) throw new Problem(line.error);
      if (line.done) return;
      take(line);
    }
    // Reads that are answered at once would never let the page draw, or see a click on Stop.
    if (performance.now() - rested > 50 && !document.hidden) {
      await sleep(0);
      rested = performance.now();
    }
  }
}

/**
 * @param {Script} script
 * @param {AbortSignal} signal
 * @param {(line: Line) => void} take
 */
export const runSQL = (script, signal, take = () => {}) => stream("sql", signal, take, script);

/** @param {number} millis */
const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/**
 * Repeats some work while the page is visible, and less often if it is slow.
 * @param {number} millis
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work It must not fail.
 */
export async function repeat(millis, signal, work) {
  for (let first = true; !signal.aborted; first = false) {
    const began = performance.now();
    if (first || !document.hidden) await work();
    await sleep(Math.min(Math.max(millis, 4 * (performance.now() - began)), 10 * millis));
  }
}
