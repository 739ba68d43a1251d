/** Moves between pages without loading the document again. */
import { withQuery } from "./api.js";

/** @type {() => void} */
let onMove = () => {};

/**
 * @param {string} url
 * @param {{replace?: boolean}} [options]
 */
export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  onMove();
}

export function query() {
  return new URLSearchParams(location.search);
}

/**
 * Keeps a page's choices in its address, so that they can be shared and survive a reload.
 * @param {import("./api.js").Query} changes
 */
export function amendQuery(changes) {
  const now = query();
  const kept = Object.fromEntries([...now.keys()].map((name) => [name, now.getAll(name)]));
  history.replaceState(null, "", withQuery(location.pathname, { ...kept, ...changes }));
}

/**
 * @param {string} pattern in which * stands for one part
 * @returns {string[] | null} those parts of the present path
 */
export function match(pattern) {
  const found = new RegExp(`^${pattern.replaceAll("*", "([^/]+)")}/?$`).exec(location.pathname);
  try {
    return found && found.slice(1).map(decodeURIComponent);
  } catch {
    return null;
  }
}

/** @param {MouseEvent} event */
function followClick(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  const isModified = event.button || event.ctrlKey || event.metaKey || event.shiftKey;
  if (!link || isModified || event.altKey || event.defaultPrevented) return;
  if (link.origin !== location.origin || link.download || link.pathname.startsWith("/api/")) return;
  event.preventDefault();
  go(link.href, { replace: link.href === location.href });
}

/** @param {() => void} listener */
export function startRouter(listener) {
  onMove = listener;
  addEventListener("popstate", listener);
  document.addEventListener("click", followClick);
  listener();
}
