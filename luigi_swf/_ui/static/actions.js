// The buttons that change something. Each carries its subject, so it acts on what was drawn.

import { act } from "./api.js";
import { html, update } from "./dom.js";
import { questionFor } from "./questions.js";
import { changed, route } from "./route.js";

const TOAST_MS = 6000;
// A hasty second click must not land on a button that the first has brought up.
const SETTLE_MS = 500;
const PLAN_MS = 130000;
const LAG_MS = 20000;
const REASON_CHARS = 256;
const toastElement = document.getElementById("toast");
const dialog = document.getElementById("confirm");
const reason = document.getElementById("reason");
let toastTimer;
let isBusy = false;
let lastStart = {};
let wasAsking = false; // at the first half of the latest click

export const isJustStarted = ({ run }) => Boolean(run) && run === lastStart.run && Date.now() < lastStart.at + LAG_MS;

/** `fields` go to the server. `about` has what a confirmation says. `linkedAs` is a mail's name for it. */
export function actionButton(action, label, fields, { about = {}, enabled = true, primary = false, linkedAs = action } = {}) {
  const here = route();
  const isLinked = here.action === linkedAs && Boolean(here.task) === Boolean(fields.task);
  const classes = [primary && "primary", isLinked && "linked"].filter(Boolean).join(" ");
  // With an id, it is replaced and not changed when another takes its place, which ends a click.
  const id = [action, fields.task && "task", fields.downstream && "downstream", fields.schedule].filter(Boolean).join("-");
  return html("button", { id, class: classes, "data-order": JSON.stringify({ action, fields, about }), disabled: !enabled }, label);
}

export async function perform(order, label) {
  if (isBusy) return;
  const { action, fields, about } = JSON.parse(order);
  const hash = location.hash;
  setBusy(true);
  toastElement.hidden = true;
  try {
    const plan = action === "rerun" ? await planRerun(fields) : null;
    const question = questionFor(action, { ...about, plan });
    if (location.hash !== hash || !(await confirmed(question))) return setBusy(false);
    const { message, started } = await act(action, { ...fields, plan: plan?.plan, reason: reason.value });
    toast(message, false);
    if (started) lastStart = { run: started.run, at: Date.now() };
    // What follows a retry or a new start is the latest attempt, whichever one a link has named.
    const isStillHere = route().run === route(hash).run;
    if (started && isStillHere) location.hash = changed({ ...started, attempt: null, entry: null });
    else if (action === "retry" && isStillHere) location.replace(changed({ attempt: null, entry: null }));
  } catch (error) {
    const subject = fields.task ?? fields.schedule ?? fields.workflow;
    toast(`${label}${subject ? ` (${subject})` : ""}: ${error.message}`, true);
  }
  setTimeout(() => setBusy(false), SETTLE_MS);
}

async function planRerun(fields) {
  toast("The workers are planning the rerun…", false, PLAN_MS);
  const plan = await act("rerun-plan", fields, PLAN_MS);
  toastElement.hidden = true;
  return plan;
}

function setBusy(value) {
  isBusy = value;
  document.body.classList.toggle("busy", value);
}

function confirmed({ title, body, yes }) {
  update(dialog.querySelector("h2"), title);
  update(dialog.querySelector(".body"), body);
  update(dialog.querySelector(".primary"), yes);
  dialog.returnValue = reason.value = "";
  reason.setCustomValidity("");
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function toast(message, isError, ms = isError ? 2 * TOAST_MS : TOAST_MS) {
  update(toastElement, message);
  toastElement.classList.toggle("refused", isError);
  toastElement.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { toastElement.hidden = true; }, ms);
}

// If the first half of a double click opens or closes the dialog, the second would hit something else.
function dropSecondHalf(event) {
  if (event.type === "mousedown" && event.detail < 2) wasAsking = dialog.open;
  if (event.detail < 2 || wasAsking === dialog.open) return;
  event.preventDefault();
  event.stopPropagation();
}
for (const type of ["mousedown", "click"]) addEventListener(type, dropSecondHalf, { capture: true });

// `maxlength` would cut a pasted text without a word.
reason.addEventListener("input", () =>
  reason.setCustomValidity(reason.value.trim().length > REASON_CHARS ? `A reason may have at most ${REASON_CHARS} characters.` : ""));
// Enter confirms a typed reason. The key that has opened the dialog must not also answer it.
reason.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (reason.value.trim()) dialog.querySelector(".primary").click();
});

addEventListener("hashchange", () => {
  dialog.close("");
  // On another page it would read as the answer to something else.
  if (toastElement.classList.contains("refused")) toastElement.hidden = true;
});
