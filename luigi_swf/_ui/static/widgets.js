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

export function pager({ rows, total, offset, page }) {
  const turn = (label, to) => to >= 0 && to < total && html("a", { href: changed({ offset: to }) }, label);
  return html("div", { class: "footnote pager" },
    html("span", {}, `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}`),
    turn("Previous", offset - page),
    turn("Next", offset + page));
}

/** Links of which one is current: `[label, href, isCurrent]` each. */
export const choices = (kind, options) =>
  html("nav", { class: kind }, options.map(([label, href, isCurrent]) =>
    html("a", { href, "aria-current": isCurrent && "true" }, label)));

export const facts = (kind, pairs) =>
  html("dl", { class: kind }, pairs.filter(([, value]) => value !== null).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value))));
