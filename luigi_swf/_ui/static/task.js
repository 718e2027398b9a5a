// The panel for one task: its buttons, parameters, attempts, traceback and log.

import { actionButton } from "./actions.js";
import { read } from "./api.js";
import { html } from "./dom.js";
import { subjectOf, successorNote } from "./execution.js";
import { clock, duration, label, parameters, waitText } from "./format.js";
import { loadLog, logView } from "./log.js";
import { taskLink } from "./route.js";
import { badge, dot, word } from "./states.js";
import { facts, more } from "./widgets.js";

const FINISHED = ["done", "complete", "marked"];
const UNKNOWN = "It was in a group whose worker did not report how far it got, so it may have run.";

/** An unknown task is told in the panel, so that the rest of the page still shows. */
export async function loadTask({ workflow, run, task: id, attempt, entry }, signal) {
  try {
    const task = await read("task", { workflow, run, task: id, attempt, entry }, signal);
    const shown = task.history.find((each) => each.entry === task.shown_entry);
    return { ...task, shown, log: shown && (await loadLog({ workflow, run, task: task.id, entry: shown.entry }, shown, signal)) };
  } catch (error) {
    if (error.status !== 400) throw error;
    return { problem: error.message };
  }
}

export function taskPanel(task, execution) {
  const close = html("a", { class: "close", href: taskLink(null), "aria-label": "Close" }, "✕");
  if (task.problem) {
    const mayAppear = !execution.ended_at && (execution.counts.unplanned || execution.counts.planning);
    return html("header", {}, close, mayAppear ? html("p", {}, "Planning…") : html("p", { class: "error" }, task.problem));
  }
  // A task can fail without an attempt, as when it asks for more of a resource than there is.
  const error = task.shown && (task.shown.error || task.shown !== task.history.at(-1)) ? task.shown : task;
  const failed = error === task ? task.history.findLast((each) => each.error === task.error) : error;
  return [
    html("header", {}, close,
      html("div", { class: "title" }, html("h2", {}, task.family), badge(task.state)),
      html("div", { class: "detail mono whole" }, task.id),
      html("div", { id: "task-list", class: "detail whole" }, `Task list: ${task.task_list}`),
      task.state === "unknown" && html("p", {}, UNKNOWN),
      task.wait && html("p", { class: "wait" }, waitText(task.wait)),
      task.ran_in && html("p", { class: "wait" }, `Run by the workflow ${task.ran_in}`),
      buttons(task, execution)),
    section("report", "Progress", report(task.progress)),
    section("parameters", "Parameters", Object.keys(task.params).length > 0 && facts("pairs mono", Object.entries(task.params))),
    section("attempts", "Attempts", task.history.length > 0 && attempts(task)),
    section("failure", titled("Traceback", failed), error.error && html("pre", { id: "traceback", class: "bad" }, error.traceback || error.error)),
    section("output", titled("Log", task.shown), task.log && logView(task.log)),
    section("waits", "Waits", waits(task)),
    section("needs", "Needs", neighbours(task.deps)),
    section("needed", "Needed by", neighbours(task.dependants)),
  ];
}

const titled = (noun, entry) => (entry ? `${noun} of attempt ${entry.attempt}` : noun);
const section = (id, title, body) => html("section", { id, hidden: !body }, html("h3", {}, title), body);

function buttons(task, execution) {
  const subject = subjectOf(execution);
  const fields = { ...subject.ids, task: task.id, as_of: task.as_of };
  const about = { ...subject.about, task: label(task.family, parameters(task.params)) };
  const isClosed = Boolean(execution.ended_at);
  if (FINISHED.includes(task.state)) {
    return isClosed && [
      execution.successor && successorNote(execution, task.id),
      html("div", { class: "buttons" },
        actionButton("rerun", "Rerun", fields, { about }),
        actionButton("rerun", "Rerun with dependants", { ...fields, downstream: "yes" }, { about })),
    ];
  }
  if (execution.successor) return successorNote(execution, task.id);
  return [
    html("div", { class: "buttons" },
      actionButton(isClosed ? "start-again" : "retry", "Retry", fields, { about, enabled: task.can_retry, primary: true, linkedAs: "retry" }),
      actionButton(isClosed ? "start-marked" : "mark-done", "Mark done", fields, { about, enabled: task.can_mark, linkedAs: "mark-done" })),
    isClosed && html("p", { class: "hint" }, `The workflow has closed${task.can_retry ? ", so either one starts it again" : ""}.`),
  ];
}

/** What the task has set with Luigi's set_status_message() and its kin. */
function report({ status, progress, tracking_url: url }) {
  const percent = progress?.trim() ? Number(progress) : NaN;
  const isWeb = /^https?:\/\//i.test(url);
  return Boolean(status || progress || url) && [
    status && html("p", { class: "message" }, status),
    progress && (Number.isFinite(percent)
      ? html("div", { class: "buttons" }, html("progress", { max: 100, value: percent }), `${Math.round(percent)}%`)
      : html("p", { class: "message" }, progress)),
    url && html(isWeb ? "a" : "p", isWeb ? { class: "link message", href: url, target: "_blank", rel: "noopener noreferrer" } : { class: "message" }, url),
  ];
}

function attempts({ id, history, shown }) {
  return html("div", { class: "items" }, history.map((each) =>
    html("a", { href: taskLink(id, each.entry), "aria-current": each === shown && "true", title: each.started_at && clock(each.started_at) },
      dot(each.result),
      html("b", {}, `#${each.attempt} ${word(each.result)}`),
      html("span", { class: "detail mono" }, [each.worker, each.release].filter(Boolean).join(" · ")),
      html("span", { class: "end" }, duration(each.duration)))));
}

function waits({ waited }) {
  const shown = waited.filter(([, seconds]) => seconds >= 0.1).map(([name, seconds]) => [name, duration(seconds)]);
  return shown.length > 0 && facts("pairs waits", shown);
}

function neighbours({ total, tasks }) {
  return total > 0 && html("div", { class: "items" },
    tasks.map((each) => html("a", { href: taskLink(each.id) },
      dot(each.state), html("b", {}, each.family), html("span", { class: "detail mono" }, parameters(each.params)))),
    more(total - tasks.length));
}
