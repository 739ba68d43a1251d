import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/**
 * A line for a terminal, with a button that copies it.
 * @param {string} text
 * @param {string} label what it is, as in "the join command"
 */
export function command(text, label) {
  /** @param {Event} event */
  async function onclick(event) {
    const code = /** @type {Element} */ (event.currentTarget).previousSibling;
    try {
      await navigator.clipboard.writeText(text);
      toast(`Copied ${label}.`);
    } catch {
      if (code) getSelection()?.selectAllChildren(code);
      toast("The browser would not copy it. It is selected, for you to copy.", true);
    }
  }

  return h("div", { class: "command" },
    h("code", {}, text),
    h("button", { type: "button", class: "plain", "aria-label": `Copy ${label}`, onclick },
      icon("copy")));
}
