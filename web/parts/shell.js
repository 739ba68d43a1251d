/** What is around every page: the navigation, the login, the theme and the state of the server. */
import { connection, withQuery } from "../lib/api.js";
import { fill, h, landmark } from "../lib/dom.js";
import { redraw } from "../lib/redraw.js";
import { go } from "../lib/router.js";
import { isAdmin, logOut, session } from "../lib/session.js";
import { remember } from "../lib/storage.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @type {("system" | "light" | "dark")[]} */
const THEMES = ["system", "light", "dark"];
const SECTIONS = [
  ["/", "Overview"], ["/batches", "Batches"], ["/hosts", "Hosts"], ["/leaderboard", "Leaderboard"],
  ["/reference", "API"], ["/invitations", "Invitations"],
];

let currentSection = "";

function themeSwitch() {
  const root = document.documentElement;
  const theme = THEMES.find((name) => name === root.dataset.theme) ?? "system";
  const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
  const label = `Theme: ${theme}. Switch to ${next}`;
  const onclick = () => {
    root.dataset.theme = next;
    remember("theme", next, "browser");
    dispatchEvent(new Event("themechange"));
    drawShell(currentSection);
  };
  return h("button", { id: "theme", class: "plain", "aria-label": label, title: label, onclick },
    icon(theme));
}

function login() {
  const { role, account } = session.project ?? {};
  if (!role) {
    const then = location.pathname === "/login" ? null : location.pathname;
    return h("a", { class: "button", href: withQuery("/login", { then }) }, "Log in");
  }
  const onclick = () => {
    logOut();
    toast("Logged out.");
    go("/");
  };
  return [
    h("span", { class: "who" }, account === role ? role : `${account} (${role})`),
    h("button", { class: "button", onclick }, "Log out"),
  ];
}

/** @param {string} section the path of the one that the page belongs to */
export function drawShell(section) {
  const { name = "lull", version = "" } = session.project ?? {};
  currentSection = section;
  redraw(landmark("top"), h("div", { class: "wrap" },
    h("a", { class: "brand", href: "/" },
      h("img", { src: "/static/icon.svg", alt: "", width: 30, height: 30 }), h("span", {}, name)),
    h("nav", { "aria-label": "Sections" },
      SECTIONS.filter(([href]) => href !== "/invitations" || isAdmin()).map(([href, label]) =>
        h("a", { href, "data-key": href, "aria-current": href === section && "page" }, label))),
    h("div", { class: "buttons" }, themeSwitch(), login())));
  redraw(landmark("bottom"), h("div", { class: "wrap" },
    h("span", {}, `lull ${version}`), h("span", {}, "Science in the lulls of volunteers' GPUs")));
}

export function startShell() {
  const banner = landmark("offline");
  connection.addEventListener("reached", () => fill(banner));
  connection.addEventListener("unreachable", () => {
    if (banner.firstChild) return;
    fill(banner, h("p", {}, icon("warning"),
      "The server is not answering, so this may be out of date. Trying again…"));
  });
  // Following it would put #main in the address, in place of a link's fragment.
  landmark("skip").onclick = (event) => {
    event.preventDefault();
    landmark("main").focus();
  };
  matchMedia("(prefers-color-scheme: dark)").onchange = () =>
    dispatchEvent(new Event("themechange"));
}
