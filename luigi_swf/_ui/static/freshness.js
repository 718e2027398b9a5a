// Say so whenever the page may show old state. This keeps its own time, since a request may hang.

import { read, UNREACHABLE } from "./api.js";
import { html, update } from "./dom.js";
import { clock, duration } from "./format.js";

const TICK_MS = 1000;
const PULSE_MS = 4000;
const SLOW_MS = 6000;
const SILENT = "SWF is not answering.";
const banner = document.getElementById("problem");
let shown = null; // when the data on the page was read: by the server's clock, and by ours
let askedAt = null;
let failure = null;
let outage = null;

export function asking() {
  askedAt ??= Date.now();
}

export function answered({ read_at, now }) {
  shown = { readAt: read_at, ours: Date.now() - 1000 * (now - read_at) };
  askedAt = failure = null;
  draw();
}

export function failed(error) {
  [askedAt, failure] = [null, error];
  draw();
}

export function emptied() {
  shown = askedAt = failure = null;
  draw();
}

function draw() {
  const isSlow = shown && askedAt && Date.now() - askedAt > SLOW_MS;
  const cause = outage ?? (failure?.status === 503 ? SILENT : failure?.message) ?? (isSlow ? "SWF is not answering in time." : null);
  const age = shown && ` What you see is ${duration((Date.now() - shown.ours) / 1000)} old, from ${clock(shown.readAt)}.`;
  update(banner, cause && [html("b", { role: "alert" }, cause), age]);
  banner.hidden = !cause;
  document.body.classList.toggle("stale", Boolean(cause));
}

export async function watchPulse() {
  setInterval(draw, TICK_MS);
  for (;;) {
    if (!document.hidden) {
      outage = await read("pulse", {}, AbortSignal.timeout(PULSE_MS)).then(({ is_silent }) => (is_silent ? SILENT : null), () => UNREACHABLE);
      draw();
    }
    await new Promise((resolve) => setTimeout(resolve, TICK_MS));
  }
}
