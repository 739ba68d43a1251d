/** Brings a part of the page up to date in place, so that focus and scrolling stay as they are. */
import { h } from "./dom.js";

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : "text";
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (old instanceof Element && fresh instanceof Element) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/**
 * Pairs each fresh child with the first old one of its tag and data-key.
 * @param {Element} old
 * @param {Element} fresh
 */
function patchChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    const alike = spare.get(identity(node)) ?? [];
    alike.push(node);
    spare.set(identity(node), alike);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = spare.get(identity(node))?.pop();
    if (kept) patch(kept, node);
    return kept ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else old.insertBefore(node, place);
  }
}

/**
 * Of handlers, only onclick is carried over: keep forms and charts outside such a part.
 * @param {HTMLElement} region
 * @param {...import("./dom.js").Child} children
 */
export function redraw(region, ...children) {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && region.contains(focused);
  patchChildren(region, h("div", {}, children));
  if (!hadFocus || document.activeElement === focused) return;
  // It was moved, or has gone: the keyboard goes on from here, not from the top of the page.
  if (!focused.isConnected) region.tabIndex = -1;
  (focused.isConnected ? focused : region).focus({ preventScroll: true });
}

/** @param {HTMLElement} region */
export function holdsSelection(region) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(region);
}
