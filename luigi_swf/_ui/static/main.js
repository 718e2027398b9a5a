// Load what the address asks for, draw it, and keep it fresh.

import { isJustStarted, perform } from "./actions.js";
import { session } from "./api.js";
import { printable, update } from "./dom.js";
import { followPanel, keepingFocus } from "./focus.js";
import { knownZone } from "./format.js";
import * as freshness from "./freshness.js";
import { keepingLogInView } from "./log.js";
import { pageFor, SECTIONS } from "./pages.js";
import { enablePanning, resetZoom, zoom } from "./panning.js";
import { changed, link, route, taskLink } from "./route.js";
import { choices, empty } from "./widgets.js";

const [page, panel, place, sections] = ["page", "task", "place", "sections"].map((id) => document.getElementById(id));
const RETRY_SECONDS = 2;
const NOT_FOUND_SECONDS = 10;
const CLOSED_SLOWDOWN = 5;
const positions = new Map(); // how far each address was scrolled
let loading = new AbortController();
let timer;
let shownSubject;
let shownHash;
let typedHash; // the address, for as long as it is one that a field has written

async function refresh() {
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  const here = route();
  const { subject, section, load } = pageFor(here);
  let seconds = RETRY_SECONDS;
  clearTimeout(timer);
  if (subject !== shownSubject) {
    // Nothing of the last subject may stay while the address names another.
    [shownSubject, shownHash] = [subject, null];
    update(sections, choices("tabs", SECTIONS.map(([label, name]) => [label, link({ page: name }), name === section])));
    showOnly(here.workflow ? "Reading the history…" : "Loading…");
    resetZoom();
  }
  freshness.asking();
  try {
    const server = await session(signal);
    update(place, server.is_local ? "local" : `domain ${server.domain}`);
    const loaded = await load(here, signal, server);
    if (signal.aborted || !loaded) return;
    draw(loaded);
    freshness.answered(loaded.data);
    seconds = Math.max(1, server.refresh_seconds * (loaded.isSettled ? CLOSED_SLOWDOWN : 1));
    if (shownHash !== location.hash) reveal(here);
    shownHash = location.hash;
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 404) {
      // SWF may deny knowing a run for a moment after its start.
      showOnly(isJustStarted(here) ? "Starting…" : error.message);
      seconds = isJustStarted(here) ? 1 : NOT_FOUND_SECONDS;
    } else {
      freshness.failed(error);
      page.querySelector(":scope > .empty")?.remove();
    }
  }
  if (!document.hidden) timer = setTimeout(refresh, seconds * 1000);
}

function showOnly(text) {
  document.title = "luigi-swf";
  keepingFocus(() => {
    page.replaceChildren(empty(text));
    panel.replaceChildren();
    panel.hidden = true;
  });
  freshness.emptied();
}

function draw({ title, main, aside }) {
  document.title = printable(`${title} · luigi-swf`);
  keepingFocus(() => {
    panel.hidden = !aside;
    keepingLogInView(() => update(panel, aside?.() ?? []));
    update(page, main(page.clientWidth));
  });
}

/** Bring into view what a link points at. No button gets the focus, so no stray key can act. */
function reveal(here) {
  const isTurned = shownHash !== null && here.offset !== route(shownHash).offset && here.search === route(shownHash).search;
  if (shownHash === null || isTurned) scrollTo(0, positions.get(location.hash) ?? 0);
  const target = here.action === "log" ? document.getElementById("log") : document.querySelector(".linked");
  target?.scrollIntoView({ block: "nearest" });
  followPanel(here.task, shownHash ? route(shownHash).task : undefined);
  // A field that is being typed into may be ahead of the address.
  if (typedHash !== location.hash) typedHash = null;
  for (const field of page.querySelectorAll(typedHash ? "[name]:not(:focus)" : "[name]")) field.value = here[field.name] ?? "";
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.order) await perform(button.dataset.order, button.textContent);
  else if (button?.dataset.zoom) zoom(button.dataset.zoom);
  else return;
  refresh();
});
page.addEventListener("input", ({ target }) => {
  const zone = target.type === "date" && { tz: knownZone(route().tz) };
  location.replace(changed({ [target.name]: target.value, offset: null, ...zone }));
  typedHash = location.hash;
});
document.addEventListener("keydown", (event) => {
  const isFree = !document.querySelector("dialog[open]") && event.target.type !== "search";
  if (event.key === "Escape" && isFree && route().task) location.hash = taskLink(null);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", refresh);
addEventListener("scroll", () => shownHash === location.hash && positions.set(shownHash, scrollY));
addEventListener("resize", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 200);
});
// The task panel starts below the header, which grows by the warning.
new ResizeObserver(([{ target }]) => document.body.style.setProperty("--header", `${target.offsetHeight}px`)).observe(document.getElementById("top"));
history.scrollRestoration = "manual";
enablePanning(page);
freshness.watchPulse();
refresh();
