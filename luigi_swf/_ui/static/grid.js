// A pipeline's recent runs side by side: one column for each run, and one row for each task family.

import { html, svg } from "./dom.js";
import { clock, cutMiddle, day, duration, elapsed, number, plural, timeOfDay } from "./format.js";
import { filters } from "./list.js";
import { changed, route, runLink } from "./route.js";
import { listedWord, mostUrgent, sign, summary, tone, word } from "./states.js";
import { empty, filterChip, pageTurn } from "./widgets.js";

const LEAST_PERCENT = 4;
const LABEL_CHARS = 24;

export function gridPage({ pipeline, runs, total, offset, page, families, hidden_families, now }) {
  const seconds = (run) => (run.ended_at ?? now) - run.started_at;
  const longest = Math.max(...runs.map(seconds));
  const percent = (run) => Math.max(LEAST_PERCENT, (100 * seconds(run)) / longest);
  const { state } = route();
  return [
    html("header", { class: "heading" }, html("h1", {}, pipeline),
      html("a", { class: "link", href: changed({ pipeline: null, family: pipeline, offset: null }) }, `List all ${plural(total, "run")}`)),
    html("section", { class: "card" },
      html("div", { class: "toolbar" }, filters(), state && filterChip("state", listedWord(state))),
      runs.length
        ? html("div", { id: "grid", class: "scroller" }, html("table", {},
            html("thead", {}, html("tr", {}, html("td"), runs.map((run) => heading(run, percent(run), now)))),
            html("tbody", {}, families.map((family) =>
              html("tr", {}, html("th", { scope: "row" }, html("div", {}, family)), runs.map((run) => cell(run, family)))))))
        : empty("SWF has no run of this pipeline that matches."),
      runs.length > 0 && [legend(runs), html("div", { class: "footnote pager" },
        html("span", {}, `${number(offset + 1)}–${number(offset + runs.length)} of ${number(total)}, from the latest`),
        pageTurn("Older", offset + page, total), pageTurn("Newer", offset - page, total))],
      html("p", { class: "footnote" }, "The latest run is on the right, and a bar is a run's duration. A cell has the family's most urgent state, and the time of all its attempts.",
        hidden_families > 0 && ` ${number(hidden_families)} more families are not shown.`)),
  ];
}

function legend(runs) {
  const states = runs.flatMap((run) => [run.shown_status, ...Object.values(run.cells ?? {}).map((each) => mostUrgent(each.counts))]);
  return html("div", { id: "signs", class: "footnote legend" }, [...new Set(states)].sort().map((state) =>
    html("span", {}, html("span", { class: `cell ${tone(state)}` }, html("b", {}, sign(state))), ` ${word(state)}`)));
}

function heading(run, percent, now) {
  const title = `${run.title}(${run.caption}): ${word(run.shown_status)}, ${clock(run.started_at)}`;
  return html("th", { scope: "col" },
    html("a", { class: tone(run.shown_status), href: runLink(run, { view: "timeline" }), title },
      svg("svg", { width: 28, height: 56, "aria-hidden": "true" },
        svg("rect", { class: "solid", y: `${100 - percent}%`, width: "100%", height: `${percent}%`, rx: 2 })),
      html("b", {}, `${sign(run.shown_status)} ${elapsed(run, now)}`),
      run.label.map((value) => html("span", { class: "caption" }, cutMiddle(value, LABEL_CHARS))),
      html("span", {}, day(run.started_at)),
      html("span", {}, timeOfDay(run.started_at))));
}

function cell(run, family) {
  if (!run.cells) return html("td", { class: "hint" }, "…");
  if (!Object.hasOwn(run.cells, family)) return html("td");
  const { counts, duration: seconds, lacks_times } = run.cells[family];
  const state = mostUrgent(counts);
  return html("td", {},
    html("a", { class: `cell ${tone(state)}`, href: runLink(run, { view: "tasks", family }), title: summary(counts) },
      html("b", {}, sign(state)), (seconds !== null || lacks_times) && ` ${lacks_times && seconds !== null ? "≥ " : ""}${duration(seconds)}`));
}
