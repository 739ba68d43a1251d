/** Which project this is, who is looking at it, and the link that they came by. */
import { Problem, get } from "./api.js";
import { formatLink, parseLink, parseToken } from "./link.js";
import { recall, remember } from "./storage.js";

const LOGIN_ROLES = ["admin", "submitter", "reader"];
const JOINING_ROLES = ["invite", "account"];

/** @type {{project: Project | null}} */
export const session = { project: null };

export function isAdmin() {
  return session.project?.role === "admin";
}

/** @param {Batch} batch */
export function maySteer(batch) {
  const { role, account } = session.project ?? {};
  return role === "admin" || (role === "submitter" && account === batch.account);
}

/** @returns {Promise<Project>} */
export async function loadProject() {
  return (session.project ??= await get("/project"));
}

export function logOut() {
  remember("token", null);
  session.project = null;
}

/**
 * @param {string} pasted a link or a token
 * @param {"tab" | "browser"} scope
 */
export async function logIn(pasted, scope) {
  const link = parseLink(pasted);
  const token = link ? link.token : parseToken(pasted);
  if (!token) {
    throw new Problem(400, link
      ? "that is the join link, which holds no token; an admin's link is in admin.link"
      : "that is neither a whole link nor a token; copy all of it again");
  }
  if (link && ![location.origin, (await loadProject()).url].includes(link.url)) {
    throw new Problem(400, `that link is for ${link.url}, so its token was not sent here; if it ` +
      "is this project's, paste the token alone");
  }
  /** @type {Project} */
  const project = await get("/project", {}, token);
  if (!LOGIN_ROLES.includes(project.role ?? "")) {
    throw new Problem(403, `a token with the role ${project.role} cannot log in; it takes an ` +
      "admin's, a submitter's or a reader's");
  }
  remember("token", token, scope);
  if (link) remember("link", formatLink(link, null));
  session.project = project;
}

/**
 * A link's token logs in, or is kept for the join command if it is one that joins.
 * @param {string} fragment with its #
 */
export async function followLink(fragment) {
  const link = parseLink(`${location.origin}/${fragment}`);
  if (!link) throw new Problem(400, "it is damaged or cut short; copy all of it again");
  const { role, account_id: accountId } = link.token ? await get("/project", {}, link.token) : {};
  const joins = JOINING_ROLES.includes(role);
  remember("link", formatLink(link, joins ? link.token : null));
  remember("link-account", role === "account" ? String(accountId) : null);
  if (link.token && LOGIN_ROLES.includes(role)) await logIn(formatLink(link, link.token), "tab");
}

/**
 * The link that the visitor came by is preferred: its root key did not come from the server.
 * @param {Project} project
 */
export function knownLink(project) {
  const own = parseLink(recall("link") ?? "");
  const link = own ?? parseLink(project.join_link ?? "");
  return link && { link, isOwn: !!own, accountId: link.token && recall("link-account") };
}
