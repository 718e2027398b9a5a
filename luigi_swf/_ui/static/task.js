// The panel for one task: its buttons, parameters, attempts, traceback and log.

import { actionButton } from "./actions.js";
import { read } from "./api.js";
import { html } from "./dom.js";
import { clock, elapsed, number, parameters, waitText } from "./format.js";
import { changed, taskLink } from "./route.js";
import { badge, dot, word } from "./states.js";
import { facts } from "./widgets.js";

const FINISHED = ["done", "complete", "marked"];
let finalLog = {};

/** An unknown task is told in the panel, so that the rest of the page still shows. */
export async function loadTask({ workflow, run, task: id, attempt }) {
  try {
    const task = await read("task", { workflow, run, task: id });
    const shown = task.history.find((each) => `${each.index}` === attempt) ?? task.history.at(-1);
    return { ...task, shown, log: shown && (await loadLog({ workflow, run, task: id, index: shown.index }, shown)) };
  } catch (error) {
    return { problem: error.message };
  }
}

async function loadLog(query, attempt) {
  const key = JSON.stringify(query);
  if (finalLog.key === key) return finalLog.log;
  const log = await read("log", query);
  if (attempt.result !== "running" && log.text) finalLog = { key, log };
  return log;
}

export function taskPanel(task, execution) {
  const close = html("a", { class: "close", href: changed({ task: null, attempt: null }), "aria-label": "Close" }, "✕");
  if (task.problem) {
    const mayAppear = !execution.ended_at && (execution.counts.unplanned || execution.counts.planning);
    return html("header", {}, close, mayAppear ? html("p", {}, "Planning…") : html("p", { class: "error" }, task.problem));
  }
  // A task can fail without an attempt, as when it asks for more of a resource than there is.
  const error = task.shown && (task.shown.error || task.shown !== task.history.at(-1)) ? task.shown : task;
  return [
    html("header", {}, close,
      html("div", { class: "title" }, html("h2", {}, task.family), badge(task.state)),
      html("div", { class: "detail mono whole" }, task.id),
      task.wait && html("p", { class: "wait" }, waitText(task.wait)),
      task.ran_in && html("p", { class: "wait" }, `Run by the workflow ${task.ran_in}`),
      !FINISHED.includes(task.state) && buttons(task, execution)),
    section("parameters", "Parameters", Object.keys(task.params).length > 0 && facts("pairs mono", Object.entries(task.params))),
    section("attempts", "Attempts", task.history.length > 0 && attempts(task)),
    section("failure", "Traceback", error.error && html("pre", { id: "traceback", class: "bad" }, error.traceback || error.error)),
    section("output", "Log", task.log && log(task.log)),
    section("needs", "Needs", neighbours(task.deps)),
    section("needed", "Needed by", neighbours(task.dependants)),
  ];
}

const section = (id, title, body) => html("section", { id, hidden: !body }, html("h3", {}, title), body);

function buttons(task, execution) {
  return [
    html("div", { class: "buttons" },
      actionButton("retry", "Retry", { task: task.id, enabled: task.can_retry, primary: true }),
      actionButton("mark-done", "Mark done", { task: task.id, enabled: task.can_mark })),
    execution.ended_at && html("p", { class: "hint" },
      task.can_retry ? "The workflow has closed, so Retry starts it again. Only an open one's tasks can be marked done." : "The workflow has closed."),
  ];
}

function attempts({ history, shown, now }) {
  return html("div", { class: "items" }, history.map((each) =>
    html("a", { href: changed({ attempt: `${each.index}` }), "aria-current": each === shown && "true", title: clock(each.started_at) },
      dot(each.result),
      html("b", {}, `#${each.attempt} ${word(each.result)}`),
      html("span", { class: "detail mono" }, each.worker),
      html("span", { class: "end" }, elapsed(each, each.result === "running", now)))));
}

function log({ text, remark, is_cut }) {
  return [
    text ? html("pre", { id: "log", tabindex: 0 }, text) : html("p", { id: "log", class: "hint whole" }, remark),
    is_cut && html("p", { class: "hint" }, "This is the end. ", html("code", {}, "luigi-swf logs"), " prints all of it."),
  ];
}

function neighbours({ total, tasks }) {
  return total > 0 && html("div", { class: "items" },
    tasks.map((each) => html("a", { href: taskLink(each.id) },
      dot(each.state), html("b", {}, each.family), html("span", { class: "detail mono" }, parameters(each.params)))),
    total > tasks.length && html("span", { class: "detail" }, `and ${number(total - tasks.length)} more`));
}
