/** Native dialogs, which hold the focus, close on Escape and give the focus back. */
import { h } from "../lib/dom.js";
import { form } from "./forms.js";

/**
 * @template Outcome
 * @param {object} question
 * @param {string} question.title
 * @param {import("../lib/dom.js").Child} question.body
 * @param {string} question.yes
 * @param {string} [question.no]
 * @param {boolean} [question.isFinal] whether it cannot be undone
 * @param {() => Promise<Outcome>} question.act if it fails, the dialog stays and says why
 * @returns {Promise<Outcome | undefined>} undefined if the answer was no
 */
export function ask({ title, body, yes, no = "Go back", isFinal = false, act }) {
  return new Promise((resolve) => {
    /** @type {Outcome | undefined} */
    let outcome;
    /** @returns {void} */
    const close = () => dialog.close();
    const submit = async () => {
      outcome = await act();
      close();
    };
    const onclose = () => {
      dialog.remove();
      resolve(outcome);
    };
    const dialog = h("dialog", { "aria-labelledby": "question", onclose },
      h("h2", { id: "question" }, title),
      form(submit, body, [
        h("button", { type: "button", class: "button", autofocus: isFinal, onclick: close }, no),
        h("button", { class: `button ${isFinal ? "danger" : "primary"}` }, yes),
      ]));
    document.body.append(dialog);
    dialog.showModal();
  });
}
