// Values stay the JSON text that the server sent, since JavaScript's numbers would round a BIGINT or a DECIMAL.

/** @typedef {{name: string, type: string}} Column */

/**
 * Calls visit for each bracket, comma and colon of a JSON text that is outside its strings.
 * @param {string} json
 * @param {(mark: string, at: number) => void} visit
 */
function scan(json, visit) {
  for (let at = 0, quoted = false; at < json.length; at++) {
    const c = json[at];
    if (c === '"') quoted = !quoted;
    else if (quoted) at += c === "\\" ? 1 : 0;
    else if ("[]{},:".includes(c)) visit(c, at);
  }
}

/**
 * Returns the text of each element of a JSON array.
 * @param {string} array
 */
export function splitRow(array) {
  /** @type {string[]} */
  const cells = [];
  let depth = 0, start = 1;
  scan(array, (mark, at) => {
    if (mark === "[" || mark === "{") depth++;
    else if (mark === "]" || mark === "}") depth--;
    if (depth === 0 || (depth === 1 && mark === ",")) {
      cells.push(array.slice(start, at));
      start = at + 1;
    }
  });
  return cells;
}

/**
 * A cell as people read it: a string without its quotes, and NULL as nothing.
 * @param {string} cell
 * @returns {string}
 */
export const textOf = (cell) => (cell[0] === '"' ? JSON.parse(cell) : cell === "null" ? "" : cell);

/** @param {Column} column */
export const isNumeric = (column) => /^(INT|BIGINT|DOUBLE|DECIMAL)/.test(column.type);

const maxIndent = 20;

/**
 * Indents JSON, and leaves any other text as it is.
 * @param {string} text
 */
export function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let out = "", depth = 0, start = 0, opened = false;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, maxIndent));
  scan(text, (mark, at) => {
    const value = text.slice(start, at).trim(), closes = mark === "]" || mark === "}", isEmpty = opened && closes && !value;
    out += (opened && !isEmpty ? newline() : "") + value;
    opened = mark === "[" || mark === "{";
    depth += opened ? 1 : closes ? -1 : 0;
    out += (closes && !isEmpty ? newline() : "") + mark + (mark === "," ? newline() : mark === ":" ? " " : "");
    start = at + 1;
  });
  return out + text.slice(start).trim();
}
