import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { heading } from "../parts/blocks.js";
import { paged } from "../parts/live.js";
import { batchList } from "../parts/progress.js";
import { empty, loginButton } from "../parts/states.js";

/** @type {ShowPage} */
export function batchesPage({ project, signal, setTitle }) {
  const none = () => project.role
    ? empty("No batch yet", [h("code", {}, "lull submit APP TABLE --name BATCH"), " makes one."])
    : empty("No batch is public", "Log in to see your own.", { action: loginButton() });
  const list = paged(signal, 3000, async (before) => {
    const { batches, next } = await get("/batches", { before });
    const content = h("div", { class: "card" }, batches.length ? batchList(batches) : none());
    return { content, next };
  });
  setTitle("Batches");
  const lead = project.role ? "Newest first." : "The public ones, newest first.";
  return [heading("Batches", { lead }), list.element];
}
