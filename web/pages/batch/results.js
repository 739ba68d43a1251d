/** A batch's results as a table. */
import { apiUrl, gather, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { counted, exact } from "../../lib/format.js";
import { redraw } from "../../lib/redraw.js";
import { card } from "../../parts/blocks.js";
import { download } from "../../parts/download.js";
import { live, paged } from "../../parts/live.js";
import { empty } from "../../parts/states.js";
import { table } from "../../parts/table.js";
import { conditions, filter, getResults } from "./filter.js";

const PAGE_ROWS = 25;
const MOST_COLUMNS = 100;
const KINDS = { unit: "", param: "parameter", input: "input", label: "label", result: "result" };

/** @param {Batch} batch */
export function noResults(batch) {
  return empty("No results yet", batch.finished
    ? "No unit of this batch was validated."
    : "They will appear here as units are validated.");
}

/**
 * @param {Batch} batch
 * @param {Results} results
 */
function rowsOf(batch, { columns, rows, next }) {
  if (!batch.units.valid && !rows.length) return noResults(batch);
  if (!rows.length) {
    return next === null
      ? empty("No result matches", "Remove a filter to see more.")
      : empty("No match so far", "Next searches further into the batch.");
  }
  const unitLink = (/** @type {Value[]} */ row) =>
    h("a", { href: path`/batches/${batch.name}/units/${exact(row[0])}` }, exact(row[0]));
  return [
    table("Results", rows, (row) => exact(row[0]),
      columns.slice(0, MOST_COLUMNS).map(({ name, kind, type }, place) => ({
        title: [h("small", {}, KINDS[kind]), h("strong", {}, name)],
        look: kind === "unit" ? "slim"
          : type === "text" ? "prose" : `number ${kind === "result" ? "answer" : ""}`,
        cell: kind === "unit" ? unitLink : (row) => exact(row[place]),
      }))),
    columns.length > MOST_COLUMNS && h("p", { class: "note" },
      `These are the first ${MOST_COLUMNS} of ${counted(columns.length, "column")}. The ` +
      "downloads have them all."),
  ];
}

/** @type {import("../batch.js").View} */
export function resultsView(batch, signal) {
  const { name } = batch();
  const route = path`/batches/${name}/results`;
  const [downloads, controls] = [h("div", { class: "buttons" }), h("div", { class: "stack" })];
  const list = paged(signal, 0, async (after) => {
    const where = conditions();
    redraw(downloads, ["csv", "ndjson"].map((format) => download(
      batch(), apiUrl(route, { format, where }), `${name}.${format}`, format.toUpperCase())));
    /** @type {Results} */
    const results = await gather(route, "rows", { format: "json", where, after, limit: PAGE_ROWS });
    return { content: rowsOf(batch(), results), next: results.next };
  });
  // Apart from the list, so that a bad condition in the address can still be removed.
  const status = live(signal, 0, async () => {
    fill(controls, filter(name, (await getResults(name)).columns, list.restart));
    return null;
  });
  const element = card("Validated results", downloads, status.element, controls, list.element);
  return { element, outdate: list.outdate };
}
