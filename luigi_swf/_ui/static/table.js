// The task table. The server searches and pages it, so its size does not matter here.

import { html } from "./dom.js";
import { elapsed, number, parameters, waitText } from "./format.js";
import { changed, route, taskLink } from "./route.js";
import { badge, word } from "./states.js";
import { empty, searchBox, table } from "./widgets.js";

export function tableTools() {
  const { state, family } = route();
  const filter = (name, label) =>
    html("a", { class: "filter", href: changed({ [name]: null, offset: null }), title: "Remove this filter" }, label, " ✕");
  return html("div", { class: "buttons" },
    html("span", { class: "buttons" }, family && filter("family", family), state && filter("state", word(state))),
    searchBox("Search names, values, errors"));
}

export function tableView({ rows, total, offset, page }, { now }) {
  if (!total) return empty("No task matches.");
  const turn = (label, to) => to >= 0 && to < total && html("a", { href: changed({ offset: to }) }, label);
  const { task } = route();
  return [
    table("tasks", ["State", "Task", "Detail", "Attempts", "Duration"], rows.map((each) => row(each, each.id === task, now))),
    html("div", { class: "footnote pager" },
      html("span", {}, `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}`),
      turn("Previous", offset - page),
      turn("Next", offset + page)),
  ];
}

function row(task, isSelected, now) {
  const detail = task.wait ? waitText(task.wait) : (task.state === "failed" && task.error) || (task.ran_in && `run by ${task.ran_in}`) || (task.worker && `on ${task.worker}`);
  return html("tr", { class: isSelected && "selected" },
    html("td", { class: "tight" }, badge(task.state)),
    html("td", { class: "wide" },
      html("a", { class: "row-link", href: taskLink(task.id) }, task.family),
      html("div", { class: "detail mono" }, parameters(task.params))),
    html("td", { class: "wide" }, html("div", { class: task.state === "failed" ? "detail error" : "detail" }, detail)),
    html("td", { class: "tight" }, task.attempts || ""),
    html("td", { class: "tight" }, elapsed(task, task.state === "running", now)));
}
