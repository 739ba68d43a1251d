/** Any field of a batch's results against any parameter. */
import { path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { counted, whole } from "../../lib/format.js";
import { amendQuery, go, query } from "../../lib/router.js";
import { SERIES_COLOURS, chart } from "../../parts/chart.js";
import { checkbox, field, select } from "../../parts/forms.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/states.js";
import { conditions, filter, getResults } from "./filter.js";
import { noResults } from "./results.js";
import { describe, seriesOf, varying } from "./series.js";

/** @import {Axes, Point, Series} from "./series.js" */

const USUAL_SAMPLE = 4000;
const MOST_SAMPLE = 10_000;
/** Enough to see which parameters vary. */
const GLANCE = 64;
const FEW_POINTS = 400;
/** So that series differ by more than their colour. */
const SHAPES = ["circle", "rectRot", "triangle", "rect"];

/** @param {number | string} tick */
function tickLabel(tick) {
  const value = Number(Number(tick).toPrecision(15));
  const isExtreme = value && (Math.abs(value) >= 1e7 || Math.abs(value) < 1e-4);
  return isExtreme ? value.toExponential().replace("+", "") : String(value);
}

/**
 * @param {string} text
 * @param {boolean} isLogarithmic
 */
function axis(text, isLogarithmic) {
  const title = { display: true, text, font: { weight: "600" } };
  const ticks = { maxRotation: 0, autoSkipPadding: 20, maxTicksLimit: 12, callback: tickLabel };
  return isLogarithmic
    ? { type: /** @type {const} */ ("logarithmic"), title, ticks }
    : { type: /** @type {const} */ ("linear"), title, ticks };
}

/**
 * @param {Series[]} series
 * @param {Axes} axes
 * @param {(unit: string) => void} open
 * @returns {import("../../parts/chart.js").Configure}
 */
function scatter(series, axes, open) {
  const isDense = series.reduce((sum, { points }) => sum + points.length, 0) > FEW_POINTS;
  // A line through points that share an x would show an order that is not there.
  const isJoined = !isDense && series.every(({ points }) =>
    points.every(({ x }, at) => x !== points[at - 1]?.x));
  return (colour) => ({
    data: {
      datasets: series.map(({ label, points }, at) => ({
        // Chart.js fails if a dataset's showLine is turned on later, so the width hides the line.
        showLine: true, borderWidth: isJoined ? 1.5 : 0,
        label, data: points, clip: 8, pointBorderWidth: 0,
        pointStyle: SHAPES[at % SHAPES.length], pointRadius: isDense ? 2 : 3.5, pointHitRadius: 5,
        pointHoverRadius: 6, borderColor: colour(`series-${at}`, 0.55),
        backgroundColor: colour(`series-${at}`, isDense ? 0.7 : 1),
      })),
    },
    options: {
      scales: { x: axis(axes.x, axes.logx), y: axis(axes.y, axes.logy) },
      interaction: { mode: "nearest", intersect: true },
      onClick: (event, [hit]) => {
        // A touch is how a phone shows the tooltip. The chart must also outlive its handler.
        if (!hit || /** @type {PointerEvent} */ (event.native).pointerType === "touch") return;
        setTimeout(open, 0, series[hit.datasetIndex].points[hit.index].unit);
      },
      plugins: {
        legend: {
          display: !!axes.series, align: "end",
          labels: {
            generateLabels: (drawn) => Chart.defaults.plugins.legend.labels.generateLabels(drawn)
              .map((item) => ({ ...item, text: `${axes.series} ${item.text}` })),
          },
        },
        tooltip: {
          displayColors: false,
          filter: (_, at) => at === 0,
          callbacks: {
            title: ([item]) => item && `Unit ${/** @type {Point} */ (item.raw).unit}`,
            label: ({ raw, dataset }) => {
              const [x, y] = /** @type {Point} */ (raw).shown;
              const group = axes.series ? [`${axes.series}: ${dataset.label}`] : [];
              return [`${axes.y}: ${y}`, `${axes.x}: ${x}`, ...group];
            },
          },
        },
      },
    },
  });
}

/** @param {string | null} asked */
function sampleSizes(asked) {
  const size = Math.min(Math.max(Math.floor(Number(asked)) || USUAL_SAMPLE, 1), MOST_SAMPLE);
  const sizes = [...new Set([500, USUAL_SAMPLE, MOST_SAMPLE, size])].sort((a, b) => a - b);
  return select("points", sizes.map((one) => [String(one), `${whole(one)} points`]), String(size));
}

/**
 * Unless the address says otherwise, the parameter that varies most goes across, and the next
 * makes the series.
 * @param {Results} glance
 * @param {() => unknown} onChange
 */
function chooser(glance, onChange) {
  const named = (/** @type {string[]} */ ...kinds) => kinds.flatMap((wanted) =>
    glance.columns.filter(({ kind }) => kind === wanted).map(({ name }) => name));
  const [varied, asked] = [varying(glance), query()];
  const across = varied.find(({ kind }) => kind === "param")?.name ?? "unit";
  const second = varied.find(({ name, count }) =>
    name !== across && count <= SERIES_COLOURS && count < glance.rows.length);
  const y = select("y", named("result", "param"), asked.get("y"));
  const x = select("x", named("param", "unit", "result"), asked.get("x") ?? across);
  const series = select("series", [["", "nothing"], ...named("param", "label", "input")],
    asked.has("x") ? asked.get("series") : second?.name);
  const logx = checkbox("logx", "Log x", asked.has("logx"));
  const logy = checkbox("logy", "Log y", asked.has("logy"));
  const points = sampleSizes(asked.get("points"));
  const read = () => ({
    points: Number(points.value),
    x: x.value, y: y.value, series: series.value, logx: logx.box.checked, logy: logy.box.checked,
  });
  const onchange = () => {
    const axes = read();
    amendQuery({ ...axes, logx: axes.logx ? 1 : null, logy: axes.logy ? 1 : null });
    onChange();
  };
  const element = h("div", { class: "fields", onchange },
    field("Plot", y), field("against", x), field("Series by", series), field("At most", points),
    logx.element, logy.element);
  return { element, read };
}

/**
 * @param {Batch} batch
 * @param {number} most
 * @param {number} fetched
 * @param {number} plotted
 */
function caption({ units }, most, fetched, plotted) {
  const sampled = units.valid > most ? `, sampled evenly from ${whole(units.valid)}` : "";
  const leftOut = fetched > plotted &&
    ` Left out: ${whole(fetched - plotted)} that are not finite, or not positive on a log axis.`;
  return h("p", { class: "note" },
    `${counted(plotted, "result")}${sampled}.`, leftOut, " Click a point to see its unit.");
}

/** @type {import("../batch.js").View} */
export function plotView(batch, signal) {
  const { name } = batch();
  const drawing = chart(signal, "tall");
  const [above, below] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  /** @type {ReturnType<typeof chooser> | undefined} */
  let choice;
  let latest = 0;

  async function prepare() {
    const glance = await getResults(name, { sample: GLANCE });
    const made = chooser(glance, () => status.refresh());
    if (choice) return choice;
    fill(above, made.element);
    fill(below, filter(name, glance.columns, () => status.refresh()));
    return (choice = made);
  }

  const status = live(signal, 0, async () => {
    if (!choice && !batch().units.valid) return noResults(batch());
    const turn = ++latest;
    const axes = (choice ?? await prepare()).read();
    const columns = [...new Set(["unit", axes.x, axes.y, axes.series])].filter(Boolean).join(",");
    const results = await getResults(name, { sample: axes.points, columns, where: conditions() });
    const series = seriesOf(results, axes, SERIES_COLOURS);
    const plotted = series.reduce((sum, { points }) => sum + points.length, 0);
    if (turn !== latest) return null;
    drawing.draw(describe(series, axes),
      plotted ? scatter(series, axes, (unit) => go(path`/batches/${name}/units/${unit}`)) : null);
    if (plotted) return caption(batch(), axes.points, results.rows.length, plotted);
    return empty("Nothing to plot", results.rows.length
      ? "None of these values is finite, or positive where its axis is logarithmic."
      : "No result matches the filters, among those that were sampled.");
  });
  const element = h("section", { class: "card", "aria-label": "Plot" },
    above, drawing.element, status.element, below);
  return { element, outdate: status.outdate };
}
