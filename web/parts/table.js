import { h } from "../lib/dom.js";

/**
 * @template Row
 * @typedef {object} TableColumn
 * @property {import("../lib/dom.js").Child} title
 * @property {(row: Row) => import("../lib/dom.js").Child} cell
 * @property {string} [look] "number" aligns it, "wide" and the wider "prose" let it wrap, and
 *   "minor" hides it on a phone
 */

/**
 * A table that is too wide scrolls by itself, by keyboard too.
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key what tells a row from the others across updates
 * @param {TableColumn<Row>[]} columns
 */
export function table(label, rows, key, columns) {
  return h("div", { class: "table", role: "group", "aria-label": label, tabindex: 0 },
    h("table", {},
      h("thead", {}, h("tr", {},
        columns.map(({ title, look }) => h("th", { scope: "col", class: look }, title)))),
      h("tbody", {}, rows.map((row) => h("tr", { "data-key": key(row) },
        columns.map(({ cell, look }) => h("td", { class: look }, cell(row))))))));
}
