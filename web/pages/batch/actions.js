/** The buttons that steer a batch. */
import { path, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { maySteer } from "../../lib/session.js";
import { ask } from "../../parts/dialog.js";
import { icon } from "../../parts/icons.js";
import { acting } from "../../parts/toast.js";

/**
 * @param {Batch} batch
 * @param {() => Promise<unknown>} refresh
 */
export function actions(batch, refresh) {
  if (!maySteer(batch)) return null;
  const { name, state, units } = batch;
  const isUnfinished = ["running", "paused", "held"].includes(state);

  /**
   * @param {string} action
   * @param {string} said
   */
  async function steer(action, said) {
    await post(path`/batches/${name}/${action}`);
    await refresh();
    return said;
  }

  const resume = () => steer("resume", `Resumed ${name}.`);
  const release = () => ask({
    title: `Run the rest of ${name}?`,
    body: h("p", {}, "The server is holding it, for the reason on this page. If you resume it, " +
      "it will not be held for that again."),
    yes: "Run the rest", isFinal: true, act: resume,
  });
  const cancel = () => ask({
    title: `Cancel ${name}?`,
    body: h("p", {}, `Its ${counted(units.open, "open unit")} will never run, and tasks that are ` +
      "out will be stopped. The results so far stay. This cannot be undone."),
    yes: "Cancel the batch", no: "Keep it", isFinal: true,
    act: () => steer("cancel", `Cancelled ${name}.`),
  });
  const pause = () => steer("pause", `Paused ${name}. Tasks that are out will finish.`);
  const retry = () => steer("retry", `Retrying ${counted(units.failed, "unit")}.`);

  return [
    state === "running" &&
      h("button", { class: "button", onclick: acting(pause) }, icon("pause"), "Pause"),
    (state === "paused" || state === "held") &&
      h("button", { class: "button", onclick: acting(state === "held" ? release : resume) },
        icon("play"), "Resume"),
    units.failed > 0 && state !== "cancelled" &&
      h("button", { class: "button", "data-key": "retry", onclick: acting(retry) },
        icon("retry"), "Retry failed"),
    isUnfinished &&
      h("button", { class: "button risky", "data-key": "cancel", onclick: acting(cancel) },
        icon("cross"), "Cancel"),
  ];
}
