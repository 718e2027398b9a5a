// Load what the address asks for, draw it, and keep it fresh.

import { perform } from "./actions.js";
import { read, session } from "./api.js";
import { html, printable, update } from "./dom.js";
import { executionPage } from "./execution.js";
import { listPage } from "./list.js";
import { enablePanning, zoom } from "./panning.js";
import { changed, route } from "./route.js";
import { loadTask, taskPanel } from "./task.js";

const [page, panel, problem, place] = ["page", "task", "problem", "place"].map((id) => document.getElementById(id));
const RETRY_SECONDS = 3;
let round = 0;
let timer;
let shownSubject;
let shownHash;

async function refresh() {
  const mine = ++round;
  const here = route();
  const subject = `${here.workflow} ${here.run}`;
  let seconds = RETRY_SECONDS;
  clearTimeout(timer);
  if (subject !== shownSubject) {
    // No button of the last execution may stay while the address names another.
    shownSubject = subject;
    update(page, html("p", { class: "empty" }, here.workflow ? "Reading the history…" : "Loading…"));
    panel.hidden = true;
  }
  try {
    const { domain, is_local, refresh_seconds } = await session();
    update(place, is_local ? "local" : `domain ${domain}`);
    const draw = await (here.workflow ? loadExecution(here) : loadList());
    if (mine !== round) return;
    problem.hidden = true;
    const isLive = draw();
    seconds = isLive ? Math.max(1, refresh_seconds) : null;
    if (shownHash !== location.hash) reveal(here);
    shownHash = location.hash;
  } catch (error) {
    if (mine !== round) return;
    update(problem, error.message);
    problem.hidden = false;
    page.querySelector(":scope > .empty")?.remove();
  }
  if (seconds && !document.hidden) timer = setTimeout(refresh, seconds * 1000);
}

async function loadList() {
  const listing = await read("executions");
  return () => {
    document.title = "Executions · luigi-swf";
    update(page, listPage(listing));
    return true;
  };
}

async function loadExecution(here) {
  const [execution, task] = await Promise.all([read("execution", here), here.task && loadTask(here)]);
  return () => {
    document.title = printable(`${execution.family} ${execution.status} · luigi-swf`);
    panel.hidden = !task;
    update(panel, task ? taskPanel(task, execution) : []);
    update(page, executionPage(execution, page.clientWidth));
    return !execution.ended_at || task?.state === "running";
  };
}

/** Bring into view what a link points at. Nothing gets the focus, so no stray key can act. */
function reveal(here) {
  const log = document.getElementById("log");
  if (log) log.scrollTop = log.scrollHeight;
  const target = here.action === "log" ? log : document.querySelector(".linked");
  target?.scrollIntoView({ block: "nearest" });
  for (const input of page.querySelectorAll("input:not(:focus)")) input.value = here.search ?? "";
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.action) await perform({ ...button.dataset });
  else if (button?.dataset.zoom) zoom(button.dataset.zoom);
  else return;
  refresh();
});
document.addEventListener("input", (event) => {
  if (event.target.type === "search") location.replace(changed({ search: event.target.value, offset: null }));
});
document.addEventListener("keydown", (event) => {
  const isFree = !document.querySelector("dialog[open]") && event.target.type !== "search";
  if (event.key === "Escape" && isFree && route().task) location.hash = changed({ task: null, attempt: null });
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", refresh);
addEventListener("resize", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 200);
});
enablePanning(page);
refresh();
