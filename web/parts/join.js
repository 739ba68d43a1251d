/** How to volunteer, with the commands for the link that the visitor came by. */
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatLink } from "../lib/link.js";
import { isAdmin, knownLink } from "../lib/session.js";
import { command } from "./command.js";

/**
 * @param {NonNullable<ReturnType<typeof knownLink>>} known
 * @returns {[title: string, note: import("../lib/dom.js").Child]}
 */
function welcome({ link, isOwn, accountId }) {
  if (accountId) {
    return ["Add a machine to your account", [
      "This link adds hosts to your account, so keep it safe. ",
      h("a", { href: path`/accounts/${accountId}` }, "See your own page"),
    ]];
  }
  if (link.token) return ["You are invited", "This link holds your invitation: do not publish it."];
  return ["Lend your GPU", isOwn
    ? "The link names the project's key. Your agent runs only code that this key vouches for."
    : "This link is from the server itself. If the operator gave you one, use that instead."];
}

/** @param {string} link quoted if it has an IPv6 address, whose brackets a shell would expand */
function joinLine(link) {
  return `lull-agent join ${link.includes("[") ? `'${link}'` : link}`;
}

/** @param {string} line */
function fromTarball(line) {
  return h("details", {},
    h("summary", {}, "With the tarball, and no root"),
    h("ol", {},
      h("li", {}, "Unpack it, and install it for yourself",
        command("lull/install --service --autostart", "the install command")),
      h("li", {}, "Join the project", command(line, "the join command without sudo"))));
}

/** @param {Project} project */
export function join(project) {
  const known = knownLink(project);
  if (!known || (project.joining === "invitation" && !known.link.token)) {
    return h("section", { class: "join" },
      h("h2", {}, "Joining is by invitation"),
      h("p", {}, "Ask the project's operator for a link. Open it here to see what to run."),
      isAdmin() && h("a", { class: "button primary", href: "/invitations" }, "Invite a volunteer"));
  }
  const [title, note] = welcome(known);
  const line = joinLine(formatLink(known.link, known.link.token));
  return h("section", { class: "join" },
    h("h2", {}, title),
    h("p", {}, "On Linux, with the ", h("code", {}, "lull-agent"),
      " package installed, this is all that it takes:"),
    command(`sudo ${line}`, "the join command"),
    fromTarball(line),
    h("p", { class: "note" }, note));
}
