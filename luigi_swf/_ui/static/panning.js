// Zoom and drag the graph.

const STEP = 1.25;
const LEAST_LEGIBLE = 0.6;
// As the graph's max-height in views.css.
const SHARE_OF_HEIGHT = 0.76;
let chosen = null;
let current = 1;

/** Until someone zooms, fit the width as far as the text stays legible. */
export function scaleFor(width, height, room) {
  const across = Math.min(1, room / width);
  const whole = Math.min(across, (SHARE_OF_HEIGHT * innerHeight) / height);
  current = chosen === "fit" ? whole : (chosen ?? Math.max(LEAST_LEGIBLE, across));
  return current;
}

export function zoom(how) {
  chosen = how === "fit" ? how : Math.min(2, Math.max(0.02, how === "in" ? current * STEP : current / STEP));
}

export function resetZoom() {
  chosen = null;
}

export function enablePanning(page) {
  page.addEventListener("pointermove", (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse" || !event.target.closest("#graph > svg")) return;
    document.getElementById("graph").scrollBy(-event.movementX, -event.movementY);
  });
}
