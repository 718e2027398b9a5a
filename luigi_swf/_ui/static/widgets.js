// Small parts that several views share.

import { html } from "./dom.js";
import { number } from "./format.js";
import { changed, route } from "./route.js";

export const empty = (...text) => html("p", { class: "empty" }, text);

export const searchBox = (label) =>
  html("input", { id: "search", type: "search", name: "search", placeholder: label, "aria-label": label, value: route().search });

export const table = (id, headings, rows) =>
  html("div", { id, class: "scroller" }, html("table", {},
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading)))),
    html("tbody", {}, rows)));

export const pageTurn = (label, offset, total) => offset >= 0 && offset < total && html("a", { href: changed({ offset }) }, label);

export function pager({ rows, total, offset, page }) {
  return html("div", { class: "footnote pager" },
    html("span", {}, `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}`),
    pageTurn("Previous", offset - page, total),
    pageTurn("Next", offset + page, total));
}

/** A filter that is in force, as a link that removes it. */
export const filterChip = (name, label) =>
  html("a", { class: "filter", href: changed({ [name]: null, offset: null }), title: "Remove this filter" }, label, " ✕");

export const more = (count) => count > 0 && html("span", { class: "detail" }, `and ${number(count)} more`);

export const noteList = (lines) =>
  lines.length > 0 && html("ul", { id: "notes", class: "alert warning" }, lines.map((line) => html("li", {}, line)));

/** Links of which one is current: `[label, href, isCurrent]` each. */
export const choices = (kind, options) =>
  html("nav", { class: kind }, options.map(([label, href, isCurrent]) =>
    html("a", { href, "aria-current": isCurrent && "true" }, label)));

export const facts = (kind, pairs) =>
  html("dl", { class: kind }, pairs.filter(([, value]) => value !== null).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value))));
