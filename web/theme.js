// Not a module, so that it runs before the first paint: a dark page never flashes white.
try {
  const chosen = localStorage.getItem("lull.theme");
  if (chosen) document.documentElement.dataset.theme = chosen;
} catch {
  // Storage is blocked, so the system's theme holds.
}
