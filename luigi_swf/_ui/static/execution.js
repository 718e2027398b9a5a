// One execution: how it stands, what failed, and the chosen view of its tasks.

import { actionButton } from "./actions.js";
import { html } from "./dom.js";
import { clock, elapsed, number, parameters, plural } from "./format.js";
import { graphTools, graphView } from "./graph.js";
import { changed, route, tableLink, taskLink } from "./route.js";
import { badge, countBar, dot, inOrder, word } from "./states.js";
import { tableTools, tableView } from "./table.js";
import { timelineView } from "./timeline.js";
import { choices, facts } from "./widgets.js";

const VIEWS = {
  graph: { label: "Graph", draw: graphView, tools: graphTools },
  timeline: { label: "Timeline", draw: timelineView },
  tasks: { label: "Tasks", draw: tableView, tools: tableTools },
};

export function executionPage(execution, width) {
  const current = Object.hasOwn(VIEWS, route().view) ? route().view : "graph";
  const tabs = Object.entries(VIEWS).map(([view, { label }]) => [label, changed({ view }), view === current]);
  return [
    heading(execution),
    progress(execution),
    html("div", { class: "alerts" }, notes(execution), failures(execution)),
    html("section", { id: "views", class: "card" },
      html("div", { class: "toolbar" }, choices("tabs", tabs), VIEWS[current].tools?.(execution.view)),
      VIEWS[current].draw(execution.view, execution, width)),
  ];
}

function heading(execution) {
  const retry = execution.ended_at ? "Retry workflow" : "Retry failed tasks";
  return html("header", { id: "heading", class: "heading" },
    html("div", {},
      html("div", { class: "title" }, html("h1", {}, execution.family), badge(execution.status)),
      html("div", { class: "detail mono" }, parameters(execution.params))),
    html("div", { class: "buttons" },
      execution.can_cancel && actionButton("cancel", "Cancel"),
      execution.can_retry && actionButton("retry", retry, { primary: true })));
}

function progress(execution) {
  return html("section", { class: "card progress" },
    facts("facts", [
      ["Started", clock(execution.started_at)],
      ["Duration", elapsed(execution, true, execution.now)],
      ["Tasks", number(execution.total)],
      ["Workflow id", html("span", { class: "mono" }, execution.workflow_id)],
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
  const lines = [cause, waiting, ...notes].filter(Boolean);
  return lines.length > 0 && html("ul", { id: "notes", class: "alert warning" }, lines.map((line) => html("li", {}, line)));
}

function failures({ failures, counts }) {
  const more = (counts.failed ?? 0) - failures.length;
  return failures.length > 0 && html("div", { id: "failures", class: "alert bad" },
    failures.map((task) => html("a", { href: taskLink(task.id) },
      html("span", { class: "who" }, html("b", {}, task.family), " ", html("span", { class: "mono" }, parameters(task.params))),
      html("span", { class: "mono why" }, task.error))),
    more > 0 && html("a", { href: tableLink({ state: "failed" }) }, `and ${plural(more, "more failed task")}`));
}
