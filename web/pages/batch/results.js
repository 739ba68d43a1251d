/** A batch's results as a table. */
import { apiUrl, gather, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { counted, exact, percent } from "../../lib/format.js";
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
  if (!rows.length) return next === null && empty("No result matches", "Remove a filter.");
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

/**
 * Fills a page of results in rounds, each going on from the last, since a filter's matches may lie
 * far apart.
 * @param {string} route
 */
function searcher(route) {
  /** @type {{key: string, results: Results} | null} */
  let unfinished = null;

  return async (/** @type {string[]} */ where, /** @type {string | null} */ after) => {
    const key = JSON.stringify([where, after]);
    const earlier = unfinished?.key === key ? unfinished.results : null;
    const limit = PAGE_ROWS - (earlier?.rows.length ?? 0);
    /** @type {Results} */
    const results =
      await gather(route, "rows", { format: "json", where, after: earlier?.next ?? after, limit });
    results.rows.unshift(...earlier?.rows ?? []);
    const goesOn = results.next !== null && results.rows.length < PAGE_ROWS;
    unfinished = goesOn ? { key, results } : null;
    return { results, goesOn, isLong: goesOn || !!earlier };
  };
}

/** @type {import("../batch.js").View} */
export function resultsView(batch, signal) {
  const { name } = batch();
  const route = path`/batches/${name}/results`;
  const [downloads, controls] = [h("div", { class: "buttons" }), h("div", { class: "stack" })];
  const search = searcher(route);
  let wasLong = false;
  /** @type {ReturnType<typeof paged>} */
  const list = paged(signal, 0, async (after) => {
    const where = conditions();
    redraw(downloads, ["csv", "ndjson"].map((format) => download(
      batch(), apiUrl(route, { format, where }), `${name}.${format}`, format.toUpperCase())));
    const { results, goesOn, isLong } = await search(where, after);
    wasLong = isLong;
    if (goesOn && !signal.aborted) setTimeout(list.refresh);
    const progress = goesOn && h("p", { class: "note" },
      `Searching: ${percent(Number(results.next), batch().units.total)} of the batch so far.`);
    return { content: [rowsOf(batch(), results), progress], next: goesOn ? null : results.next };
  });
  // Apart from the list, so that a bad condition in the address can still be removed.
  const status = live(signal, 0, async () => {
    fill(controls, filter(name, (await getResults(name)).columns, list.restart));
    return null;
  });
  const element = card("Validated results", downloads, status.element, controls, list.element);
  // A long search is not made again for each new result.
  return { element, outdate: () => void (wasLong || list.outdate()) };
}
