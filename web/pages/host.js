/** One host, and its devices' records. */
import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, counted, driver, duration, whole } from "../lib/format.js";
import { isAdmin } from "../lib/session.js";
import { barButton } from "../parts/bars.js";
import { badge, card, facts, heading, when } from "../parts/blocks.js";
import { ask } from "../parts/dialog.js";
import { health, trouble } from "../parts/health.js";
import { live } from "../parts/live.js";
import { adminsOnly, empty } from "../parts/states.js";
import { acting } from "../parts/toast.js";

/** @param {Device} device */
function record(device) {
  const element = card(device.model,
    h("span", { class: "badges" },
      !device.present && badge("absent"), badge(trouble(device) ?? device.standing)),
    facts([
      ["Memory", bytes(device.memory)],
      ["Driver", !!device.driver && `CUDA ${driver(device.driver)}`],
      ["Credit", whole(device.credit)],
      ["Agreed reports", whole(device.agreed)],
      ["In a row", whole(device.streak)],
      ["Caught", device.caught ? counted(device.caught, "time") : "never"],
      ["To end probation", device.probation_left > 0 && counted(device.probation_left, "report")],
      ["Rests for", device.rest_seconds > 0 && duration(device.rest_seconds)],
      ["Barred by", device.bar && h("a", { href: "/hosts" }, `bar ${device.bar}`)],
    ]));
  element.dataset.key = String(device.device);
  return element;
}

/**
 * @param {Host} host
 * @param {() => Promise<unknown>} refresh
 */
function pardonButton({ host, devices }, refresh) {
  const pardon = () => ask({
    title: `Pardon host ${host}?`,
    body: h("p", {}, "Its devices' probation ends at once, and they get work as others do."),
    yes: "Pardon it", isFinal: true,
    act: async () => {
      await post(path`/hosts/${host}/pardon`);
      await refresh();
      return `Pardoned host ${host}.`;
    },
  });
  return devices.some((device) => device.probation_left || device.rest_seconds) &&
    h("button", { class: "button", onclick: acting(pardon) }, "Pardon");
}

/** @type {ShowPage} */
export function hostPage({ parts: [id], signal, setTitle }) {
  setTitle(`Host ${id}`);
  if (!isAdmin()) return adminsOnly("Volunteers' machines are not public.");
  /** @returns {Promise<unknown>} */
  const refresh = () => page.refresh();
  const page = live(signal, 5000, async () => {
    /** @type {Host} */
    const host = await get(path`/hosts/${id}`);
    return [
      heading(host.name || `Host ${host.host}`, {
        trail: [["Hosts", "/hosts"]],
        mark: h("span", { class: "badges" }, health(host)),
        actions: [pardonButton(host, refresh), barButton({ host: host.host }, refresh)],
      }),
      h("div", { class: "card" }, facts([
        ["Account", h("a", { href: path`/accounts/${host.account_id}` }, host.account)],
        ["Number", host.host],
        ["Tasks out", whole(host.leased_tasks)],
        ["Last seen", when(host.seen, "never")],
        ["Joined", when(host.joined)],
        ["Agent", host.version],
      ])),
      host.devices.length
        ? h("div", { class: "pair" }, host.devices.map(record))
        : empty("No device yet", "Its agent has joined, but has not run."),
    ];
  }, { isPage: true });
  return page.element;
}
