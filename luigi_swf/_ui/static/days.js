// A backfill's days: a cell for each, in a row for each month. Hours have a row for each day.

import { html } from "./dom.js";
import { number, plural } from "./format.js";
import { taskLink } from "./route.js";
import { dot, inOrder, sign, tone, word } from "./states.js";

// For each unit: what names a cell's row, and its number in that row, which counts from `first`.
const CALENDARS = {
  day: { pattern: /^(\d{4}-\d\d)-(\d\d)$/, first: 1 },
  hour: { pattern: /^(\d{4}-\d\d-\d\d)T(\d\d)$/, first: 0 },
  month: { pattern: /^(\d{4})-(\d\d)$/, first: 1 },
};

export function daysCard({ backfill }) {
  if (!backfill?.total) return false;
  const { unit, total, counts, at_once } = backfill;
  return html("section", { id: "days", class: "card" },
    html("div", { class: "legend" },
      html("b", {}, plural(total, unit), at_once && `, ${number(at_once)} at once`),
      inOrder(counts).map(([state, count]) => html("span", {}, dot(state), html("b", {}, number(count)), ` ${word(state)}`))),
    html("div", { class: "calendar" }, [...rows(backfill)].map(([name, cells]) =>
      html("div", {}, name && html("span", { class: "mono" }, name), html("div", {}, cells)))));
}

/** Dates of another form are all in one row without a name. */
function rows({ unit, days }) {
  const calendar = Object.hasOwn(CALENDARS, unit) && CALENDARS[unit];
  const found = new Map();
  for (const day of days) {
    const [, name = "", place] = (calendar && calendar.pattern.exec(day.value)) || [];
    if (!found.has(name)) found.set(name, []);
    const cells = found.get(name);
    while (name && cells.length < place - calendar.first) cells.push(html("span"));
    cells.push(cell(day, place));
  }
  return found;
}

function cell({ value, state, id, failed_task, error }, place) {
  const title = `${value}: ${word(state)}${error ? `, ${error}` : ""}`;
  const isIdle = tone(state) === "idle";
  return html("a", { class: `day ${tone(state)}`, href: taskLink(failed_task ?? id), title, "aria-label": title },
    isIdle && place ? String(Number(place)) : sign(state));
}
