import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { heading } from "../parts/blocks.js";
import { leaders } from "../parts/leaders.js";
import { paged } from "../parts/live.js";

const PAGE_ROWS = 50;

/** @type {ShowPage} */
export function leaderboardPage({ signal, setTitle }) {
  const list = paged(signal, 10_000, async (after) => {
    const { accounts, next } = await get("/leaderboard", { after, limit: PAGE_ROWS });
    return { content: h("div", { class: "card snug" }, leaders(accounts, false)), next };
  });
  const lead = "Each task that agrees on a valid unit earns credit. Thank you, all.";
  setTitle("Leaderboard");
  return [heading("Leaderboard", { lead }), list.element];
}
