/** The project's throughput and its fleet over time. */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, moment, rate, short, whole } from "../lib/format.js";
import { holdsSelection, redraw } from "../lib/redraw.js";
import { amendQuery, query } from "../lib/router.js";
import { card } from "./blocks.js";
import { chart } from "./chart.js";
import { segments } from "./forms.js";
import { live } from "./live.js";
import { table } from "./table.js";

const MINUTE_MS = 60_000;
const CLOCK = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const DATE = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const TICK_MINUTES = [1, 2, 5, 15, 30, 60, 120, 360, 720, 1440, 2880, 5760, 10080, 14400];
const SPANS = ["hour", "day", "month"];
/** A young project's chart begins with its first work, but spans at least this many steps. */
const LEAST_POINTS = 30;

/**
 * At round times of the reader's own clock.
 * @param {number} first
 * @param {number} last
 * @param {number} most
 */
function timeTicks(first, last, most) {
  const minutes = (last - first) / MINUTE_MS;
  const step = MINUTE_MS * (TICK_MINUTES.find((size) => minutes <= most * size) ?? minutes);
  const zone = new Date(last).getTimezoneOffset() * MINUTE_MS;
  const start = Math.ceil((first - zone) / step) * step + zone;
  const length = Math.floor((last - start) / step) + 1;
  return {
    ticks: Array.from({ length }, (_, place) => ({ value: start + place * step })),
    format: step < 1440 * MINUTE_MS ? CLOCK : DATE,
  };
}

/**
 * @param {number[]} times
 * @param {[label: string, colour: string, values: number[]][]} lines the first is filled
 * @returns {import("./chart.js").Configure}
 */
function overTime(times, lines) {
  const [min, max] = [times[0], times[times.length - 1]];
  const { ticks, format } = timeTicks(min, max, innerWidth < 1100 ? 3 : 5);
  return (colour) => ({
    data: {
      datasets: lines.map(([label, name, values], place) => ({
        label, data: values.map((y, at) => ({ x: times[at], y })),
        showLine: true, fill: place === 0, pointRadius: 0, borderWidth: 2, clip: 4,
        borderDash: place ? [5, 4] : [], borderJoinStyle: "round", borderColor: colour(name),
        backgroundColor: colour(name, 0.13), pointBackgroundColor: colour(name),
      })),
    },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: {
        x: {
          min, max, grid: { display: false },
          afterBuildTicks: (axis) => Object.assign(axis, { ticks }),
          ticks: { maxRotation: 0, callback: (time) => format.format(Number(time)) },
        },
        y: {
          beginAtZero: true, suggestedMax: 1, grace: "8%",
          grid: { drawBorder: false, drawTicks: false },
          ticks: { maxTicksLimit: 5, precision: 0, padding: 8, callback: (y) => short(Number(y)) },
        },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          callbacks: {
            title: ([{ parsed }]) => moment(new Date(parsed.x).toISOString()),
            label: ({ dataset, parsed }) => `${dataset.label}: ${short(parsed.y)}`,
          },
        },
      },
    },
  });
}

/**
 * A chart's numbers, which are drawn only for those who open them.
 * @param {string} label
 * @param {import("./table.js").TableColumn<Trend["points"][0]>[]} columns
 */
function numbers(label, columns) {
  /** @type {Trend["points"]} */
  let latest = [];
  const body = h("div");
  const element = h("details", { class: "numbers", ontoggle: () => show(latest) },
    h("summary", {}, `${label} as a table`), body);

  /** @param {Trend["points"]} points */
  function show(points) {
    latest = points;
    if (!element.open || holdsSelection(body)) return;
    redraw(body, table(label, [...points].reverse(), (point) => point.time,
      [{ title: "From", cell: (point) => moment(point.time) }, ...columns]));
  }

  return { element, show };
}

/** @param {AbortSignal} signal */
function throughput(signal) {
  const [drawing, unit] = [chart(signal), h("span", { class: "note" })];
  const listed = numbers("Throughput",
    [{ title: "Units validated", look: "number", cell: (point) => whole(point.units) }]);

  /** @param {Trend} trend */
  function show({ points, step_seconds: step }) {
    // The last step is still filling, and would look like a collapse.
    const full = points.slice(0, -1);
    const peak = Math.max(...full.map((point) => point.units)) / step;
    const { per, seconds } = rate(peak);
    const total = points.reduce((sum, point) => sum + point.units, 0);
    redraw(unit, `units ${per}`);
    drawing.draw(
      `Throughput: ${counted(total, "unit")} validated, at most ${short(peak * seconds)} ${per}.`,
      overTime(full.map((point) => Date.parse(point.time)),
        [[`Units ${per}`, "series-0", full.map((point) => (point.units / step) * seconds)]]));
    listed.show(points);
  }

  return { element: card("Throughput", unit, drawing.element, listed.element), show };
}

/** @param {AbortSignal} signal */
function fleet(signal) {
  const drawing = chart(signal);
  const listed = numbers("The fleet", [
    { title: "Devices", look: "number", cell: (point) => whole(point.devices) },
    { title: "Hosts", look: "number", cell: (point) => whole(point.hosts) },
  ]);
  const key = h("span", { class: "key lines" },
    h("span", { class: "devices" }, "devices"), h("span", { class: "hosts" }, "hosts"));

  /** @param {Trend} trend */
  function show({ points }) {
    const devices = points.map((point) => point.devices);
    const [now, peak] = [devices[devices.length - 1], Math.max(...devices)];
    drawing.draw(`The fleet: ${counted(now, "device")} online now, and at most ${whole(peak)}.`,
      overTime(points.map((point) => Date.parse(point.time)), [
        ["Devices", "series-1", devices],
        ["Hosts", "series-2", points.map((point) => point.hosts)],
      ]));
    listed.show(points);
  }

  return { element: card("Fleet online", key, drawing.element, listed.element), show };
}

/** @param {AbortSignal} signal */
export function trends(signal) {
  const charts = [throughput(signal), fleet(signal)];
  const pair = h("div", { class: "pair", hidden: true }, charts.map(({ element }) => element));
  let span = SPANS.find((name) => name === query().get("span")) ?? "hour";
  const status = live(signal, 10_000, async () => {
    const asked = span;
    /** @type {Trend} */
    const trend = await get("/stats/history", { span });
    const firstWork = trend.points.findIndex((point) => point.units || point.hosts);
    const points = trend.points.slice(
      Math.max(0, Math.min(firstWork - 1, trend.points.length - LEAST_POINTS)));
    pair.hidden = false;
    if (asked === span) charts.forEach(({ show }) => show({ ...trend, points }));
    return null;
  });
  const choices = segments("The span of the charts",
    [["hour", "Hour"], ["day", "Day"], ["month", "Month"]], span, (chosen) => {
      amendQuery({ span: (span = chosen) });
      status.refresh();
    });
  return h("section", { class: "stack" },
    h("div", { class: "card-head" }, h("h2", { class: "large" }, "Activity"), choices),
    status.element, pair);
}
