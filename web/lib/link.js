/** A project's links: https://HOST:PORT/#v=1,serial=0,pin=PIN,token=TOKEN,root=KEY */

/** Links are shown in commands, so one that a shell would act on is no link. */
const LINK = /^(https:\/\/[\w.:/[\]-]+?)\/?#((?:\w+=[\w-]+,)*root=[\w-]{56})$/i;
const TOKEN = /^[\w-]{43}$/;
const PASTED_AROUND = /^[\s"'<>]+|[\s"'<>]+$/g;

/** @typedef {{url: string, fields: string[], token: string | null}} Link */

/**
 * @param {string} text
 * @returns {Link | null} whose fields are as they came, but for the token
 */
export function parseLink(text) {
  const [, url, fragment] = LINK.exec(text.replace(PASTED_AROUND, "")) ?? [];
  if (!fragment) return null;
  const all = fragment.split(",");
  const fields = all.filter((field) => !field.startsWith("token="));
  const token = all.find((field) => field.startsWith("token="))?.slice("token=".length);
  return { url, fields, token: token ?? null };
}

/**
 * @param {Link} link
 * @param {string | null} token
 */
export function formatLink({ url, fields }, token) {
  const added = token ? [`token=${token}`] : [];
  return `${url}/#${[...fields.slice(0, -1), ...added, ...fields.slice(-1)].join(",")}`;
}

/** @param {string} text */
export function parseToken(text) {
  const bare = text.replace(PASTED_AROUND, "").replace(/^Bearer\s+/i, "");
  return TOKEN.test(bare) ? bare : null;
}
