/** Lists of a batch's units: by state, and those that failed with their reasons. */
import { gather, getLines, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { exact } from "../../lib/format.js";
import { amendQuery, query } from "../../lib/router.js";
import { badge, card } from "../../parts/blocks.js";
import { segments } from "../../parts/forms.js";
import { paged } from "../../parts/live.js";
import { empty } from "../../parts/states.js";
import { table } from "../../parts/table.js";

/** @import {TableColumn} from "../../parts/table.js" */

const PAGE_ROWS = 25;
/** @type {[string, string][]} */
const STATES = [["", "All"], ["open", "Open"], ["valid", "Valid"], ["disputed", "Disputed"]];

/**
 * @template {UnitSpec} Row
 * @param {Batch} batch
 * @param {string} label
 * @param {Row[]} units
 * @param {TableColumn<Row>} about the column that follows the unit's number
 */
function unitTable(batch, label, units, about) {
  /**
   * @param {"params" | "labels"} part
   * @param {string} look
   * @returns {TableColumn<Row>[]}
   */
  const columnsOf = (part, look) =>
    [...new Set(units.flatMap((unit) => Object.keys(unit[part] ?? {})))].map((name) => ({
      title: name, look, cell: (unit) => exact(new Map(Object.entries(unit[part] ?? {})).get(name)),
    }));
  return table(label, units, ({ unit }) => unit, [
    {
      title: "Unit", look: "slim",
      cell: ({ unit }) => h("a", { href: path`/batches/${batch.name}/units/${unit}` }, unit),
    },
    about, ...columnsOf("params", "number"), ...columnsOf("labels", "prose"),
  ]);
}

/** @type {import("../batch.js").View} */
export function unitsView(batch, signal) {
  let [state] = STATES.find(([name]) => name === query().get("state")) ?? STATES[0];
  const list = paged(signal, 0, async (after) => {
    /** @type {{units: Unit[], next: Cursor}} */
    const { units, next } = await gather(
      path`/batches/${batch().name}/units`, "units", { state, after, limit: PAGE_ROWS });
    const content = units.length
      ? unitTable(batch(), "Units", units, { title: "State", cell: (unit) => badge(unit.state) })
      : empty(`No ${state} units${next === null ? "" : " so far"}`,
        state === "disputed" && "A disputed unit is valid, but one of its reports was outvoted.");
    return { content, next };
  });
  const choices = segments("The units' state", STATES, state, (chosen) => {
    amendQuery({ state: (state = chosen) });
    list.restart();
  });
  return { element: card("Units", choices, list.element), outdate: list.outdate };
}

/** @type {import("../batch.js").View} */
export function failedView(batch, signal) {
  const list = paged(signal, 0, async (cursor) => {
    /** @type {(UnitSpec & {reason: string, cursor: string})[]} */
    const events = await getLines(path`/batches/${batch().name}/feed`,
      { event: "failed", current: "true", cursor, limit: PAGE_ROWS + 1 });
    const content = events.length
      ? unitTable(batch(), "Failed units", events.slice(0, PAGE_ROWS), {
        title: "Reason", look: "wide reason",
        cell: ({ reason }) => h("span", { class: "message" }, reason),
      })
      : empty("No unit has failed", null, { symbol: "check" });
    return { content, next: events.length > PAGE_ROWS ? events[PAGE_ROWS - 1].cursor : null };
  });
  return { element: card("Failed units", null, list.element), outdate: list.outdate };
}
