// The body of a function that test_dashboard.py runs in each page. It lists the page's faults.
const faults = [];
const brush = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
const luminances = new Map();

// Of the colours laid one over another, as WCAG 2 defines it.
function luminance(layers) {
  if (luminances.has(layers.join())) return luminances.get(layers.join());
  for (const colour of layers) {
    brush.fillStyle = colour;
    brush.fillRect(0, 0, 1, 1);
  }
  const [red, green, blue] = [...brush.getImageData(0, 0, 1, 1).data].map((byte) =>
    byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
  luminances.set(layers.join(), 0.2126 * red + 0.7152 * green + 0.0722 * blue);
  return luminances.get(layers.join());
}

function backdrop(element) {
  if (!element) return [];
  return [...backdrop(element.parentElement), getComputedStyle(element).backgroundColor];
}

for (const element of document.body.querySelectorAll("*")) {
  const text = [...element.childNodes].find((node) => node.nodeType === 3 && node.data.trim());
  if (!text || !element.checkVisibility()) continue;
  const behind = backdrop(element);
  const [darker, lighter] =
    [luminance(behind), luminance([...behind, getComputedStyle(element).color])]
      .sort((a, b) => a - b);
  if ((lighter + 0.05) / (darker + 0.05) < 4.5) faults.push(`contrast: ${text.data}`);
}

for (const element of document.querySelectorAll("a, button, input, select, canvas, [role=img]")) {
  const name = element.ariaLabel || element.textContent || element.labels?.[0]?.textContent;
  if (!name) faults.push(`nameless: ${element.outerHTML}`);
}

const { scrollWidth, clientWidth } = document.documentElement;
if (scrollWidth > clientWidth) faults.push(`sideways: ${scrollWidth} pixels in ${clientWidth}`);
if (document.getElementById("planted")) faults.push("markup: a user's text became an element");
if (document.querySelectorAll("h1").length !== 1) faults.push("headings: there is not one h1");
return faults;
