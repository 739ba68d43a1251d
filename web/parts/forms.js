/** Labelled controls, and forms that say why they were refused. */
import { fill, h } from "../lib/dom.js";
import { explain, notice } from "./states.js";

/** @import {Child} from "../lib/dom.js" */

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label), control,
    hint && h("small", {}, hint));
}

/**
 * @param {string} name
 * @param {import("../lib/dom.js").Attributes} [attributes]
 */
export function input(name, attributes) {
  return h("input",
    { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
}

/**
 * @param {string} name
 * @param {(string | [value: string, label: string])[]} choices
 * @param {string | null} [chosen] the first, if it is not among them
 */
export function select(name, choices, chosen) {
  return h("select", { name }, choices.map((choice) => {
    const [value, label] = typeof choice === "string" ? [choice, choice] : choice;
    return h("option", { value, selected: value === chosen }, label);
  }));
}

/**
 * @param {string} name
 * @param {string} label
 * @param {boolean} [checked]
 */
export function checkbox(name, label, checked) {
  const box = h("input", { type: "checkbox", name, checked });
  return { box, element: h("label", { class: "tick" }, box, label) };
}

/**
 * Radio buttons that look like one switch.
 * @param {string} label
 * @param {[value: string, label: Child][]} choices
 * @param {string} chosen
 * @param {(value: string) => unknown} onChoice
 */
export function segments(label, choices, chosen, onChoice) {
  return h("div", { class: "segments", role: "radiogroup", "aria-label": label },
    choices.map(([value, text]) => h("label", {},
      h("input", {
        type: "radio", name: label, value, checked: value === chosen,
        onchange: () => onChoice(value),
      }),
      h("span", {}, text))));
}

/**
 * @param {() => Promise<unknown>} submit what it throws is shown, and nothing typed is lost
 * @param {Child} fields
 * @param {Child} [buttons] unless they are among the fields
 */
export function form(submit, fields, buttons) {
  const refusal = h("div", { role: "alert" });
  const element = h("form", { class: "stack" },
    fields, refusal, buttons && h("div", { class: "buttons" }, buttons));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.hasAttribute("aria-busy")) return;
    element.setAttribute("aria-busy", "true");
    fill(refusal);
    await submit().catch((error) => fill(refusal, notice("bad", explain(error))));
    element.removeAttribute("aria-busy");
  };
  return element;
}
