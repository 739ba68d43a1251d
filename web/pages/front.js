/** What the project is, how to join it, and how it is doing. */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { rate, whole } from "../lib/format.js";
import { card, tiles } from "../parts/blocks.js";
import { join } from "../parts/join.js";
import { leaders } from "../parts/leaders.js";
import { live } from "../parts/live.js";
import { models } from "../parts/models.js";
import { batchList } from "../parts/progress.js";
import { empty } from "../parts/states.js";
import { trends } from "../parts/trends.js";

const SHOWN = 5;
const ABOUT = "This project does science on volunteers' graphics cards, in the lulls between " +
  "their own use.";
const PROMISES = [
  ["You come first", "It computes while your machine is idle, and leaves when you are back."],
  ["Only signed code", "Its kernels run confined, with no network and none of your files."],
  ["Checked results", "Volunteers' reports are compared, and those that agree earn credit."],
];

/** @param {Project} project */
function hero(project) {
  return h("div", { class: "hero" },
    h("div", { class: "about" },
      h("p", { class: "eyebrow" }, "Volunteer GPU computing"),
      h("h1", {}, project.name),
      h("p", { class: "lead" }, project.description || ABOUT)),
    join(project),
    h("dl", { class: "promises" },
      PROMISES.map(([title, text]) => h("div", {}, h("dt", {}, title), h("dd", {}, text)))));
}

async function totals() {
  /** @type {Stats} */
  const stats = await get("/stats");
  const { amount, per } = rate(stats.units_per_second);
  return tiles([
    ["Devices online", whole(stats.devices.online), `of ${whole(stats.devices.registered)}`],
    ["Throughput", amount, `units ${per}`],
    ["Valid units", whole(stats.units.valid), `${whole(stats.units.open)} to go`],
    ["Volunteers", whole(stats.accounts), `with ${whole(stats.credit)} credit`],
  ]);
}

async function latestBatches() {
  /** @type {{batches: Batch[]}} */
  const { batches } = await get("/batches");
  const unfinishedFirst = batches.sort((a, b) => Number(!!a.finished) - Number(!!b.finished));
  return card("Batches", h("a", { href: "/batches" }, "All batches"), batches.length
    ? batchList(unfinishedFirst.slice(0, SHOWN))
    : empty("No batch to show", "Private batches show only after logging in."));
}

async function people() {
  const [{ accounts }, stats] =
    await Promise.all([get("/leaderboard", { limit: SHOWN }), get("/stats")]);
  return h("div", { class: "pair" },
    card("Top volunteers", h("a", { href: "/leaderboard" }, "Leaderboard"),
      leaders(accounts, true)),
    models(stats.models.slice(0, SHOWN + 1), h("a", { href: "/hosts" }, "The whole fleet")));
}

/** @type {ShowPage} */
export function frontPage({ project, signal }) {
  return [
    hero(project),
    live(signal, 3000, totals).element,
    trends(signal),
    live(signal, 5000, latestBatches).element,
    live(signal, 15_000, people).element,
  ];
}
