/** Shows the page that the address names. */
import { Problem, connection } from "./lib/api.js";
import { fill, landmark } from "./lib/dom.js";
import { poll } from "./lib/poll.js";
import { match, startRouter } from "./lib/router.js";
import { followLink, loadProject, logOut } from "./lib/session.js";
import { accountPage } from "./pages/account.js";
import { batchPage } from "./pages/batch.js";
import { batchesPage } from "./pages/batches.js";
import { frontPage } from "./pages/front.js";
import { hostPage } from "./pages/host.js";
import { hostsPage } from "./pages/hosts.js";
import { invitationsPage } from "./pages/invitations.js";
import { leaderboardPage } from "./pages/leaderboard.js";
import { loginPage } from "./pages/login.js";
import { referencePage } from "./pages/reference.js";
import { unitPage } from "./pages/unit.js";
import { drawShell, startShell } from "./parts/shell.js";
import { failure, loading, notice } from "./parts/states.js";
import { toast } from "./parts/toast.js";

/**
 * The server answers the same paths with index.html: see server/http/browsers.c.
 * @type {[pattern: string, section: string, show: ShowPage][]}
 */
const PAGES = [
  ["/", "/", frontPage],
  ["/batches", "/batches", batchesPage],
  ["/batches/*", "/batches", batchPage],
  ["/batches/*/units/*", "/batches", unitPage],
  ["/hosts", "/hosts", hostsPage],
  ["/hosts/*", "/hosts", hostPage],
  ["/leaderboard", "/leaderboard", leaderboardPage],
  ["/accounts/*", "/leaderboard", accountPage],
  ["/invitations", "/invitations", invitationsPage],
  ["/reference", "/reference", referencePage],
  ["/login", "", loginPage],
];
const RETRY_MS = 5000;

const main = landmark("main");
/** @type {AbortController | null} */
let shown = null;
/** The fragment of a link that the server has yet to answer for. */
let arrival = "";

/** A token leaves the address at once, before any request, and whatever state its link is in. */
function takeLink() {
  if (!location.hash.includes("=")) return;
  arrival = location.hash;
  if (arrival.includes("token")) history.replaceState(null, "", location.href.split("#")[0]);
}

/** @returns {Promise<HTMLElement | null>} a warning, if the link was no good */
async function arrive() {
  try {
    if (arrival) await followLink(arrival);
    arrival = "";
    return null;
  } catch (error) {
    if (!(error instanceof Problem) || error.isPassing) throw error;
    arrival = "";
    return notice("bad", `The link that you followed does not work: ${error.message}.`);
  }
}

async function show() {
  const isFirst = !shown;
  shown?.abort();
  const { signal } = (shown = new AbortController());
  const [pattern, section = "", showPage] = PAGES.find(([path]) => match(path)) ?? [];
  takeLink();
  document.querySelector("dialog")?.close();
  fill(main, loading());
  try {
    const warning = await arrive();
    const project = await loadProject();
    if (signal.aborted) return;
    /** @param {string} [title] */
    const setTitle = (title) => {
      if (!signal.aborted) document.title = title ? `${title} · ${project.name}` : project.name;
    };
    drawShell(section);
    setTitle(showPage ? "" : "Not found");
    if (!showPage || !pattern) throw new Problem(404, "there is no page at this address");
    fill(main, warning, showPage({ parts: match(pattern) ?? [], project, signal, setTitle }));
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) reportError(error);
    else if (error.isPassing) poll(signal, RETRY_MS, () => show().then(() => true));
    drawShell(section);
    fill(main, failure(error, show, true));
  }
  if (isFirst) return;
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

connection.addEventListener("refused", () => {
  logOut();
  toast("Your token has expired or been revoked, so you are logged out.", true);
  show();
});
startShell();
startRouter(show);
