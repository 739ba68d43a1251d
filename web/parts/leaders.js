import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { avatar, meter } from "./blocks.js";
import { empty } from "./states.js";
import { table } from "./table.js";

/**
 * @param {Leader[]} accounts
 * @param {boolean} isBrief
 */
export function leaders(accounts, isBrief) {
  if (!accounts.length) {
    return empty("Nobody has credit yet", "Each task that helps to validate a unit earns some.");
  }
  /** @type {import("./table.js").TableColumn<Leader>[]} */
  const detail = [
    {
      title: h("span", { class: "unseen" }, "Share"), look: "third minor",
      cell: ({ credit }) => meter(Number(credit) / Number(accounts[0].credit)),
    },
    { title: "Tasks", look: "number minor", cell: ({ tasks }) => whole(tasks) },
  ];
  return table("Volunteers by credit", accounts, ({ id }) => id, [
    {
      title: "Rank", look: "slim",
      cell: ({ rank }) => h("span", { class: "rank", "data-rank": rank }, whole(rank)),
    },
    {
      title: "Volunteer", look: "wide",
      cell: ({ id, name }) => h("span", { class: "person" },
        avatar(name, id), h("a", { class: "name", href: path`/accounts/${id}` }, name)),
    },
    ...(isBrief ? [] : detail),
    { title: "Credit", look: "number", cell: ({ credit }) => h("strong", {}, whole(credit)) },
  ]);
}
