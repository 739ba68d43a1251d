/** Numbers, times and sizes as people read them. */

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
/** @type {[string, number][]} */
const SPANS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
/** @type {[string, number][]} */
const RATES = [["a second", 1], ["a minute", 60], ["an hour", 3600]];
/** Only these get a capital, since a message may begin with a batch's or a column's name. */
const OPENING = /^(an?|it|no|only|that|the|there|this) /;

/** @param {Count} value a string if it is beyond 2^53 */
export function whole(value) {
  return WHOLE.format(typeof value === "string" ? BigInt(value) : value);
}

/** @param {number} value */
export function short(value) {
  return SHORT.format(value);
}

/**
 * A value of the science, with every digit that the server gave.
 * @param {unknown} value
 */
export function exact(value) {
  if (Object.is(value, -0)) return "-0";
  return value === null || value === undefined ? "" : String(value);
}

/**
 * @param {Count} amount
 * @param {string} one
 * @param {string} [many]
 */
export function counted(amount, one, many = `${one}s`) {
  return `${whole(amount)} ${amount === 1 ? one : many}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const rounded = Math.round(seconds);
  const place = SPANS.findIndex(([, size]) => rounded >= size);
  if (place < 0) return seconds > 0 ? `${Math.ceil(seconds * 1000)} ms` : "0 s";
  const [[name, size], [lesserName, lesserSize] = ["", 1]] = SPANS.slice(place);
  const [most, rest] = [Math.floor(rounded / size), Math.floor((rounded % size) / lesserSize)];
  return `${whole(most)} ${name}${rest && most < 10 ? ` ${rest} ${lesserName}` : ""}`;
}

/** @param {string} time */
export function moment(time) {
  return MOMENT.format(new Date(time));
}

/** @param {string} time */
export function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 60) return "just now";
  const span = duration(Math.round(Math.abs(seconds) / 60) * 60);
  return seconds > 0 ? `in ${span}` : `${span} ago`;
}

/**
 * A rate in the unit of time that gives a readable number.
 * @param {number} perSecond
 */
export function rate(perSecond) {
  const [per, seconds] = RATES.find(([, size]) => !perSecond || perSecond * size >= 1) ?? RATES[2];
  return { amount: short(perSecond * seconds), per, seconds };
}

/**
 * Rounded down, so that only all of it is 100%.
 * @param {number} part
 * @param {number} total
 */
export function percent(part, total) {
  return `${total ? Math.floor((part * 100) / total) : 0}%`;
}

/** @param {Count} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(size), 1)) / 10), 4);
  const amount = Number((Number(size) / 1024 ** power).toFixed(1));
  return `${whole(amount)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} version 13000 for 13.0 */
export function driver(version) {
  return `${Math.floor(version / 1000)}.${Math.floor((version % 1000) / 10)}`;
}

/** @param {string} detail as the server words it, with no capital or full stop */
export function sentence(detail) {
  const begun = detail.replace(OPENING, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.!?]$/.test(begun) ? begun : `${begun}.`;
}
