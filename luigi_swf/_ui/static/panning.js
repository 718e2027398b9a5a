// Zoom and drag the graph.

const STEP = 1.25;
const LEAST_LEGIBLE = 0.6;
let chosen = null;
let current = 1;

/** Until someone zooms, fit the width as far as the text stays legible. */
export function scaleFor(width, room) {
  const fitting = Math.min(1, room / width);
  current = chosen === "fit" ? fitting : (chosen ?? Math.max(LEAST_LEGIBLE, fitting));
  return current;
}

export function zoom(how) {
  chosen = how === "fit" ? how : Math.min(2, Math.max(0.1, how === "in" ? current * STEP : current / STEP));
}

export function enablePanning(page) {
  page.addEventListener("pointermove", (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse" || !event.target.closest("#graph > svg")) return;
    document.getElementById("graph").scrollBy(-event.movementX, -event.movementY);
  });
}
