import { badge } from "./blocks.js";

/** @param {Device} device */
export function trouble({ bar, rest_seconds: rest, standing }) {
  if (bar) return "barred";
  if (rest) return "resting";
  return standing === "probation" ? standing : null;
}

/**
 * Whether a host is there, and whatever keeps its devices from work.
 * @param {Host} host
 */
export function health({ online, revoked, referee, devices }) {
  const presence = revoked ? "revoked" : online ? "online" : "offline";
  return [...new Set([presence, referee && "referee", ...devices.map(trouble)])]
    .map((state) => state && badge(state));
}
