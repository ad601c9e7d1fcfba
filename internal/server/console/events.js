// The browser of a stream's events. It shows one page of one partition, newest first.

import { call, repeat, stream } from "./api.js";
import { button, empty, eventsLink, failure, field, fill, h, heading, linkButton, loading, region, setText, sqlLink, table } from "./dom.js";
import { exact, shorten, time } from "./format.js";
import { live, storedRelations } from "./live.js";
import { indent } from "./values.js";

/** @import {StoredRecord} from "./api.js" */
/** @typedef {{start: number, end: number}} Span */
/** @typedef {(from: number | string) => Promise<StoredRecord[]>} Read Returns a page from an offset or a time on. */
/** @typedef {{records: StoredRecord[], isLast: boolean}} Found No event follows the last page. On Kafka, its end may lie further, behind a transaction's marker. */

const pageEvents = 50, followMillis = 500, maxValue = 100_000, maxLine = 400;

/**
 * @param {string} name
 * @param {string} partition
 * @param {AbortSignal} signal
 * @returns {Read}
 */
const reader = (name, partition, signal) => async (from) => {
  /** @type {StoredRecord[]} */
  const records = [];
  const search = new URLSearchParams({ from: String(from), partition, limit: String(pageEvents) });
  await stream(`records/${encodeURIComponent(name)}?${search}`, signal, ({ record }) => {
    if (record) records.push({ ...record, value: record.value && structuredClone(shorten(record.value, maxValue)) });
  });
  return records;
};

/**
 * Returns the page that ends before an offset. Offsets may have gaps, as in a compacted
 * table, so it looks back twice as far each time, and halves a span that holds too much.
 * @param {Read} read
 * @param {number} start
 * @param {number} end
 */
async function readBefore(read, start, end) {
  /** @type {StoredRecord[]} */
  let page = [];
  for (let step = pageEvents; end > start && page.length < pageEvents; ) {
    const from = Math.max(start, end - step), records = (await read(from)).filter((r) => r.offset < end);
    if (records.length === pageEvents && records[pageEvents - 1].offset < end - 1) step = Math.ceil((end - from) / 2);
    else [page, end, step] = [[...records, ...page], from, 2 * step];
  }
  return page.slice(-pageEvents);
}

/** @param {StoredRecord} record */
function eventRow({ offset, time: at, key, value }) {
  const whole = h("pre"), details = h("details", {}, h("summary", {}, value?.slice(0, maxLine) || "(empty)"), whole);
  details.addEventListener("toggle", () => setText(whole, indent(value ?? "")));
  return h("tr", {}, h("td", { class: "number" }, String(offset)), h("td", { class: "time" }, time(at)),
    key === null ? h("td", { class: "null" }, "NULL") : h("td", { class: "value code" }, shorten(key, maxLine)),
    value === null ? h("td", { class: "null" }, "NULL") : h("td", { class: "event" }, details));
}

/**
 * @param {string} name
 * @param {HTMLElement} chooser
 * @param {AbortSignal} signal
 */
function browser(name, chooser, signal) {
  const partition = h("select", { onchange: () => latest() }), partitionField = field("Partition", partition), drawPartitions = region(partition);
  const from = h("input", { placeholder: "0, or 2027-01-31 09:30", size: 24, required: true });
  const follow = h("input", { type: "checkbox", role: "switch", checked: true, onchange: () => follow.checked && latest() });
  // An event that the visitor reaches for must stay where it is.
  const hold = () => {
    if (follow.checked) request.abort();
    follow.checked = false;
  };
  const body = h("tbody", { onpointerdown: hold, onfocusin: hold }), place = h("span"), messages = h("div", { class: "stack" }, loading()), drawMessage = region(messages);
  // Below a page of events, an error would be out of sight.
  const errors = h("div", { class: "stack" }), drawError = region(errors);
  /** @type {StoredRecord[]} */
  let page = [];
  let request = new AbortController(), shownEnd = -1, pending = 0;

  /** @param {(read: Read, span: Span) => Promise<Found>} choose */
  async function load(choose) {
    request.abort();
    const own = AbortSignal.any([signal, (request = new AbortController()).signal]);
    pending++;
    try {
      const { partitions } = /** @type {{partitions: Span[]}} */ (await call(`bounds/${encodeURIComponent(name)}`, own));
      const filled = partitions.map((p) => p.end > p.start), chosen = partition.value ? partition.selectedIndex : filled.indexOf(true);
      drawPartitions(filled, () => filled.map((has, i) => h("option", { value: i, selected: i === chosen }, has ? String(i) : `${i} (empty)`)));
      partitionField.hidden = partitions.length === 1;
      const span = partitions[partition.selectedIndex];
      show(await choose(reader(name, partition.value, own), span), span);
      drawError("", () => []);
    } catch (error) {
      if (!own.aborted) {
        drawError(String(error), () => [failure(error)]);
        if (shownEnd < 0) fill(messages);
      }
    }
    pending--;
  }

  /** @type {(found: Found, span: Span) => void} */
  function show({ records, isLast }, { start, end }) {
    if (records !== page) fill(body, ...records.toReversed().map(eventRow));
    [page, shownEnd] = [records, end];
    const first = page[0]?.offset ?? end, last = page.at(-1)?.offset ?? end, final = page.length > 0 && (isLast || last >= end) ? last : end - 1;
    setText(place, end === start ? "" : `${page.length > 0 ? `Offsets ${exact(first)}–${exact(last)}, of` : "The offsets are"} ${exact(start)}–${exact(final)}`);
    [older.ariaDisabled, newer.ariaDisabled] = [String(first <= start), String(last >= final)];
    drawMessage([page.length === 0, end === start], () => [page.length === 0 && (end === start
      ? empty("events", partitionField.hidden ? "No events yet" : "No events in this partition yet", h("p", {}, "With Follow on, they show here as they are stored."))
      : empty("events", "No events from there on", h("p", {}, "Try an earlier offset or time.")))]);
  }

  /** @type {(read: Read, span: Span) => Promise<Found>} */
  const lastPage = async (read, { start, end }) => ({ records: await readBefore(read, start, end), isLast: true });
  /** @type {(read: Read, first: number | string) => Promise<Found>} */
  const pageFrom = (read, first) => read(first).then((records) => ({ records, isLast: records.length < pageEvents }));
  const latest = () => load(lastPage);
  /** @param {Parameters<typeof load>[0]} choose */
  const move = (choose) => (/** @type {Event} */ event) => {
    event.preventDefault();
    if (/** @type {Element} */ (event.currentTarget).ariaDisabled === "true") return;
    follow.checked = false;
    load(choose);
  };
  const older = button("Older", move(async (read, { start, end }) => ({ records: await readBefore(read, start, page[0]?.offset ?? end), isLast: page.length === 0 })));
  const newer = button("Newer", move(async (read) => {
    const found = await pageFrom(read, (page.at(-1)?.offset ?? -1) + 1);
    return found.records.length > 0 ? found : { records: page, isLast: true };
  }));
  const oldest = button("Oldest", move((read, { start }) => pageFrom(read, start)));

  partitionField.hidden = true;
  repeat(followMillis, signal, async () => {
    if (follow.checked && pending === 0 && !live.problem) await load(async (read, span) => (span.end === shownEnd ? { records: page, isLast: true } : lastPage(read, span)));
  });
  return h("section", { class: "card events" },
    h("form", { class: "toolbar", onsubmit: move((read) => pageFrom(read, from.value.trim())) }, chooser, partitionField, field("From an offset or a time (UTC)", from),
      h("button", { class: "button" }, "Go"), h("label", { class: "switch" }, follow, "Follow")),
    errors,
    h("div", { class: "toolbar paging" }, place, button("Latest", latest), newer, older, oldest),
    table("Events", ["Offset#", "Time (UTC)", "Key", "Value"], body), messages);
}

/**
 * @param {AbortSignal} signal
 * @param {URLSearchParams} parameters
 */
export function eventsPage(signal, parameters) {
  const relations = storedRelations().map((r) => r.name);
  const topics = Object.values(live.catalog.programs).flatMap((p) => [p.input ?? "", p.output ?? ""]).filter((topic) => !storedRelations().some((r) => r.topic === topic));
  const name = parameters.get("name") ?? storedRelations().filter((r) => r.name !== "REJECTS").sort((a, b) => a.id - b.id)[0]?.name ?? "REJECTS";
  const names = [...new Set([...relations, ...topics, name])].filter(Boolean);
  const head = h("div"), body = h("div");
  const select = h("select", { onchange: () => open(select.value) }, ...names.map((n) => h("option", { value: n, selected: n === name }, n)));
  const chooser = field("Stream, table or topic", select);
  let visit = new AbortController();

  /** @param {string} chosen */
  function open(chosen) {
    const focused = document.activeElement === select;
    visit.abort();
    visit = new AbortController();
    history.replaceState(null, "", eventsLink(chosen));
    fill(head, heading("Events", "Every record, as it was stored.", relations.includes(chosen) && linkButton("Query", sqlLink(chosen), "sql")));
    fill(body, browser(chosen, chooser, AbortSignal.any([signal, visit.signal])));
    if (focused) select.focus();
  }
  open(name);
  return [head, body];
}
