import { getFile } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { acting } from "./toast.js";

/** Long enough for a browser to ask where to save it. */
const KEPT_MS = 600_000;

/**
 * A public file is a plain link. A private one needs the token, which never goes into a URL, so
 * the page fetches it first.
 * @param {Batch} batch
 * @param {string} url
 * @param {string} fileName
 * @param {string} label
 */
export function download(batch, url, fileName, label) {
  const content = [icon("download"), label];
  if (batch.public) return h("a", { class: "button", href: url, download: fileName }, content);
  const onclick = acting(async () => {
    const href = URL.createObjectURL(await getFile(url));
    h("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
  });
  return h("button", { class: "button", onclick }, content);
}
