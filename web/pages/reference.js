/** The API's reference, drawn from the server's own description of it. */
import { apiUrl, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { amendQuery, query } from "../lib/router.js";
import { card, facts, heading } from "../parts/blocks.js";
import { command } from "../parts/command.js";
import { field, input } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { live } from "../parts/live.js";
import { empty } from "../parts/states.js";
import { inline, member, members, prose, resolve } from "./reference/schema.js";

/** @typedef {Operation & {method: string, route: string}} Entry */

/**
 * @param {OpenApi} api
 * @param {Payload} payload
 */
function contents(api, { content = {} }) {
  return Object.entries(content).map(([type, { schema, example }]) => [
    h("p", { class: "note" }, type),
    schema && members(api, schema),
    example !== undefined && h("pre", { tabindex: 0, role: "group", "aria-label": "An example" },
      typeof example === "string" ? example : JSON.stringify(example, null, 2)),
  ]);
}

/** @param {Entry} entry */
function curl({ method, route, requestBody, "x-roles": roles }) {
  const example = requestBody?.content?.["application/json"]?.example;
  const body = example ? `-d '${JSON.stringify(example).replaceAll("'", "'\\''")}'`
    : requestBody && "--data-binary @FILE";
  const url = location.origin + apiUrl(route.replace(/\{(\w+)\}/g, (_, at) => at.toUpperCase()));
  return [
    "curl --cacert tls.crt", method !== "get" && `-X ${method.toUpperCase()}`,
    !roles.includes("stranger") && '-H "Authorization: Bearer $TOKEN"', body, `'${url}'`,
  ].filter(Boolean).join(" ");
}

/**
 * @param {OpenApi} api
 * @param {Entry} entry
 */
function details(api, entry) {
  const { parameters = [], requestBody, "x-roles": roles, "x-command": equal } = entry;
  const callers = roles.includes("stranger") && roles.includes("host") ? "anyone, with no token"
    : roles.join(", ");
  return [
    prose(entry.description),
    facts([["Who may call it", callers], ["With lull", equal && h("code", {}, equal)]]),
    command(curl(entry), "the curl command"),
    parameters.length > 0 && [
      h("h3", {}, "Parameters"),
      h("ul", { class: "members" }, parameters.map((given) => {
        const { name, schema, description, required, in: place } = resolve(api, given);
        const remark = `in the ${place}${required ? "" : ", optional"}`;
        return member(api, name, { ...schema, description }, remark);
      })),
    ],
    requestBody && [h("h3", {}, "Body"), contents(api, resolve(api, requestBody))],
    Object.entries(entry.responses).map(([status, given]) => {
      const reply = resolve(api, given);
      const title = status === "default" ? "Other replies" : `Reply ${status}`;
      return status.startsWith("2")
        ? [h("h3", {}, title), prose(reply.description), contents(api, reply)]
        : h("p", {}, h("strong", {}, `${title}: `), inline(reply.description));
    }),
  ];
}

/**
 * Its details are drawn when it is first opened.
 * @param {OpenApi} api
 * @param {Entry} entry
 */
function operation(api, entry) {
  const body = h("div", { class: "stack" });
  const ontoggle = () => {
    if (!body.firstChild) fill(body, details(api, entry));
  };
  return h("details", { class: "operation", id: entry.operationId, ontoggle },
    h("summary", {},
      h("span", { class: `method ${entry.method}` }, entry.method.toUpperCase()),
      h("code", {}, entry.route),
      h("span", { class: "note" }, inline(entry.summary))),
    body);
}

/** @param {OpenApi} api */
function catalogue(api) {
  /** @type {Entry[]} */
  const entries = Object.entries(api.paths).flatMap(([route, methods]) =>
    Object.entries(methods).map(([method, entry]) => ({ ...entry, method, route })));
  const search = input("find", { type: "search", value: query().get("find") });
  const groups = h("div", { class: "stack" });

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = entries.filter(({ method, route, summary, tags }) =>
      words.every((word) => `${method} ${route} ${summary} ${tags}`.toLowerCase().includes(word)));
    fill(groups, !found.length && empty("No route matches"), api.tags.map((tag) => {
      const own = found.filter(({ tags }) => tags.includes(tag.name));
      return own.length > 0 && card(tag.name, null,
        h("p", { class: "note" }, inline(tag.description)),
        h("div", { class: "operations" }, own.map((entry) => operation(api, entry))));
    }));
  }

  search.oninput = () => {
    amendQuery({ find: search.value });
    draw();
  };
  draw();
  return [h("div", { role: "search" }, field("Find a route", search)), groups];
}

/** @type {ShowPage} */
export function referencePage({ signal, setTitle }) {
  const body = h("div", { class: "stack reference" });
  const status = live(signal, 0, async () => {
    /** @type {OpenApi} */
    const api = await get("/openapi.json", {}, null);
    fill(body, h("div", { class: "card" }, prose(api.info.description)), catalogue(api));
    return null;
  });
  setTitle("API reference");
  return [
    heading("API reference", {
      lead: ["Every route is under ", h("code", {}, location.origin + apiUrl("")), "."],
      actions: h("a", { class: "button", href: apiUrl("/openapi.json"), download: "openapi.json" },
        icon("download"), "OpenAPI 3.1"),
    }),
    status.element,
    body,
  ];
}
