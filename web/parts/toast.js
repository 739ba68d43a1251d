/** Says how an action went, without taking the focus. */
import { h, landmark } from "../lib/dom.js";
import { icon } from "./icons.js";
import { explain } from "./states.js";

/**
 * A failure stays until it is closed, or another message comes.
 * @param {string} text
 * @param {boolean} [isBad]
 */
export function toast(text, isBad = false) {
  /** @returns {void} */
  const close = () => element.remove();
  const element = h("div", { class: "toast" },
    icon(isBad ? "warning" : "check"),
    h("span", {}, text),
    isBad && h("button", { class: "plain", "aria-label": "Close", onclick: close }, icon("cross")));
  landmark("toasts").replaceChildren(element);
  if (!isBad) setTimeout(close, 5000);
}

/**
 * A button's handler, which ignores clicks while its action is under way.
 * @param {() => Promise<string | void>} action gives what to say of its success
 */
export function acting(action) {
  return async (/** @type {Event} */ event) => {
    const button = /** @type {HTMLElement} */ (event.currentTarget);
    event.preventDefault();
    if (button.hasAttribute("aria-busy")) return;
    button.setAttribute("aria-busy", "true");
    try {
      const said = await action();
      if (said) toast(said);
    } catch (error) {
      toast(explain(error), true);
    }
    button.removeAttribute("aria-busy");
  };
}
