// The list of executions. The server searches and pages all that SWF retains.

import { html } from "./dom.js";
import { clock, elapsed, knownZone, midnight, number, plural } from "./format.js";
import { changed, route, runLink } from "./route.js";
import { badge, listedWord } from "./states.js";
import { choices, empty, pager, searchBox, table } from "./widgets.js";

/** The dates are days of the zone `tz`, so a link means the same to everyone. Both are included. */
export function listQuery({ from, to, tz, ...rest }) {
  return { ...rest, since: midnight(from, 0, knownZone(tz)), until: midnight(to, 1, knownZone(tz)) };
}

export function listPage(listing) {
  const { counts, rows, known, is_whole, now } = listing;
  const { state, family } = route();
  const statuses = new Set([undefined, "running", "failed", "completed", ...Object.keys(counts).sort(), state]);
  const having = (status) => (status ? (counts[status] ?? 0) : Object.values(counts).reduce((a, b) => a + b, 0));
  return [
    html("header", { class: "heading" }, html("h1", {}, "Executions"),
      family && html("a", { class: "link", href: changed({ pipeline: family, family: null, offset: null }) }, "Compare recent runs")),
    html("section", { id: "executions", class: "card" },
      html("div", { class: "toolbar" },
        choices("segments", [...statuses].map((status) => [
          [status ? listedWord(status) : "all", html("b", {}, number(having(status)))],
          changed({ state: status, offset: null }),
          status === state,
        ])),
        filters(listing.families)),
      rows.length
        ? [table("runs", ["Status", "Workflow", "Started", "Duration"], rows.map((each) => row(each, now))), pager(listing)]
        : empty(known ? "No execution matches." : ["No executions yet. Start one with ", html("code", {}, "luigi-swf run"), "."]),
      !is_whole && html("p", { class: "footnote" }, `Searched the latest ${plural(known, "execution")} so far. Reading the older ones…`)),
  ];
}

/** Without `families` there is no menu of them. */
export function filters(families) {
  const here = route();
  const day = (name, label) => html("label", {}, label, html("input", { type: "date", name, value: here[name] }));
  return html("div", { class: "buttons filters" },
    searchBox("Search names, values, ids"),
    families && html("select", { name: "family", "aria-label": "Family" },
      html("option", { value: "" }, "Every family"),
      [...new Set([...families, here.family].filter(Boolean))].map((name) => html("option", { value: name, selected: name === here.family }, name))),
    day("from", "From"),
    day("to", "To"),
    (here.from || here.to) && html("span", { id: "zone", class: "hint" }, `in ${knownZone(here.tz)}`));
}

function row(execution, now) {
  return html("tr", {},
    html("td", { class: "tight" }, badge(execution.shown_status)),
    html("td", { class: "wide lead" },
      html("a", { class: "row-link", href: runLink(execution) }, execution.title),
      html("div", { class: "detail mono", title: execution.caption }, execution.params ? execution.caption : execution.workflow_id)),
    html("td", { class: "tight" }, clock(execution.started_at)),
    html("td", { class: "tight" }, elapsed(execution, now)));
}
