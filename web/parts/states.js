/** What stands in for content that is coming, is not there, or has failed. */
import { Problem, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { session } from "../lib/session.js";
import { icon } from "./icons.js";

/** @import {Child} from "../lib/dom.js" */

export function loading() {
  return h("div", { class: "loading", role: "img", "aria-label": "Loading", "data-key": "loading" },
    h("span"), h("span"), h("span"));
}

/**
 * @param {string} title
 * @param {Child} [text]
 * @param {{symbol?: import("./icons.js").IconName, action?: Child, isPage?: boolean}} [options]
 */
export function empty(title, text, { symbol = "wave", action, isPage = false } = {}) {
  return h("div", { class: isPage ? "empty whole" : "empty", "data-key": "empty" },
    icon(symbol),
    h(isPage ? "h1" : "p", { class: "title" }, title),
    text && h("p", {}, text),
    action);
}

export function loginButton() {
  const href = withQuery("/login", { then: location.pathname + location.search });
  return h("a", { class: "button primary", href }, "Log in");
}

/** @param {string} why */
export function adminsOnly(why) {
  return empty("For admins only", why, { symbol: "lock", action: loginButton(), isPage: true });
}

/** @param {unknown} error */
export function explain(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 * @param {boolean} [isPage]
 */
export function failure(error, retry, isPage = false) {
  const status = error instanceof Problem ? error.status : 500;
  if (status === 404 || status === 410) {
    const action = isPage && h("div", { class: "buttons" },
      h("a", { class: "button", href: "/" }, "Go to the front page"),
      !session.project?.role && /token/.test(explain(error)) && loginButton());
    return empty("Not found", explain(error), { action, isPage });
  }
  if (status === 401 || status === 403) {
    return empty("Not for this login", explain(error),
      { symbol: "lock", action: loginButton(), isPage });
  }
  const action = status !== 400 && status !== 422 &&
    h("button", { class: "button", onclick: retry }, "Try again");
  return empty("This could not be loaded", explain(error), { symbol: "warning", action, isPage });
}

/**
 * @param {"info" | "warn" | "bad"} tone
 * @param {...Child} children
 */
export function notice(tone, ...children) {
  return h("div", { class: `notice ${tone}` },
    icon(tone === "info" ? "info" : "warning"), h("div", {}, children));
}
