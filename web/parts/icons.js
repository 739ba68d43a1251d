/** Line drawings on a grid of 24. They go beside words, and screen readers pass over them. */

const NAMESPACE = "http://www.w3.org/2000/svg";
const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const PATHS = {
  bar: `${RING}M5.7 5.7l12.6 12.6`,
  check: "M5 12.5l4.5 4.5L19 7.5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: "M6 6l12 12M18 6L6 18",
  dark: "M20 14.5A8.5 8.5 0 0 1 9.5 4A8.5 8.5 0 1 0 20 14.5z",
  download: "M12 4v11M7 11l5 5l5-5M5 20h14",
  info: `${RING}M12 11v5.5M12 7.6v.1`,
  light: "M8 12a4 4 0 1 0 8 0a4 4 0 1 0-8 0M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4" +
    "M17.6 17.6L19 19M5 19l1.4-1.4M17.6 6.4L19 5",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  pause: "M9 5v14M15 5v14",
  play: "M7 5l12 7l-12 7z",
  retry: "M19.5 13A7.6 7.6 0 1 1 18 7.4L20 9.5M20 4.5v5h-5",
  system: `${RING}M12 3v18M12 8l5-3.4M12 13l8-5.2M12 18l9-5.8`,
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.1",
  wave: "M2 13c1.5-9 4.5-9 6 0s4 6 5.5 1s3-2 4.5-1s2 0 4 0",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const svg = document.createElementNS(NAMESPACE, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(NAMESPACE, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
