/** One unit: its values, its result, its tasks and where their reports differ. */
import { apiUrl, get, getLines, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, counted, duration, exact } from "../lib/format.js";
import { badge, card, facts, heading, when } from "../parts/blocks.js";
import { download } from "../parts/download.js";
import { live } from "../parts/live.js";
import { empty, notice } from "../parts/states.js";
import { table } from "../parts/table.js";

const MOST_VALUES = 200;
/** @type {Record<string, string>} */
const METHODS = {
  quorum: "A quorum agreed",
  audit: "A quorum agreed, and so did a witness",
  majority: "A majority settled a dispute",
  referee: "A referee settled a dispute",
  adaptive: "Taken on a proven device's word",
  none: "Not checked, at quorum 1",
};

/**
 * Each number in a result, named as in the CSV: peak.at[2].
 * @param {unknown} value
 * @param {string} name
 * @returns {[string, string][]}
 */
function leaves(value, name = "") {
  if (Array.isArray(value)) return value.flatMap((item, at) => leaves(item, `${name}[${at}]`));
  if (typeof value !== "object" || value === null) return [[name, exact(value)]];
  return Object.entries(value).flatMap(([key, item]) =>
    leaves(item, name ? `${name}.${key}` : key));
}

/** @param {Unit} unit */
function given({ params, labels, inputs }) {
  return card("Parameters", null, facts([
    ...leaves(params),
    ...Object.entries(labels ?? {}),
    ...Object.entries(inputs ?? {}).map(([name, file]) => /** @type {[string, string]} */ (
      [name, `${file.name ?? file.sha256.slice(0, 12)} (${bytes(file.size)})`])),
  ]));
}

/**
 * @param {Batch} batch
 * @param {Result} row
 */
function outcome(batch, { unit, result, files, validation }) {
  const values = leaves(result ?? {});
  return card("Result", h("span", { class: "note" }, METHODS[validation.method]),
    facts(values.slice(0, MOST_VALUES)),
    values.length > MOST_VALUES && h("p", { class: "note" },
      `The batch's downloads have ${counted(values.length - MOST_VALUES, "more value")}.`),
    Object.keys(files).length > 0 && h("div", { class: "buttons" },
      Object.entries(files).map(([name, { size }]) => download(batch,
        apiUrl(path`/batches/${batch.name}/units/${unit}/files/${name}`),
        `${batch.name}-${unit}-${name}`, `${name} (${bytes(size)})`))));
}

/** @param {Unit} unit */
function taskTable({ tasks, withheld }) {
  if (withheld) {
    return empty("Shown once the unit is settled", "Until then, nobody may learn who checks whom.",
      { symbol: "lock" });
  }
  if (!tasks.length) return empty("No task yet", "No device has been given this unit.");
  return table("Tasks", tasks, ({ task }) => task, [
    { title: "Task", look: "slim", cell: (task) => tasks.indexOf(task) + 1 },
    {
      title: "State", look: tasks.some(({ error }) => error) ? "wide reason" : "",
      cell: ({ state, error }) => [badge(state), error && h("p", { class: "message" }, error)],
    },
    {
      title: "Volunteer", look: "wide",
      cell: ({ account, account_id: id, host }) => [
        h("a", { class: "name", href: path`/accounts/${id}` }, account),
        host && [" on ", h("a", { href: path`/hosts/${host}` }, `host ${host}`)],
      ],
    },
    { title: "Device", look: "prose", cell: ({ model }) => model },
    { title: "Leased", cell: ({ leased }) => when(leased) },
    {
      title: "Ran for", look: "number",
      cell: ({ run_ms: ms }) => ms !== null && duration(ms / 1000),
    },
  ]);
}

/** @param {Unit} unit */
function disputes({ tasks, disagreements }) {
  const named = (/** @type {Count} */ id) => {
    const at = tasks.findIndex(({ task }) => task === id);
    return at < 0 ? "an earlier task" : `task ${at + 1} (${tasks[at].account})`;
  };
  return card("Disagreements", null, disagreements.map(({ tasks: pair, detail, near, needed }) =>
    notice(near ? "warn" : "bad",
      h("strong", {}, `Between ${pair.map(named).join(" and ")}`),
      h("p", { class: "message" }, detail),
      near && h("p", {}, "Rounding may explain it.",
        needed && ` It would pass with rtol ${needed.rtol} and atol ${needed.atol}.`))));
}

/** @type {ShowPage} */
export function unitPage({ parts: [name, number], signal, setTitle }) {
  setTitle(`Unit ${number} of ${name}`);
  return live(signal, 5000, async () => {
    const route = path`/batches/${name}`;
    /** @type {[Batch, Unit]} */
    const [batch, unit] = await Promise.all([get(route), get(route + path`/units/${number}`)]);
    /** @type {Result[]} */
    const [row] = unit.state === "valid"
      ? await getLines(`${route}/results`, { after: unit.unit - 1, limit: 1 }) : [];
    const neighbour = (/** @type {number} */ other, /** @type {string} */ label) =>
      other >= 1 && other <= batch.units.total &&
      h("a", { class: "button", href: `${route}/units/${other}` }, label);
    return [
      heading(`Unit ${unit.unit}`, {
        trail: [["Batches", "/batches"], [batch.name, route]],
        mark: badge(unit.state),
        actions: [neighbour(unit.unit - 1, "Previous unit"), neighbour(unit.unit + 1, "Next unit")],
      }),
      unit.reason && notice("bad",
        h("strong", {}, "Why it failed: "), h("span", { class: "message" }, unit.reason)),
      h("div", { class: "pair", "data-key": "values" },
        given(unit), row?.unit === unit.unit && outcome(batch, row)),
      card("Tasks", null, taskTable(unit)),
      unit.disagreements.length > 0 && disputes(unit),
    ];
  }, { isPage: true }).element;
}
