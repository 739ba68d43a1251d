/** The conditions on a batch's results, which its table, plot and downloads share. */
import { get, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { amendQuery, query } from "../../lib/router.js";
import { field, form, input, select } from "../../parts/forms.js";
import { icon } from "../../parts/icons.js";

/** @type {[string, string][]} */
const OPERATORS = [["==", "="], ["!=", "≠"], ["<", "<"], ["<=", "≤"], [">", ">"], [">=", "≥"]];

export function conditions() {
  return query().getAll("where");
}

/**
 * @param {string} batchName
 * @param {import("../../lib/api.js").Query} [wanted]
 * @returns {Promise<Results>}
 */
export function getResults(batchName, wanted = { limit: 1 }) {
  return get(path`/batches/${batchName}/results`, { format: "json", ...wanted });
}

/**
 * @param {string} batchName
 * @param {Column[]} columns
 * @param {() => unknown} onChange
 */
export function filter(batchName, columns, onChange) {
  const column = select("column", columns.map(({ name }) => name), columns[1]?.name);
  const operator = select("operator", OPERATORS);
  const value = input("value", { required: true });
  const chips = h("span", { class: "buttons" });

  /** @param {string[]} where */
  function change(where) {
    amendQuery({ where });
    drawChips();
    onChange();
  }

  function drawChips() {
    fill(chips, conditions().map((condition) => {
      const onclick = () => {
        change(conditions().filter((other) => other !== condition));
        column.focus();
      };
      const label = `Remove the filter ${condition}`;
      return h("button", { type: "button", class: "chip", "aria-label": label, onclick },
        condition, icon("cross"));
    }));
  }

  async function add() {
    const condition = column.value + operator.value + value.value.trim();
    const where = [...new Set([...conditions(), condition])];
    // One that the server refuses stays in the form, with the cause.
    await getResults(batchName, { where, limit: 1 });
    value.value = "";
    change(where);
  }

  const narrow = field("is", operator);
  narrow.classList.add("narrow");
  drawChips();
  return form(add, h("div", { class: "fields filter" },
    field("Only where", column), narrow, field("Value", value),
    h("button", { class: "button" }, "Filter"), chips));
}
