// Turns the definitions into a graph. A stream or table is one node with the task that fills it.

/** @import {Icon} from "./dom.js" */
/** @import {Catalog, Endpoint} from "./live.js" */

/**
 * @typedef {object} Part
 * @property {string} name
 * @property {string} label What kind of thing it is.
 * @property {Icon} picture
 * @property {boolean} isTask Status lists it, under its name.
 * @property {boolean} hasEvents
 * @property {string} [statement]
 * @property {string} [uri] With its credentials masked.
 * @property {Part[]} inputs
 * @property {Part[]} outputs
 */

/**
 * @param {Endpoint | undefined} endpoint
 * @param {string} name
 */
const property = (endpoint, name) => endpoint?.properties.find((p) => p.name.toLowerCase() === name)?.value;

/** @param {Catalog} catalog */
export function partsOf(catalog) {
  /** @type {Part[]} */
  const parts = [];
  /** @param {Pick<Part, "name" | "label" | "picture"> & Partial<Part>} given */
  const add = (given) => parts[parts.push({ isTask: true, hasEvents: false, inputs: [], outputs: [], ...given }) - 1];
  /** @type {(from: Part | undefined, to: Part | undefined) => void} */
  const join = (from, to) => {
    if (!from || !to || from === to || from.outputs.includes(to)) return;
    from.outputs.push(to);
    to.inputs.push(from);
  };

  const relations = Object.values(catalog.relations).sort((a, b) => a.id - b.id);
  const byName = new Map(relations.map((r) => {
    const kind = r.kind.toLowerCase() === "table" ? "table" : "stream", outside = r.source ?? r.lookup;
    return [r.name, add({
      name: r.name, label: r.source ? `source ${kind}` : r.lookup ? "lookup table" : kind, picture: outside ? "source" : kind,
      isTask: Boolean(r.source), hasEvents: !r.lookup, statement: r.statement, uri: property(outside, "uri"),
    })];
  }));
  /** @type {Map<string, Part | undefined>} */
  const byTopic = new Map();
  for (const r of relations) {
    const part = byName.get(r.name), parent = property(r.source, "for_each")?.trim();
    if (parent) join(byName.get(parent) ?? byName.get(parent.toUpperCase()), part);
    // A second definition on a topic is a view of the first.
    if (byTopic.has(r.topic)) join(byTopic.get(r.topic), part);
    else if (!r.lookup) byTopic.set(r.topic, part);
  }
  /** @param {string} name */
  const topic = (name) => {
    if (!byTopic.has(name)) byTopic.set(name, add({ name, label: "topic", picture: "stream", isTask: false, hasEvents: true }));
    return byTopic.get(name);
  };

  for (const q of Object.values(catalog.queries)) {
    const output = byName.get(q.output.name);
    const part = q.insert ? add({ name: q.id, label: "insert query", picture: "sql" }) : output;
    if (!part) continue;
    Object.assign(part, { isTask: true, statement: q.statement, label: q.insert ? part.label : `${part.label} query` });
    for (const input of [...q.inputs, ...(q.lookups ?? [])]) join(byName.get(input.name), part);
    join(part, output);
  }
  for (const s of Object.values(catalog.sinks)) {
    join(byName.get(s.input), add({ name: s.name, label: "sink", picture: "sink", statement: s.statement, uri: property(s.target, "uri") }));
  }
  for (const p of Object.values(catalog.programs)) {
    const part = add({ name: p.name, label: p.kind, picture: "program" });
    if (p.input) join(topic(p.input), part);
    if (p.output) join(part, topic(p.output));
  }
  return parts.filter((part) => part.name !== "REJECTS" || part.outputs.length > 0);
}

/**
 * Returns the parts that can be reached from one, with itself.
 * @param {Part} start
 * @param {(part: Part) => Part[]} next
 */
export function reach(start, next) {
  const found = new Set([start]);
  for (const part of found) for (const other of next(part)) found.add(other);
  return found;
}

/**
 * Returns a part, all that feeds it, and all that it feeds.
 * @param {Part} part
 */
export const lineage = (part) => new Set([...reach(part, (p) => p.inputs), ...reach(part, (p) => p.outputs)]);
