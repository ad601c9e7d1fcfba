// Keeps what every page shows up to date: the session, the definitions and the tasks' status.

import { call, Problem, repeat } from "./api.js";

/**
 * @typedef {object} Task
 * @property {string} name
 * @property {string} kind
 * @property {string} state
 * @property {number} read
 * @property {number} written
 * @property {number} rate
 * @property {number} lag
 * @property {number} duplicates
 * @property {number} changed
 * @property {number} gaps
 * @property {number} rejects
 * @property {number} unmatched
 * @property {number} skipped
 * @property {number | null} quota_left
 * @property {string} [waits_for]
 * @property {string} [last_error]
 * @property {string} [last_error_at]
 */

/** @typedef {{properties: {name: string, value: string}[]}} Endpoint */
/** @typedef {{id: number, name: string, kind: string, topic: string, statement: string, columns: {name: string}[], source?: Endpoint, lookup?: Endpoint}} Relation */
/** @typedef {{id: string, insert?: boolean, inputs: Relation[], lookups?: Relation[], output: Relation, statement: string}} Query */
/** @typedef {{name: string, input: string, target: Endpoint, statement: string}} Sink */
/** @typedef {{name: string, kind: string, input?: string, output?: string}} Program */
/** @typedef {{revision: number, relations: Record<string, Relation>, queries: Record<string, Query>, sinks: Record<string, Sink>, programs: Record<string, Program>}} Catalog */
/** @typedef {{role: string, signed_in: boolean, version: string}} Session */
/** @typedef {{at: number, rate: number, lag: number, afterGap: boolean}} Sample A gap is a time when status was not read. */

export const historyMillis = 5 * 60_000;
const pollMillis = 1000, definitionsMillis = 5000, patienceMillis = 15_000;

export const live = {
  /** @type {Session | null} */
  session: null,
  /** @type {Catalog} */
  catalog: { revision: -1, relations: {}, queries: {}, sinks: {}, programs: {} },
  /** @type {Map<string, Task>} */
  tasks: new Map(),
  /** @type {Map<string, Sample[]>} */
  history: new Map(),
  /** Why the last refresh failed, if it did. @type {Problem | null} */
  problem: null,
};

const changes = new EventTarget();
let definedAt = 0, asked = 0, answered = 0;

/**
 * Calls draw now and after each refresh.
 * @param {AbortSignal} signal
 * @param {() => void} draw
 */
export function watch(signal, draw) {
  changes.addEventListener("change", draw, { signal });
  draw();
}

/**
 * @param {Task[]} tasks
 * @param {boolean} wasLost
 */
function record(tasks, wasLost) {
  const at = Date.now();
  live.tasks = new Map(tasks.map((task) => [task.name, task]));
  live.history = new Map(tasks.map(({ name, rate, lag }) => {
    const kept = (live.history.get(name) ?? []).filter((sample) => at - sample.at < historyMillis);
    return [name, [...kept, { at, rate, lag, afterGap: wasLost || at - (kept.at(-1)?.at ?? at) > patienceMillis }]];
  }));
}

/** @param {boolean} all Whether the definitions may have changed. */
export async function refresh(all = true) {
  const signal = AbortSignal.timeout(patienceMillis), turn = ++asked;
  try {
    const { tasks } = /** @type {{tasks: Task[]}} */ (await call("status", signal));
    let { session, catalog } = live;
    if (all || live.problem || Date.now() - definedAt > definitionsMillis || tasks.length !== live.tasks.size) {
      session = /** @type {Session} */ (await call("session", signal));
      catalog = /** @type {Catalog} */ (await call("catalog", signal));
      definedAt = Date.now();
    }
    if (turn < answered) return;
    answered = turn;
    record(tasks, live.problem !== null);
    Object.assign(live, { session, catalog, problem: null });
  } catch (error) {
    live.problem = error instanceof Problem ? error : new Problem({ message: String(error) });
  }
  changes.dispatchEvent(new Event("change"));
}

export const lockedOut = () => live.problem?.status === 401;

/** @param {AbortSignal} signal */
export const keepFresh = (signal) => repeat(pollMillis, signal, () => refresh(false));

/** @param {Task | undefined} task */
export const isFailing = (task) => task?.state === "failed" || task?.state === "retrying";

/** The streams and tables that have events, by name. */
export const storedRelations = () => Object.values(live.catalog.relations).filter((r) => !r.lookup);
