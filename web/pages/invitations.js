/** Making and revoking the links that let volunteers join. */
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { isAdmin } from "../lib/session.js";
import { badge, card, heading, when } from "../parts/blocks.js";
import { command } from "../parts/command.js";
import { ask } from "../parts/dialog.js";
import { field, form, input } from "../parts/forms.js";
import { paged } from "../parts/live.js";
import { adminsOnly, empty, notice } from "../parts/states.js";
import { table } from "../parts/table.js";
import { acting } from "../parts/toast.js";

const DAY_SECONDS = 86400;
const PAGE_TOKENS = 1000;

/** @param {() => Promise<unknown>} refresh */
function maker(refresh) {
  const label = input("label", { placeholder: "who it is for" });
  const uses = input("uses", { type: "number", min: 0, max: 1e6, value: 1, required: true });
  const days = input("days", { type: "number", min: 0, max: 3650, value: 7, required: true });
  const made = h("div", { class: "stack", role: "status" });

  async function submit() {
    const { link } = await post("/tokens", {
      role: "invite", label: label.value.trim() || undefined,
      uses: uses.valueAsNumber, seconds: days.valueAsNumber * DAY_SECONDS,
    });
    fill(made,
      notice("info", h("strong", {}, "Copy it now: the server does not keep it. "),
        "It opens the front page, with the command that joins."),
      command(link, "the invitation"));
    await refresh();
  }

  return card("New invitation", null,
    form(submit, h("div", { class: "fields" },
      field("Label", label), field("Uses (0 is no limit)", uses),
      field("Days (0 is for ever)", days), h("button", { class: "button primary" }, "Invite"))),
    made);
}

/**
 * @param {Token[]} invitations
 * @param {() => Promise<unknown>} refresh
 */
function listing(invitations, refresh) {
  const revoke = (/** @type {Token} */ { id, label }) => acting(() => ask({
    title: "Revoke this invitation?",
    body: h("p", {}, h("strong", {}, label || id), " will let nobody else join. The accounts " +
      "that it has made stay. This cannot be undone."),
    yes: "Revoke it", isFinal: true,
    act: async () => {
      await post(path`/tokens/${id}/revoke`);
      await refresh();
      return "Revoked the invitation.";
    },
  }));
  return table("Invitations", invitations, ({ id }) => id, [
    { title: "Label", look: "wide", cell: ({ label, id }) => label || h("code", {}, id) },
    { title: "State", look: "slim", cell: ({ state }) => badge(state) },
    {
      title: "Used",
      cell: ({ used, uses }) => whole(used) + (uses ? ` of ${whole(uses)}` : ""),
    },
    { title: "Made", look: "minor", cell: ({ created }) => when(created) },
    { title: "Expires", look: "minor", cell: ({ expires }) => when(expires, "never") },
    {
      title: h("span", { class: "unseen" }, "Action"), look: "slim",
      cell: (token) => h("button", {
        class: "button risky", "aria-label": `Revoke ${token.label || token.id}`,
        onclick: revoke(token),
      }, "Revoke"),
    },
  ]);
}

/** @type {ShowPage} */
export function invitationsPage({ project, signal, setTitle }) {
  setTitle("Invitations");
  if (!isAdmin()) return adminsOnly("An admin makes the links that let volunteers join.");
  /** @returns {Promise<unknown>} */
  const refresh = () => list.refresh();
  const list = paged(signal, 15_000, async (after) => {
    /** @type {{tokens: Token[], next: Cursor}} */
    const { tokens, next } = await get("/tokens", { after, limit: PAGE_TOKENS });
    const invitations = tokens.filter(({ role }) => role === "invite")
      .sort((a, b) => b.created.localeCompare(a.created));
    const content = invitations.length ? listing(invitations, refresh) : empty("No invitations");
    return { content, next };
  });
  const lead = project.joining === "open"
    ? "Anyone may join this project with its join link, so an invitation is optional."
    : "A new volunteer needs one to join this project.";
  return [heading("Invitations", { lead }), maker(refresh), card("Issued", null, list.element)];
}
