/** The fleet: its totals for anyone, and each host for an admin. */
import { gather, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { amendQuery, query } from "../lib/router.js";
import { isAdmin } from "../lib/session.js";
import { barButton, barList } from "../parts/bars.js";
import { card, heading, tiles, when } from "../parts/blocks.js";
import { field, input, select } from "../parts/forms.js";
import { health } from "../parts/health.js";
import { live, paged } from "../parts/live.js";
import { models } from "../parts/models.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";

const PAGE_ROWS = 25;
/** @type {[name: string, label: string, wanted: Record<string, string>][]} */
const SHOWINGS = [
  ["", "all", {}],
  ["online", "online", { online: "true" }],
  ["offline", "offline", { online: "false" }],
  ["probation", "on probation", { probation: "true" }],
  ["referee", "referees", { referee: "true" }],
];

/** @param {Host} host */
function hardware({ devices }) {
  const names = devices.filter(({ present }) => present).map(({ model }) => model);
  return [...new Set(names)].map((model) => {
    const count = names.filter((other) => other === model).length;
    return count > 1 ? `${count} × ${model}` : model;
  }).join(", ");
}

/** @param {Host[]} hosts */
function hostTable(hosts) {
  return table("Hosts", hosts, ({ host }) => host, [
    {
      title: "Host", look: "wide",
      cell: ({ host, name }) =>
        h("a", { class: "name", href: path`/hosts/${host}` }, name || `Host ${host}`),
    },
    { title: "Health", cell: (host) => h("span", { class: "badges" }, health(host)) },
    {
      title: "Account", look: "wide",
      cell: ({ account, account_id: id }) => h("a", { href: path`/accounts/${id}` }, account),
    },
    { title: "Devices", look: "wide minor", cell: hardware },
    { title: "Tasks out", look: "number minor", cell: (host) => whole(host.leased_tasks) },
    {
      title: "Agreed", look: "number minor",
      cell: ({ devices }) => whole(devices.reduce((sum, { agreed }) => sum + agreed, 0)),
    },
    { title: "Last seen", look: "minor", cell: ({ seen }) => when(seen, "never") },
  ]);
}

/** @param {AbortSignal} signal */
function hostList(signal) {
  const asked = query();
  const show = select("show", SHOWINGS.map(([name, label]) => [name, label]), asked.get("show"));
  const name = input("name", { type: "search", value: asked.get("name") });
  const account = input("account", { type: "search", value: asked.get("account") });
  const list = paged(signal, 10_000, async (after) => {
    const chosen = query();
    const { hosts, next } = await gather("/hosts", "hosts", {
      ...SHOWINGS.find(([value]) => value === chosen.get("show"))?.[2],
      name: chosen.get("name"), account: chosen.get("account"), after, limit: PAGE_ROWS,
    });
    return { content: hosts.length ? hostTable(hosts) : empty("No host to show"), next };
  });
  const onchange = () => {
    amendQuery({ show: show.value, name: name.value.trim(), account: account.value.trim() });
    list.restart();
  };
  const controls = h("div", { class: "fields", role: "search", onchange },
    field("Show", show), field("Host's whole name", name), field("Account", account));
  return { element: card("Each host", null, controls, list.element), refresh: list.refresh };
}

async function totals() {
  /** @type {Stats} */
  const { hosts, devices, accounts, models: listed } = await get("/stats");
  return [
    tiles([
      ["Hosts online", whole(hosts.online), `of ${whole(hosts.registered)}`],
      ["Devices online", whole(devices.online), `of ${whole(devices.registered)}`],
      ["Volunteers", whole(accounts)],
    ]),
    !isAdmin() && models(listed),
  ];
}

/** @type {ShowPage} */
export function hostsPage({ signal, setTitle }) {
  const overview = live(signal, 10_000, totals).element;
  setTitle("Hosts");
  if (!isAdmin()) {
    const lead = "The machines that volunteers lend. Only an admin sees them one by one.";
    return [heading("Hosts", { lead }), overview];
  }
  const hosts = hostList(signal);
  /** @returns {Promise<unknown>} */
  const refresh = () => Promise.all([hosts.refresh(), bars.refresh()]);
  const bars = live(signal, 30_000, () => barList(refresh));
  return [
    heading("Hosts", {
      lead: "The machines that volunteers lend.", actions: barButton({}, refresh),
    }),
    overview,
    hosts.element,
    bars.element,
    live(signal, 30_000, async () => models((await get("/stats")).models)).element,
  ];
}
