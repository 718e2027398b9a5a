// The task table. The server searches and pages it, so its size does not matter here.

import { html } from "./dom.js";
import { duration, parameters, waitText } from "./format.js";
import { changed, route, taskLink } from "./route.js";
import { badge, word } from "./states.js";
import { empty, filterChip, pager, searchBox, table } from "./widgets.js";

export function tableTools() {
  const { state, family } = route();
  return html("div", { class: "buttons" },
    html("span", { class: "buttons" }, family && filterChip("family", family), state && filterChip("state", word(state))),
    searchBox("Search names, values, errors"));
}

export function tableView(tasks) {
  if (!tasks.total) return empty("No task matches.");
  const { task, sort } = route();
  const sortable = (label, by) =>
    html("a", { class: "sort", href: changed({ sort: by, offset: null }), "aria-current": sort === by && "true" }, label);
  const headings = [sortable("State", undefined), "Task", "Detail", "Attempts", sortable("Duration", "duration")];
  return [table("tasks", headings, tasks.rows.map((each) => row(each, each.id === task))), pager(tasks)];
}

function row(task, isSelected) {
  const detail = task.wait ? waitText(task.wait) : (task.state === "failed" && task.error) || (task.ran_in && `run by ${task.ran_in}`) || (task.worker && `on ${task.worker}`);
  return html("tr", { class: isSelected && "selected" },
    html("td", { class: "tight" }, badge(task.state)),
    html("td", { class: "wide lead" },
      html("a", { class: "row-link", href: taskLink(task.id) }, task.family),
      html("div", { class: "detail mono" }, parameters(task.params))),
    html("td", { class: "wide" }, html("div", { class: task.state === "failed" ? "detail error" : "detail" }, detail)),
    html("td", { class: "tight", "data-label": "Attempts" }, task.attempts || ""),
    html("td", { class: "tight" }, (task.duration !== null || task.worker) && duration(task.duration)));
}
