/** Barring devices from work, and lifting bars. */
import { Problem, get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, driver } from "../lib/format.js";
import { card, when } from "./blocks.js";
import { ask } from "./dialog.js";
import { field, input } from "./forms.js";
import { icon } from "./icons.js";
import { table } from "./table.js";
import { acting } from "./toast.js";

/** @param {Suspects} suspects */
function describe({ model, driver: version, host, account }) {
  return [
    model && `model ${model}`, version && `driver ${driver(version)}`,
    host && `host ${host}`, account && `account ${account}`,
  ].filter(Boolean).join(", ");
}

/** @param {string} typed as in 12.4 */
function parseDriver(typed) {
  const [, major, minor = "0"] = /^(\d{1,3})(?:[.,](\d{1,2}))?$/.exec(typed) ?? [];
  if (!major) throw new Problem(400, "a driver is known by its CUDA version, such as 13.0");
  return Number(major) * 1000 + Number(minor) * 10;
}

/**
 * Asks which devices, and makes a dry run.
 * @param {Suspects} suggested
 */
function askWhich(suggested) {
  const [model, account] = [input("model"), input("account")];
  const version = input("driver", { placeholder: "such as 13.0", inputmode: "decimal" });
  const host = input("host", { type: "number", min: 1, value: suggested.host });
  const reason = input("reason");
  const typed = (/** @type {HTMLInputElement} */ control) => control.value.trim() || undefined;
  return ask({
    title: "Bar devices",
    body: [
      h("p", {}, "A bar covers the devices that fit all that you fill in."),
      h("div", { class: "fields" }, field("Model", model), field("Driver", version),
        field("Account", account), field("Host's number", host)),
      field("Reason", reason, "Their owners will see it."),
    ],
    yes: "Count them first",
    act: async () => {
      const order = {
        model: typed(model), account: typed(account), reason: typed(reason),
        driver: typed(version) && parseDriver(version.value.trim()),
        host: typed(host) && host.valueAsNumber,
      };
      return { order, count: await post("/bars", { ...order, dry_run: true }) };
    },
  });
}

/**
 * @param {Suspects} suggested
 * @param {() => Promise<unknown>} refresh
 */
export function barButton(suggested, refresh) {
  async function bar() {
    const { order, count } = await askWhich(suggested) ?? {};
    return order && ask({
      title: `Bar ${counted(count.devices, "device")}?`,
      body: [
        h("p", {}, "Devices with ", h("strong", {}, describe(count)),
          " will get no work, and neither will any that fit later."),
        h("p", {}, "The results that rest on their ",
          h("strong", {}, counted(count.reports, "agreed report")),
          " will be withdrawn and run again. Lifting the bar does not undo that."),
      ],
      yes: "Bar them", isFinal: true,
      act: async () => {
        const { devices } = await post("/bars", order);
        await refresh();
        return `Barred ${counted(devices, "device")}.`;
      },
    });
  }

  return h("button", { class: "button risky", "data-key": "bar", onclick: acting(bar) },
    icon("bar"), suggested.host ? "Bar this host" : "Bar devices");
}

/** @param {() => Promise<unknown>} refresh */
export async function barList(refresh) {
  /** @type {{bars: Bar[]}} */
  const { bars } = await get("/bars");
  const lift = (/** @type {Bar} */ { bar }) => acting(async () => {
    await post(path`/bars/${bar}/lift`);
    await refresh();
    return `Lifted bar ${bar}.`;
  });
  return bars.length > 0 && card("Bars", null, table("Bars", bars, ({ bar }) => bar, [
    { title: "Bar", look: "slim", cell: ({ bar }) => bar },
    { title: "Covers", look: "wide", cell: describe },
    { title: "Reason", look: "wide", cell: ({ reason }) => reason },
    { title: "Made", look: "minor", cell: ({ created }) => when(created) },
    {
      title: h("span", { class: "unseen" }, "Action"), look: "slim",
      cell: (bar) => h("button",
        { class: "button", "aria-label": `Lift bar ${bar.bar}`, onclick: lift(bar) }, "Lift"),
    },
  ]));
}
