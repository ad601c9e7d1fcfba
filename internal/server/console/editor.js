// A SQL editor: a transparent text area over a coloured copy of its text.

import { fill, h } from "./dom.js";

const keywords = new Set(`ADD ALL ALTER AND AS ASC BETWEEN BY CASE CAST CHANGES CREATE CROSS DEFINE DELETE DESC DESCRIBE DISTINCT DROP ELSE EMIT END EXISTS
  EXPLAIN FALSE FINAL FROM FULL GROUP HAVING HOPPING IF IN INNER INSERT INTO IS JOIN KEY LEFT LIKE LIMIT LOOKUP NOT NULL OFFSET ON OR ORDER PARTITION PAUSE
  PRIMARY PRINT REPLACE RESUME RIGHT SELECT SESSION SET SHOW SINK SOURCE STREAM TABLE TERMINATE THEN TRUE TUMBLING UNION USING VALUES WHEN WHERE
  WINDOW WITH WITHIN`.split(/\s+/));
const token = /(--.*|\/\*[^]*?(?:\*\/|$)|'[^']*'?|`[^`]*`?|"[^"]*"?|\w+)/;
const maxColoured = 50_000;

/**
 * Returns SQL as coloured pieces.
 * @param {string} sql
 */
export function highlight(sql) {
  if (sql.length > maxColoured) return [sql];
  return sql.split(token).map((text, i) => {
    const kind = i % 2 === 1 && (/^[-/]/.test(text) ? "comment" : /^['\d]/.test(text) ? "literal" : keywords.has(text.toUpperCase()) && "keyword");
    return kind ? h("span", { class: kind }, text) : text;
  });
}

/**
 * Returns the statements of a script that set variables or settings, before the nth of its others.
 * @param {string} sql
 * @param {number} n From 1.
 */
export function settingsBefore(sql, n) {
  const statements = [""];
  sql.split(token).forEach((text, i) => {
    const [first, ...rest] = i % 2 === 0 ? text.split(";") : [/^[-/]/.test(text) ? " " : text];
    statements[statements.length - 1] += first;
    statements.push(...rest);
  });
  let settings = "";
  for (const statement of statements.filter((text) => text.trim())) {
    if (/^\s*(UN)?(DEFINE|SET)\b/i.test(statement)) settings += `${statement};`;
    else if (--n === 0) break;
  }
  return settings;
}

/**
 * @param {string} label
 * @param {string} text
 * @param {() => void} submit Ctrl-Enter calls it.
 */
export function editor(label, text, submit) {
  const area = h("textarea", { "aria-label": label, spellcheck: "false", autocapitalize: "off", autocomplete: "off", wrap: "off", "aria-keyshortcuts": "Control+Enter Meta+Enter" });
  const copy = h("pre", { "aria-hidden": "true" }), gutter = h("pre", { class: "gutter", "aria-hidden": "true" });

  /** @param {number} faultAt */
  function draw(faultAt = -1) {
    const sql = area.value, word = faultAt < 0 ? "" : (/^(\w+|.)/u.exec(sql.slice(faultAt))?.[0] ?? "");
    area.ariaInvalid = String(faultAt >= 0);
    gutter.textContent = sql.split("\n").map((_, i) => i + 1).join("\n");
    if (faultAt < 0) fill(copy, ...highlight(sql), "\n");
    else fill(copy, ...highlight(sql.slice(0, faultAt)), h("mark", {}, word || " "), ...highlight(sql.slice(faultAt + word.length)), "\n");
  }
  area.addEventListener("input", () => draw());
  area.addEventListener("keydown", (e) => {
    if (e.key !== "Enter" || !(e.ctrlKey || e.metaKey)) return;
    e.preventDefault();
    submit();
  });
  area.value = text;
  draw();

  return {
    element: h("div", { class: "editor" }, gutter, h("div", {}, copy, area)),
    area,
    /** @param {string} sql */
    set(sql) {
      area.value = sql;
      draw();
    },
    /** Returns the selected text, or else all. A selection is padded, so that errors have the editor's lines and columns. */
    chosen() {
      const { value, selectionStart: from, selectionEnd: to } = area;
      return from === to ? value : value.slice(0, from).replace(/[^\n]/gu, " ") + value.slice(from, to);
    },
    /**
     * Marks the place of an error, and puts the caret there.
     * @param {number} line
     * @param {number} column
     */
    point(line, column) {
      const lines = area.value.split("\n");
      if (line < 1 || line > lines.length) return;
      const at = [...lines.slice(0, line - 1), [...lines[line - 1]].slice(0, column - 1).join("")].join("\n").length;
      draw(at);
      area.focus();
      area.setSelectionRange(at, at);
      copy.querySelector("mark")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    },
    unmark: () => draw(),
  };
}
