/** Parts of a page that load their own data, and keep it fresh. */
import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { holdsSelection, redraw } from "../lib/redraw.js";
import { amendQuery, query } from "../lib/router.js";
import { failure, loading } from "./states.js";

/** @import {Child} from "../lib/dom.js" */

const OUTDATED_MS = 2000;

/**
 * Once something is shown, it outlasts a server that is away, and a poll leaves it alone while
 * any of it is selected.
 * @param {AbortSignal} signal
 * @param {number} everyMs 0 to load again only after outdate() or a passing failure
 * @param {() => Promise<Child>} draw
 * @param {{isPage?: boolean}} [options] whether its failure is that of the whole page
 */
export function live(signal, everyMs, draw, { isPage = false } = {}) {
  const element = h("div", { class: "stack" }, loading());
  let latest = 0;
  let underWay = 0;
  let isShown = false;
  let isOutdated = false;

  /** @param {boolean} isAsked false when nobody is waiting for it */
  async function update(isAsked) {
    const turn = ++latest;
    const isWanted = () => turn === latest && !signal.aborted;
    isOutdated = false;
    underWay++;
    try {
      const content = await draw();
      if (isShown && !isAsked && holdsSelection(element)) isOutdated = true;
      else if (isWanted()) redraw(element, content);
      return (isShown = true);
    } catch (error) {
      const isPassing = error instanceof Problem && error.isPassing;
      if (!(error instanceof Problem)) reportError(error);
      isOutdated ||= isPassing;
      if (isWanted() && (isAsked || !isShown || !isPassing)) {
        redraw(element, failure(error, refresh, isPage));
        isShown = false;
      }
      return false;
    } finally {
      underWay--;
    }
  }

  /** @returns {Promise<boolean>} */
  const refresh = () => update(true);
  refresh();
  poll(signal, everyMs || OUTDATED_MS, async () =>
    underWay > 0 || !(everyMs || isOutdated) || update(false));
  return { element, refresh, outdate: () => void (isOutdated = true) };
}

/**
 * A live list, a page at a time. Its cursor is kept in the address, as `after`.
 * @param {AbortSignal} signal
 * @param {number} everyMs
 * @param {(cursor: string | null) => Promise<{content: Child, next: Cursor}>} drawPage
 */
export function paged(signal, everyMs, drawPage) {
  /** @type {(string | null)[]} */
  const trail = query().get("after") ? [null, query().get("after")] : [null];

  /** @param {(string | null)[]} cursors */
  async function turnTo(cursors) {
    trail.splice(0, trail.length, ...cursors);
    amendQuery({ after: trail.at(-1) });
    await list.refresh();
    if (list.element.getBoundingClientRect().top < 0) list.element.scrollIntoView();
  }

  /**
   * @param {string} label
   * @param {(string | null)[] | null} cursors
   */
  function turner(label, cursors) {
    const onclick = cursors && (() => turnTo(cursors));
    return h("button", { class: "button", "aria-disabled": !cursors && "true", onclick }, label);
  }

  const list = live(signal, everyMs, async () => {
    const here = [...trail];
    const { content, next } = await drawPage(here.at(-1) ?? null);
    const pager = h("nav", { class: "pager", "aria-label": "Pages" },
      turner("Previous", here.length > 1 ? here.slice(0, -1) : null),
      turner("Next", next === null ? null : [...here, String(next)]));
    return [content, (next !== null || here.length > 1) && pager];
  });
  return { ...list, restart: () => turnTo([null]) };
}
