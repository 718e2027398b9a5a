// The list of executions.

import { html } from "./dom.js";
import { clock, elapsed, number } from "./format.js";
import { changed, link, route } from "./route.js";
import { badge, word } from "./states.js";
import { choices, empty, searchBox, table } from "./widgets.js";

const MOST_ROWS = 500;

export function listPage({ executions, closed_limit, now }) {
  const { search = "", state } = route();
  const having = (status) => executions.filter((each) => !status || each.status === status);
  const statuses = new Set([undefined, "running", "failed", "completed", ...executions.map((each) => each.status)]);
  const found = having(state).filter((each) => each.workflow_id.toLowerCase().includes(search.toLowerCase()));
  const isCut = found.length > MOST_ROWS || executions.filter((each) => each.ended_at).length >= closed_limit;
  return [
    html("h1", {}, "Executions"),
    html("section", { id: "executions", class: "card" },
      html("div", { class: "toolbar" },
        choices("segments", [...statuses].map((status) => [
          [status ? word(status) : "all", html("b", {}, number(having(status).length))],
          changed({ state: status }),
          status === state,
        ])),
        searchBox("Search workflows")),
      found.length
        ? table("runs", ["Status", "Workflow", "Started", "Duration"], found.slice(0, MOST_ROWS).map((each) => row(each, now)))
        : empty(executions.length ? "No execution matches." : ["No executions yet. Start one with ", html("code", {}, "luigi-swf run"), "."]),
      isCut && html("p", { class: "footnote" }, "These are the latest. ", html("code", {}, "luigi-swf list --limit N"), " goes further back.")),
  ];
}

function row(execution, now) {
  const href = link({ workflow: execution.workflow_id, run: execution.run_id });
  return html("tr", {},
    html("td", { class: "tight" }, badge(execution.status)),
    html("td", { class: "wide" },
      html("a", { class: "row-link", href }, execution.family),
      html("div", { class: "detail mono" }, execution.workflow_id)),
    html("td", { class: "tight" }, clock(execution.started_at)),
    html("td", { class: "tight" }, elapsed(execution, true, now)));
}
