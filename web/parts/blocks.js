/** The small pieces that pages are made of. */
import { h } from "../lib/dom.js";
import { fromNow, moment } from "../lib/format.js";

/** @import {Child} from "../lib/dom.js" */

/** @type {Record<string, string>} */
const TONES = Object.fromEntries(Object.entries({
  good: ["done", "valid", "agreed", "online", "good", "proven", "established", "referee"],
  busy: ["running", "open", "leased", "reported"],
  warn: ["paused", "waiting", "probation", "resting", "withdrawn", "expired"],
  bad: ["held", "failed", "disagreed", "errored", "barred"],
}).flatMap(([tone, states]) => states.map((state) => [state, tone])));

/** @param {string} state */
export function badge(state) {
  return h("span", { class: `badge ${TONES[state] ?? ""}` }, state);
}

/**
 * @param {Child} title
 * @param {{trail?: [string, string][], mark?: Child, lead?: Child, actions?: Child}} [parts]
 */
export function heading(title, { trail, mark, lead, actions } = {}) {
  return h("div", { class: "heading" },
    h("div", {},
      trail && h("nav", { class: "trail", "aria-label": "Above this page" },
        trail.map(([label, href]) => h("a", { href }, label))),
      h("div", { class: "titled" }, h("h1", {}, title), mark),
      lead && h("p", { class: "lead" }, lead)),
    actions && h("div", { class: "buttons" }, actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} children
 */
export function card(title, aside, ...children) {
  return h("section", { class: "card", "data-key": title },
    h("div", { class: "card-head" }, h("h2", {}, title), aside),
    children);
}

/** @param {[label: string, value: Child, note?: Child][]} figures */
export function tiles(figures) {
  return h("dl", { class: "tiles" }, figures.map(([label, value, note]) =>
    h("div", {},
      h("dt", {}, label),
      h("dd", { class: "figure" }, value),
      note && h("dd", { class: "note" }, note))));
}

/** @param {[label: string, value: Child][]} pairs those with no value are left out */
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.map(([label, value]) =>
    (value || value === 0) && h("div", {}, h("dt", {}, label), h("dd", {}, value))));
}

/**
 * @param {string | null | undefined} time
 * @param {string} [otherwise]
 */
export function when(time, otherwise = "") {
  return time ? h("time", { datetime: time, title: moment(time) }, fromNow(time)) : otherwise;
}

/**
 * A bar beside a number that says the same.
 * @param {number} fraction
 */
export function meter(fraction) {
  return h("span", { class: "meter", "--share": fraction || 0 });
}

/**
 * @param {string} name
 * @param {number} id which picks the colour
 */
export function avatar(name, id) {
  return h("span", { class: "avatar", "aria-hidden": "true", "--hue": (id * 137) % 360 },
    [...name][0]?.toUpperCase());
}
