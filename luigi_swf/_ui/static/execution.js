// One execution: how it stands, what failed, and the chosen view of its tasks.

import { actionButton } from "./actions.js";
import { daysCard } from "./days.js";
import { html } from "./dom.js";
import { clock, elapsed, label, number, parameters, plural } from "./format.js";
import { graphTools, graphView } from "./graph.js";
import { changed, link, route, runLink, tableLink, taskLink } from "./route.js";
import { badge, countBar, dot, inOrder, word } from "./states.js";
import { storyView } from "./story.js";
import { tableTools, tableView } from "./table.js";
import { timelineView } from "./timeline.js";
import { choices, facts, noteList } from "./widgets.js";

const VIEWS = {
  graph: { label: "Graph", draw: graphView, tools: graphTools },
  timeline: { label: "Timeline", draw: timelineView },
  tasks: { label: "Tasks", draw: tableView, tools: tableTools },
  events: { label: "Events", draw: storyView },
};

export function executionPage(execution, width) {
  const current = Object.hasOwn(VIEWS, route().view) ? route().view : "graph";
  const tabs = Object.entries(VIEWS).map(([view, each]) => [each.label, changed({ view }), view === current]);
  return [
    heading(execution),
    progress(execution),
    html("div", { class: "alerts" }, successorNote(execution), notes(execution), failures(execution)),
    daysCard(execution),
    html("section", { id: "views", class: "card" },
      html("div", { class: "toolbar" }, choices("tabs", tabs), VIEWS[current].tools?.(execution.view)),
      VIEWS[current].draw(execution.view, execution, width)),
  ];
}

/** What an action on this execution sends, and what its confirmation says. */
export function subjectOf(execution) {
  const { workflow_id: workflow, run_id: run, as_of, status, marks } = execution;
  return { ids: { workflow, run, as_of }, about: { workflow: label(execution.title, execution.caption), status: word(status), marks } };
}

function heading(execution) {
  const { ids, about } = subjectOf(execution);
  const [retry, words] = execution.ended_at ? ["start-again", "Retry workflow"] : ["retry", "Retry failed tasks"];
  return html("header", { id: "heading", class: "heading" },
    html("div", {},
      html("div", { class: "title" }, html("h1", {}, execution.title), badge(execution.shown_status)),
      html("div", { class: "detail mono", title: execution.caption }, execution.caption)),
    html("div", { class: "buttons" },
      html("a", { class: "link", href: link({ pipeline: execution.pipeline }) }, "Recent runs"),
      execution.can_pause && actionButton("pause", "Pause", ids, { about }),
      execution.can_resume && actionButton("resume", "Resume", ids, { about }),
      execution.can_cancel && actionButton("cancel", "Cancel", ids, { about }),
      execution.can_retry && !execution.successor && actionButton(retry, words, ids, { about, primary: true, linkedAs: "retry" })));
}

export function successorNote({ successor }, task) {
  return successor && html("div", { class: "successor alert active" },
    html("a", { href: runLink(successor, { task }) },
      html("span", {}, `This workflow was started again on ${clock(successor.started_at)}.`),
      html("span", { class: "buttons" }, html("b", { class: "link" }, "Open the latest run"), badge(successor.shown_status))));
}

function progress(execution) {
  return html("section", { class: "card progress" },
    facts("facts", [
      ["Started", clock(execution.started_at)],
      ["Duration", elapsed(execution, execution.now)],
      ["Tasks", number(execution.total)],
      ["Workflow id", html("span", { class: "mono" }, execution.workflow_id)],
      ["Release", html("span", { class: "mono" }, execution.release ?? "none yet")],
      ["Run id", html("span", { class: "mono" }, execution.run_id)],
    ]),
    countBar(execution.counts, { class: "count-bar", "aria-hidden": "true" }),
    html("div", { id: "counts", class: "legend" }, inOrder(execution.counts).map(([state, count]) =>
      html("a", { href: tableLink({ state }) }, dot(state), html("b", {}, number(count)), ` ${word(state)}`))));
}

function notes({ notes, reason, retry_until }) {
  const waiting = retry_until && `Nothing more can run. Retry or mark a task done before ${clock(retry_until)}, or the workflow fails.`;
  // The failed tasks are listed anyway.
  const cause = !reason.startsWith("Task(s) failed:") && reason;
  return noteList([cause, waiting, ...notes].filter(Boolean));
}

function failures({ failures, counts }) {
  const more = (counts.failed ?? 0) - failures.length;
  return failures.length > 0 && html("div", { id: "failures", class: "alert bad" },
    failures.map((task) => html("a", { href: taskLink(task.id) },
      html("span", { class: "who" }, html("b", {}, task.family), " ", html("span", { class: "mono" }, parameters(task.params))),
      html("span", { class: "mono why" }, task.error))),
    more > 0 && html("a", { href: tableLink({ state: "failed" }) }, `and ${plural(more, "more failed task")}`));
}
