/** One batch: its progress, and below that the view that the address names. */
import { get, path, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, percent, rate, sentence, whole } from "../lib/format.js";
import { redraw } from "../lib/redraw.js";
import { amendQuery, query } from "../lib/router.js";
import { facts, heading, when } from "../parts/blocks.js";
import { live } from "../parts/live.js";
import { batchBadge, progressBar, progressKey, timeLeft } from "../parts/progress.js";
import { notice } from "../parts/states.js";
import { actions } from "./batch/actions.js";
import { plotView } from "./batch/plot.js";
import { resultsView } from "./batch/results.js";
import { failedView, unitsView } from "./batch/units.js";

/**
 * A view is outdated whenever the batch's counts of units change.
 * @typedef {(batch: () => Batch, signal: AbortSignal) =>
 *   {element: HTMLElement, outdate: () => void}} View
 * @type {[name: string, label: string, view: View][]}
 */
const VIEWS = [
  ["results", "Results", resultsView],
  ["plot", "Plot", plotView],
  ["units", "Units", unitsView],
  ["failed", "Failed", failedView],
];

/** @param {Batch} batch */
function notices({ state, waiting, last_problem: problem, rechecking, withdrawn }) {
  return [
    waiting && notice(state === "held" ? "bad" : "warn",
      h("strong", {}, "Why it waits: "), state === "paused"
        ? "it is paused, and no new task goes out until it is resumed." : `${waiting.detail}.`),
    problem && notice("info",
      h("strong", {}, "Its latest problem: "), h("span", { class: "message" }, problem)),
    rechecking && notice("warn", "The server is rechecking a device's work, and may yet withdraw " +
      "results. Wait for that to end before you publish them."),
    withdrawn > 0 && notice("info", sentence(`the server has withdrawn ${
      counted(withdrawn, "result")}, so fetch again any that you took earlier`)),
  ];
}

/** @param {Batch} batch */
function summary(batch) {
  const { amount, per } = rate(batch.units_per_second);
  const isRunning = batch.state === "running";
  return h("section", { class: "card summary", "aria-label": "Progress" },
    h("div", { class: "card-head" },
      h("p", {},
        h("span", { class: "figure" }, percent(batch.units.valid, batch.units.total)),
        ` of ${counted(batch.units.total, "unit")}`, batch.on_trial && ", on trial"),
      progressKey(batch)),
    progressBar(batch),
    facts([
      ["Time left", isRunning && (timeLeft(batch) || "not known")],
      ["Speed", isRunning && `${amount} units ${per}`],
      ["Tasks out", !batch.finished && whole(batch.leased_tasks)],
      ["Quorum", `${batch.quorum}${batch.adaptive ? ", adaptive" : ""}`],
      ["Priority", batch.priority !== 0 && batch.priority],
      ["Runs only on", batch.only?.join(", ")],
      ["Submitted", when(batch.submitted)],
      ["Ended", when(batch.finished)],
      ["Bundle", h("code", { title: batch.bundle }, batch.bundle.slice(0, 12))],
    ]));
}

/**
 * @param {() => Batch} batch
 * @param {AbortSignal} signal
 */
function views(batch, signal) {
  const tabs = h("nav", { class: "tabs", "aria-label": "Views of the batch" });
  const body = h("div", { class: "stack" });
  let open = new AbortController();
  /** @type {ReturnType<View>} */
  let view;

  const chosen = () => VIEWS.find(([name]) => name === query().get("view")) ?? VIEWS[0];

  function drawTabs() {
    const { failed } = batch().units;
    const count = failed > 0 && [" ", h("span", { class: "count" }, whole(failed))];
    redraw(tabs, VIEWS.map(([name, label]) => h("a", {
      href: withQuery(location.pathname, { view: name }),
      "aria-current": name === chosen()[0] && "true",
      onclick: (/** @type {MouseEvent} */ event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        amendQuery({ view: name, after: null });
        show();
      },
    }, label, name === "failed" && count)));
  }

  function show() {
    open.abort();
    open = new AbortController();
    view = chosen()[2](batch, open.signal);
    fill(body, view.element);
    drawTabs();
  }

  function outdate() {
    drawTabs();
    view.outdate();
  }

  signal.addEventListener("abort", () => open.abort());
  show();
  return { elements: [tabs, body], outdate };
}

/** @type {ShowPage} */
export function batchPage({ parts: [name], signal, setTitle }) {
  const below = h("div", { class: "stack views" });
  /** @type {Batch} */
  let batch;
  /** @type {ReturnType<typeof views> | undefined} */
  let shown;

  const head = live(signal, 2000, async () => {
    const before = JSON.stringify(batch?.units);
    batch = await get(path`/batches/${name}`);
    if (signal.aborted) return null;
    if (!shown) fill(below, (shown = views(() => batch, signal)).elements);
    else if (before !== JSON.stringify(batch.units)) shown.outdate();
    return [
      heading(batch.name, {
        trail: [["Batches", "/batches"]],
        mark: batchBadge(batch),
        lead: `${batch.app}, version ${batch.version} · submitted by ${batch.account} · ${
          batch.public ? "public" : "private"}`,
        actions: actions(batch, () => head.refresh()),
      }),
      h("div", { class: "stack notices" }, notices(batch)),
      summary(batch),
    ];
  }, { isPage: true });
  setTitle(name);
  return [head.element, below];
}
