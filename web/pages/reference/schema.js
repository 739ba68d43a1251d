/** Draws the prose and the JSON schemas of an OpenAPI document. */
import { h } from "../../lib/dom.js";

/** @import {Child} from "../../lib/dom.js" */

/**
 * What a reference points to, with whatever stands beside the reference.
 * @template {{$ref?: string}} Part
 * @param {OpenApi} api
 * @param {Part} part
 * @returns {Part}
 */
export function resolve(api, part) {
  const steps = part.$ref?.split("/").slice(1) ?? [];
  const target = steps.reduce((within, step) => within[step], /** @type {any} */ (api));
  return part.$ref ? { ...resolve(api, target), ...part } : part;
}

/** @param {string} [text] in which `backticks` mark code */
export function inline(text = "") {
  return text.split("`").map((piece, at) => (at % 2 ? h("code", {}, piece) : piece));
}

/** @param {string} [text] */
export function prose(text) {
  return text?.split("\n\n").map((paragraph) => h("p", {}, inline(paragraph)));
}

/**
 * @param {OpenApi} api
 * @param {Schema} given
 * @returns {string}
 */
function typeOf(api, given) {
  const schema = resolve(api, given);
  if (schema.enum) return schema.enum.map(String).join(" | ");
  if ("const" in schema) return String(schema.const);
  // By name, since such a schema may hold itself.
  if (given.$ref && (schema.anyOf || schema.properties)) return given.$ref.replace(/.*\//, "");
  if (schema.anyOf) return schema.anyOf.map((choice) => typeOf(api, choice)).join(" | ");
  if (schema.items) return `list of ${typeOf(api, schema.items)}`;
  if (typeof schema.additionalProperties === "object") {
    return `map of ${typeOf(api, schema.additionalProperties)}`;
  }
  return [schema.type ?? "any"].flat().join(" | ");
}

/**
 * @param {OpenApi} api
 * @param {string} name
 * @param {Schema} given
 * @param {string | false} remark
 * @param {string[]} [within] the references that led here
 */
export function member(api, name, given, remark, within) {
  const { description, minimum, maximum, default: usual } = resolve(api, given);
  const marks = [
    typeOf(api, given), remark, minimum !== undefined && `from ${minimum}`,
    maximum !== undefined && `up to ${maximum}`, usual !== undefined && `default ${usual}`,
  ];
  return h("li", {},
    h("code", { class: "member" }, name), " ",
    h("span", { class: "note" }, marks.filter(Boolean).join(", ")),
    description && h("p", {}, inline(description)),
    members(api, given, within));
}

/**
 * @param {OpenApi} api
 * @param {Schema} given
 * @param {string[]} [within]
 * @returns {Child}
 */
export function members(api, given, within = []) {
  if (given.$ref && within.includes(given.$ref)) return null;
  const deeper = given.$ref ? [...within, given.$ref] : within;
  const { properties, required, items, additionalProperties, anyOf } = resolve(api, given);
  if (properties) {
    return h("ul", { class: "members" }, Object.entries(properties).map(([name, schema]) =>
      member(api, name, schema, !required?.includes(name) && "optional", deeper)));
  }
  return [items, additionalProperties, ...anyOf ?? []].map((inner) =>
    typeof inner === "object" && members(api, inner, deeper));
}
