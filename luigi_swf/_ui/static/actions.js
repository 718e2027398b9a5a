// The buttons that change a workflow.

import { act } from "./api.js";
import { html, update } from "./dom.js";
import { changed, route } from "./route.js";

const TOAST_MS = 6000;
const QUESTIONS = {
  "mark-done": [
    "Mark this task done?",
    "The tasks that need it will run although it has not produced its output. This cannot be undone.",
    "Mark done",
  ],
  cancel: [
    "Cancel this workflow?",
    "Running tasks are asked to stop and no others start. Finished work is kept.",
    "Cancel workflow",
  ],
};
let toastTimer;
let isBusy = false;

/** `task` is left out for the whole workflow. */
export function actionButton(action, label, { task, enabled = true, primary = false } = {}) {
  const here = route();
  const isLinked = here.action === action && Boolean(here.task) === Boolean(task);
  const classes = [primary && "primary", isLinked && "linked"].filter(Boolean).join(" ");
  return html("button", { class: classes, "data-action": action, "data-task": task, disabled: !enabled }, label);
}

export async function perform({ action, task }) {
  const { workflow, run } = route();
  if (isBusy || (QUESTIONS[action] && !(await confirmed(...QUESTIONS[action])))) return;
  isBusy = true;
  document.body.classList.add("busy");
  try {
    const answer = await act(action, { workflow, run, task });
    toast(answer.message, false);
    if (route().workflow === workflow) location.hash = changed({ run: answer.run ?? run, attempt: null });
  } catch (error) {
    toast(error.message, true);
  } finally {
    isBusy = false;
    document.body.classList.remove("busy");
  }
}

function confirmed(question, consequence, yes) {
  const dialog = document.getElementById("confirm");
  update(dialog.querySelector("h2"), question);
  update(dialog.querySelector("p"), consequence);
  update(dialog.querySelector(".primary"), yes);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function toast(message, isError) {
  const element = document.getElementById("toast");
  update(element, message);
  element.classList.toggle("refused", isError);
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { element.hidden = true; }, isError ? 2 * TOAST_MS : TOAST_MS);
}
