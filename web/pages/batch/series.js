/** Turns rows of results into the series of a plot. */
import { exact } from "../../lib/format.js";

/**
 * @typedef {{x: number, y: number, unit: string, shown: [string, string]}} Point
 * @typedef {{label: string, points: Point[]}} Series
 * @typedef {{x: string, y: string, series: string, logx: boolean, logy: boolean}} Axes
 */

/**
 * @param {Value} value
 * @param {boolean} isLogarithmic
 * @returns {number | null} null if it has no place on the axis
 */
function place(value, isLogarithmic) {
  const number = value === null || value === "" ? NaN : Number(value);
  return Number.isFinite(number) && (!isLogarithmic || number > 0) ? number : null;
}

/**
 * Each value's label, in order. Past `most` of them, neighbours share one.
 * @param {string[]} values
 * @param {number} most
 */
function labelsOf(values, most) {
  const sorted = [...new Set(values)].sort((a, b) =>
    Number(a) - Number(b) || a.localeCompare(b, "en", { numeric: true }));
  const size = Math.ceil(sorted.length / most);
  return new Map(sorted.map((value, at) => {
    const start = at - (at % size);
    const [first, last] = [sorted[start], sorted[Math.min(start + size, sorted.length) - 1]];
    return [value, first === last ? first || "(none)" : `${first} to ${last}`];
  }));
}

/**
 * @param {Results} results
 * @param {Axes} axes
 * @param {number} most series
 * @returns {Series[]}
 */
export function seriesOf({ columns, rows }, axes, most) {
  const [unit, across, up, by] = ["unit", axes.x, axes.y, axes.series].map((wanted) =>
    columns.findIndex(({ name }) => name === wanted));
  const labels = labelsOf(rows.map((row) => exact(row[by])), most);
  /** @type {Map<string | undefined, Series>} */
  const groups = new Map([...labels.values()].map((label) => [label, { label, points: [] }]));
  for (const row of rows) {
    const [x, y] = [place(row[across], axes.logx), place(row[up], axes.logy)];
    if (x === null || y === null) continue;
    groups.get(labels.get(exact(row[by])))?.points.push(
      { x, y, unit: exact(row[unit]), shown: [exact(row[across]), exact(row[up])] });
  }
  for (const { points } of groups.values()) points.sort((a, b) => a.x - b.x);
  return [...groups.values()].filter(({ points }) => points.length);
}

/**
 * The parameters and labels that differ among these rows, those with the most values first.
 * @param {Results} results
 */
export function varying({ columns, rows }) {
  return columns
    .map((column, at) => ({ ...column, count: new Set(rows.map((row) => row[at])).size }))
    .filter(({ kind, count }) => count > 1 && (kind === "param" || kind === "label"))
    .sort((a, b) => b.count - a.count);
}

/**
 * What a plot shows, in words.
 * @param {Series[]} series
 * @param {Axes} axes
 */
export function describe(series, axes) {
  const ranges = series.map(({ label, points }) => {
    const byHeight = [...points].sort((a, b) => a.y - b.y);
    const [least, greatest] = [byHeight[0], byHeight[byHeight.length - 1]].map(
      ({ shown: [x, y] }) => `${y} at ${axes.x} ${x}`);
    const where = axes.series ? `Where ${axes.series} is ${label}, it` : "It";
    return `${where} runs from ${least} to ${greatest}.`;
  });
  return [`A plot of ${axes.y} against ${axes.x}.`, ...ranges].join(" ");
}
