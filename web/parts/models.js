import { h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { card, meter } from "./blocks.js";
import { empty } from "./states.js";
import { table } from "./table.js";

/**
 * The fleet by model of device.
 * @param {Stats["models"]} listed
 * @param {import("../lib/dom.js").Child} [aside]
 */
export function models(listed, aside) {
  const most = Math.max(...listed.map(({ online }) => online));
  return card("Devices by model", aside, listed.length
    ? table("Devices by model", listed, ({ kind, model }) => `${kind} ${model}`, [
      { title: "Model", look: "wide", cell: ({ model }) => model },
      {
        title: h("span", { class: "unseen" }, "Share"), look: "third minor",
        cell: ({ online }) => meter(online / most),
      },
      { title: "Online", look: "number", cell: ({ online }) => h("strong", {}, whole(online)) },
      { title: "In all", look: "number", cell: ({ registered }) => whole(registered) },
    ])
    : empty("No device has joined yet", "The first will show here as soon as its agent runs."));
}
