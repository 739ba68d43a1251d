/** How far a batch has got, and why it waits. */
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, duration, percent, sentence, whole } from "../lib/format.js";
import { badge, when } from "./blocks.js";
import { icon } from "./icons.js";

/** @type {("valid" | "failed" | "cancelled")[]} */
const SETTLED = ["valid", "failed", "cancelled"];

/** @param {Batch} batch */
export function batchBadge({ state, waiting }) {
  return badge(state === "running" && waiting ? "waiting" : state);
}

/** @param {Batch} batch */
export function progressBar({ name, units }) {
  return h("div", {
    class: "progress", role: "progressbar", "aria-label": `Valid units of ${name}`,
    "aria-valuemin": 0, "aria-valuemax": units.total, "aria-valuenow": units.valid,
    "aria-valuetext": `${whole(units.valid)} of ${whole(units.total)}`,
  }, SETTLED.map((state) => units[state] > 0 &&
    h("span", { class: state, "data-key": state, "--share": units[state] / units.total })));
}

/** @param {Batch} batch */
export function progressKey({ units }) {
  return h("div", { class: "key" }, [...SETTLED, /** @type {const} */ ("open")].map((state) =>
    (units[state] > 0 || state === "valid") &&
      h("span", { class: state }, h("strong", {}, whole(units[state])), ` ${state}`)));
}

/** @param {Batch} batch */
export function timeLeft({ seconds_left: seconds, waiting }) {
  return !waiting && typeof seconds === "number" && duration(Math.max(seconds, 1));
}

/** @param {Batch} batch */
function outlook(batch) {
  if (batch.finished) return ["ended ", when(batch.finished)];
  return timeLeft(batch) ? `about ${timeLeft(batch)} left` : ["began ", when(batch.submitted)];
}

/** @param {Batch[]} batches */
export function batchList(batches) {
  return h("ul", { class: "batches" }, batches.map((batch) => {
    const { name, units, waiting } = batch;
    return h("li", { "data-key": name },
      h("div", {},
        h("div", { class: "titled" },
          h("a", { class: "name", href: path`/batches/${name}` }, name), batchBadge(batch)),
        h("p", { class: "note" },
          `${batch.app} · ${batch.account}`, !batch.public && " · private")),
      h("div", {},
        progressBar(batch),
        h("p", { class: "tally note" },
          h("span", {},
            h("strong", {}, percent(units.valid, units.total)),
            ` of ${counted(units.total, "unit")}`,
            units.failed > 0 && h("span", { class: "failed" }, `, ${whole(units.failed)} failed`)),
          h("span", {}, outlook(batch)))),
      waiting && waiting.reason !== "paused" &&
        h("p", { class: "why" }, icon("warning"), h("span", {}, sentence(waiting.detail))));
  }));
}
