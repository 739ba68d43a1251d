/** Calls the web API, and tells the rest of the page how the server and the login are faring. */
import { recall } from "./storage.js";

const PREFIX = "/api/v1";
const PATIENCE_MS = 30_000;
const MOST_CALLS_A_PAGE = 10;

/** Sends "reached", "unreachable", and "refused" when the login's token is no longer good. */
export const connection = new EventTarget();

export class Problem extends Error {
  /**
   * @param {number} status 0 if the server did not answer
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether asking again may help. */
  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** @typedef {Record<string, string | number | string[] | null | undefined>} Query */

/**
 * A tag for paths, which keeps each value within its own part: path`/batches/${name}`.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * @param {string} base
 * @param {Query} query empty values are left out, and a list is repeated
 */
export function withQuery(base, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? ""]
      .flat()
      .filter((value) => value !== "")
      .map((value) => path`${name}=${value}`),
  );
  return pairs.length ? `${base}?${pairs.join("&")}` : base;
}

/**
 * @param {string} route
 * @param {Query} [query]
 */
export function apiUrl(route, query = {}) {
  return withQuery(PREFIX + route, query);
}

function unreachable() {
  connection.dispatchEvent(new Event("unreachable"));
  return new Problem(0, "the server does not answer");
}

/**
 * @param {string} url
 * @param {RequestInit} options
 * @param {string | null} [token] in place of the login's
 */
async function send(url, options, token) {
  const bearer = token === undefined ? recall("token") : token;
  const headers = bearer ? { Authorization: `Bearer ${bearer}` } : undefined;
  const response = await fetch(url, { ...options, headers }).catch(() => null);
  if (!response) throw unreachable();
  const isFailing = response.status === 429 || response.status >= 500;
  connection.dispatchEvent(new Event(isFailing ? "unreachable" : "reached"));
  if (response.ok) return response;
  if (response.status === 401 && token === undefined && bearer && bearer === recall("token")) {
    connection.dispatchEvent(new Event("refused"));
  }
  const problem = await response.json().catch(() => null);
  throw new Problem(response.status, problem?.detail ?? `the server answered ${response.status}`);
}

/**
 * @param {Response} response
 * @returns {Promise<any>}
 */
function read(response) {
  return response.json().catch(() => Promise.reject(unreachable()));
}

/**
 * @param {string} route
 * @param {Query} [query]
 * @param {string | null} [token] in place of the login's
 */
export async function get(route, query, token) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return read(await send(apiUrl(route, query), { signal }, token));
}

/**
 * @param {string} route one that gives NDJSON
 * @param {Query} query
 * @returns {Promise<any[]>}
 */
export async function getLines(route, query) {
  const response = await send(apiUrl(route, query), { signal: AbortSignal.timeout(PATIENCE_MS) });
  const text = await response.text().catch(() => Promise.reject(unreachable()));
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

/**
 * A filtered page may be short, or empty, and still have a `next`. This asks for more until it has
 * enough, but only so often, so that there is soon something to show.
 * @param {string} route
 * @param {string} key of the reply's list
 * @param {Query & {limit: number}} query
 */
export async function gather(route, key, query) {
  const page = await get(route, query);
  for (let calls = 1; calls < MOST_CALLS_A_PAGE; calls++) {
    const limit = query.limit - page[key].length;
    if (page.next === null || limit <= 0) break;
    const more = await get(route, { ...query, after: page.next, limit });
    page[key].push(...more[key]);
    page.next = more.next;
  }
  return page;
}

/**
 * @param {string} route
 * @param {object} [body]
 */
export async function post(route, body = {}) {
  return read(await send(apiUrl(route), { method: "POST", body: JSON.stringify(body) }));
}

/** @param {string} url from apiUrl */
export async function getFile(url) {
  return (await send(url, {})).blob().catch(() => Promise.reject(unreachable()));
}
