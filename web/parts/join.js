/** How to volunteer, with the commands for the link that the visitor came by. */
import { h } from "../lib/dom.js";
import { formatLink } from "../lib/link.js";
import { isAdmin, knownLink } from "../lib/session.js";
import { command } from "./command.js";

/** @type {Record<string, [title: string, note: string]>} */
const WELCOMES = {
  invite: ["You are invited", "This link holds your invitation, so keep it to yourself."],
  account: ["Add a machine to your account", "This link adds hosts to your account: keep it safe."],
};

/**
 * A shell would take an IPv6 address's brackets for a pattern.
 * @param {string} link
 * @param {string} [label]
 */
export function joinCommand(link, label = "the join command") {
  return command(`lull-agent join ${link.includes("[") ? `'${link}'` : link}`, label);
}

/** @param {Project} project */
export function join(project) {
  const known = knownLink(project);
  if (!known || (project.joining === "invitation" && !known.role)) {
    return h("section", { class: "join" },
      h("h2", {}, "Joining is by invitation"),
      h("p", {}, "Ask the project's operator for a link. Open it here to see what to run."),
      isAdmin() && h("a", { class: "button primary", href: "/invitations" }, "Invite a volunteer"));
  }
  const [title, note] = WELCOMES[known.role ?? ""] ?? ["Lend your GPU", known.isOwn
    ? "The link names the project's key. Your agent runs only code that this key vouches for."
    : "This link is from the server itself. If the operator gave you one, use that instead."];
  return h("section", { class: "join" },
    h("h2", {}, title),
    h("ol", {},
      h("li", {}, "On Linux, with lull installed, join the project",
        joinCommand(formatLink(known.link, known.link.token))),
      h("li", {}, "On a desktop, let it notice when you are back",
        command("lull-idle autostart", "the desktop's command")),
      h("li", {}, "Start the agent", command("lull-agent run", "the run command"))),
    h("p", { class: "note" }, note));
}
