/** A volunteer's own page. It is public, so it names no host. */
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { avatar, badge, card, heading, tiles, when } from "../parts/blocks.js";
import { live } from "../parts/live.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @type {import("../parts/table.js").TableColumn<{tasks: number, credit: Count}>[]} */
const EARNINGS = [
  { title: "Tasks", look: "number minor", cell: ({ tasks }) => whole(tasks) },
  { title: "Credit", look: "number", cell: ({ credit }) => h("strong", {}, whole(credit)) },
];

/** @param {Account} account */
function deviceCard({ devices, more_devices: hasMore }) {
  const aside = hasMore && h("span", { class: "note" }, `the first ${devices.length}`);
  return card("Devices", aside, devices.length
    ? table("Devices", devices, ({ device }) => device, [
      { title: "Model", look: "wide", cell: ({ model }) => model },
      { title: "State", cell: ({ online }) => badge(online ? "online" : "offline") },
      ...EARNINGS,
    ])
    : empty("No device yet", "They show here once the agent has run."));
}

/** @param {Account} account */
function batchCard({ batches }) {
  return card("Public batches helped", null, batches.length
    ? table("Public batches helped", batches, ({ name }) => name, [
      {
        title: "Batch", look: "wide",
        cell: ({ name }) => h("a", { class: "name", href: path`/batches/${name}` }, name),
      },
      { title: "App", look: "minor", cell: ({ app }) => app },
      { title: "State", cell: ({ state }) => badge(state) },
      ...EARNINGS,
    ])
    : empty("None yet", "Work on private batches earns credit too, but is not listed."));
}

/** @type {ShowPage} */
export function accountPage({ parts: [id], signal, setTitle }) {
  setTitle("Volunteer");
  return live(signal, 10_000, async () => {
    /** @type {Account} */
    const account = await get(path`/accounts/${id}`);
    const { name, rank, devices } = account;
    const more = account.more_devices ? " or more" : "";
    setTitle(name);
    return [
      heading(h("span", { class: "person" }, avatar(name, account.id), name), {
        trail: [["Leaderboard", "/leaderboard"]],
        lead: ["Joined ", when(account.joined), "."],
      }),
      tiles([
        ["Rank", rank ? whole(rank) : "none yet", rank && `of ${whole(account.ranked)}`],
        ["Credit", whole(account.credit)],
        ["Tasks agreed", whole(account.tasks)],
        ["Devices online", whole(devices.filter(({ online }) => online).length) + more,
          `of ${whole(devices.length)}${more}`],
      ]),
      h("div", { class: "pair" }, deviceCard(account), batchCard(account)),
    ];
  }, { isPage: true }).element;
}
