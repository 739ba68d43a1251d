/** What the browser keeps for the dashboard. Where it keeps nothing, values last until a reload. */

/** @type {Map<string, string>} */
const unsaved = new Map();

/** @param {string} name */
export function recall(name) {
  try {
    return sessionStorage.getItem(`lull.${name}`) ?? localStorage.getItem(`lull.${name}`);
  } catch {
    return unsaved.get(name) ?? null;
  }
}

/**
 * @param {string} name
 * @param {string | null} value null forgets it
 * @param {"tab" | "browser"} [scope]
 */
export function remember(name, value, scope = "tab") {
  try {
    sessionStorage.removeItem(`lull.${name}`);
    localStorage.removeItem(`lull.${name}`);
    if (value) (scope === "tab" ? sessionStorage : localStorage).setItem(`lull.${name}`, value);
  } catch {
    if (value) unsaved.set(name, value);
    else unsaved.delete(name);
  }
}
