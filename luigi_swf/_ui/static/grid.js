// A pipeline's recent runs side by side: one column for each run, and one row for each task family.

import { html, svg } from "./dom.js";
import { clock, day, duration, elapsed, number, plural, timeOfDay } from "./format.js";
import { link, runLink } from "./route.js";
import { mostUrgent, sign, summary, tone, word } from "./states.js";
import { empty } from "./widgets.js";

const LEAST_PERCENT = 4;

export function gridPage({ pipeline, runs, total, families, hidden_families, now }) {
  const seconds = (run) => (run.ended_at ?? now) - run.started_at;
  const longest = Math.max(...runs.map(seconds));
  const percent = (run) => Math.max(LEAST_PERCENT, (100 * seconds(run)) / longest);
  return [
    html("header", { class: "heading" }, html("h1", {}, pipeline),
      html("a", { class: "link", href: link({ family: pipeline }) }, `List all ${plural(total, "run")}`)),
    html("section", { class: "card" },
      runs.length
        ? html("div", { id: "grid", class: "scroller" }, html("table", {},
            html("thead", {}, html("tr", {}, html("td"), runs.map((run) => heading(run, percent(run), now)))),
            html("tbody", {}, families.map((family) =>
              html("tr", {}, html("th", { scope: "row", title: family }, family), runs.map((run) => cell(run, family)))))))
        : empty("SWF has no run of this pipeline."),
      html("p", { class: "footnote" }, "The latest run is on the right. A cell has the time of all attempts of the family's tasks.",
        hidden_families > 0 && ` ${number(hidden_families)} more families are not shown.`)),
  ];
}

function heading(run, percent, now) {
  const title = `${run.title}(${run.caption}): ${word(run.status)}, ${clock(run.started_at)}`;
  return html("th", { scope: "col" },
    html("a", { class: tone(run.status), href: runLink(run, { view: "timeline" }), title },
      svg("svg", { width: 28, height: 56, "aria-hidden": "true" },
        svg("rect", { class: "solid", y: `${100 - percent}%`, width: "100%", height: `${percent}%`, rx: 2 })),
      html("b", {}, `${sign(run.status)} ${elapsed(run, now)}`),
      html("span", { class: "caption" }, run.caption.replace(/(^|, )\w+=/g, "$1")),
      html("span", {}, day(run.started_at)),
      html("span", {}, timeOfDay(run.started_at))));
}

function cell(run, family) {
  if (!run.cells) return html("td", { class: "hint" }, "…");
  if (!Object.hasOwn(run.cells, family)) return html("td");
  const { counts, duration: seconds } = run.cells[family];
  const state = mostUrgent(counts);
  return html("td", {},
    html("a", { class: `cell ${tone(state)}`, href: runLink(run, { view: "tasks", family }), title: summary(counts) },
      html("b", {}, sign(state)), seconds !== null && ` ${duration(seconds)}`));
}
