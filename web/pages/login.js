import { h } from "../lib/dom.js";
import { go, query } from "../lib/router.js";
import { logIn } from "../lib/session.js";
import { checkbox, field, form, input } from "../parts/forms.js";
import { toast } from "../parts/toast.js";

/** Where the visitor was going, if that is a path on this site. */
function destination() {
  const then = query().get("then") ?? "";
  return /^\/([a-z]|$)/.test(then) ? then : "/batches";
}

/** @type {ShowPage} */
export function loginPage({ setTitle }) {
  const secret = input("secret", { type: "password", required: true });
  const stay = checkbox("stay", "Stay logged in after this tab is closed");

  async function submit() {
    await logIn(secret.value, stay.box.checked ? "browser" : "tab");
    toast("Logged in.");
    go(destination(), { replace: true });
  }

  setTitle("Log in");
  return h("section", { class: "card login" },
    h("h1", {}, "Log in"),
    h("p", { class: "lead" }, "To see private batches and steer them. Volunteers need no login."),
    form(submit, [
      field("Your link or token", secret, [
        "The operator's link is in ", h("code", {}, "admin.link"), ", and ",
        h("code", {}, "lull token create"), " makes others.",
      ]),
      stay.element,
    ], h("button", { class: "button primary" }, "Log in")));
}
