/** A Chart.js canvas that follows the theme, has a description, and ends with its page. */
import { h } from "../lib/dom.js";

export const SERIES_COLOURS = 8;

/**
 * @typedef {import("chart.js").ChartConfiguration<"scatter">} Configuration
 * @typedef {(name: string, opacity?: number) => string} Palette takes a colour of base.css
 * @typedef {(colour: Palette) => Omit<Configuration, "type">} Configure
 */

/** @type {Palette} */
function palette(name, opacity = 1) {
  const probe = document.body.appendChild(h("span", { hidden: true }));
  probe.style.color = `var(--${name})`;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g) ?? [];
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

function applyTheme() {
  const { defaults } = Chart;
  defaults.animation = false;
  defaults.maintainAspectRatio = false;
  defaults.locale = "en";
  defaults.color = palette("muted");
  defaults.borderColor = palette("line");
  defaults.font.family = getComputedStyle(document.body).fontFamily;
  Object.assign(defaults.plugins.legend.labels, { usePointStyle: true, boxHeight: 7 });
  Object.assign(defaults.plugins.tooltip, {
    backgroundColor: palette("text"), titleColor: palette("page"), bodyColor: palette("page"),
    padding: 10, boxPadding: 4, cornerRadius: 8, usePointStyle: true,
  });
}

/**
 * @param {AbortSignal} signal
 * @param {string} [look]
 */
export function chart(signal, look = "") {
  const canvas = h("canvas", { role: "img" });
  const element = h("div", { class: `chart ${look}`, hidden: true }, canvas);
  /** @type {import("chart.js").Chart<"scatter"> | null} */
  let drawn = null;
  /** @type {Configure | null} */
  let latest = null;

  function paint() {
    if (signal.aborted || !latest) return;
    applyTheme();
    const { data, options = {} } = latest(palette);
    if (!drawn) {
      drawn = new Chart(canvas, { type: "scatter", data, options });
      return;
    }
    // Chart.js knows a dataset by its object, and so keeps hidden what the reader has hidden.
    const before = new Map(drawn.data.datasets.map((dataset) => [dataset.label, dataset]));
    drawn.data.datasets = data.datasets.map((dataset) =>
      Object.assign(before.get(dataset.label) ?? {}, dataset));
    drawn.options = options;
    drawn.update();
  }

  /**
   * @param {string} description for those who cannot see it
   * @param {Configure | null} configure null hides the chart
   */
  function draw(description, configure) {
    canvas.setAttribute("aria-label", description);
    element.hidden = !configure;
    latest = configure;
    paint();
  }

  addEventListener("themechange", paint, { signal });
  signal.addEventListener("abort", () => drawn?.destroy());
  return { element, draw };
}
