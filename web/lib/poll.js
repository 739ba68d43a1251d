/** Repeats a step while its page is open and its tab is in view. */

const LONGEST_PAUSE_MS = 30_000;

/**
 * Calls the step after each pause, and at once when the tab or the network comes back.
 * @param {AbortSignal} signal
 * @param {number} everyMs
 * @param {() => Promise<boolean>} step gives false on failure, and each doubles the pause
 */
export function poll(signal, everyMs, step) {
  let timer = 0;
  let failures = 0;
  let isBusy = false;

  function pause() {
    timer = setTimeout(run, Math.max(everyMs, Math.min(everyMs * 2 ** failures, LONGEST_PAUSE_MS)));
  }

  async function run() {
    clearTimeout(timer);
    if (signal.aborted || document.hidden || isBusy) return;
    isBusy = true;
    failures = (await step()) ? 0 : failures + 1;
    isBusy = false;
    pause();
  }

  document.addEventListener("visibilitychange", run, { signal });
  addEventListener("online", run, { signal });
  pause();
}
