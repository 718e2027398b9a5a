// Where the time went: the critical path, planning and waits, and each worker's attempts.

import { html, svg } from "./dom.js";
import { duration, plural } from "./format.js";
import { route, taskLink } from "./route.js";
import { dot, tone, word } from "./states.js";
import { table } from "./widgets.js";

const ROW = 24;
const LEAST_PERCENT = 0.25;
const TICK_PIXELS = 130;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

export function timelineView({ start, end, totals, path, longest, phases, lanes, hidden_workers }, _, room) {
  const span = Math.max(end - start, 0.1);
  const percent = (seconds) => (100 * seconds) / span;
  const most = Math.max(3, Math.min(8, room / TICK_PIXELS));
  const step = TICK_SECONDS.find((each) => span / each <= most) ?? Math.ceil(span / most / 86400) * 86400;
  const ticks = Array.from({ length: Math.ceil(((1 - 0.5 / most) * span) / step) }, (_, index) => index * step);
  const results = new Set(lanes.flatMap((lane) => lane.bars.map((bar) => bar.result)));
  const { task } = route();

  function draw(bar, look, label, title) {
    const width = Math.max(percent(bar.end - bar.start), LEAST_PERCENT);
    const place = { x: `${percent(bar.start - start)}%`, y: (bar.row ?? 0) * ROW + 4, width: `${width}%`, height: ROW - 2 };
    const shape = (size) => svg("rect", { class: "solid", rx: width > 1.5 ? 4 : 0, ...size });
    const isSelected = bar.task && bar.task === task;
    return svg("a", { href: bar.task && taskLink(bar.task, bar.entry), class: `${look}${isSelected ? " selected" : ""}`, tabindex: -1 },
      svg("title", {}, `${title}, ${bar.is_timed === false ? "at some time within " : ""}${duration(bar.end - bar.start)}`),
      // An inner svg clips the label, but thousands of them are slow.
      width > 4 && label ? svg("svg", place, shape({ width: "100%", height: "100%" }), svg("text", { x: 6, y: 15 }, label)) : shape(place));
  }

  function attempt(bar) {
    const what = bar.count > 1 ? `${bar.label} and ${plural(bar.count - 1, "more attempt")}` : bar.label;
    return draw(bar, `bar ${tone(bar.result)}`, what, `${what}: ${word(bar.result)}${bar.count > 1 ? "" : `, attempt ${bar.attempt}`}`);
  }

  const pathStep = (each) =>
    draw(each, `step ${each.kind}`, each.kind === "running" ? each.label : each.text, [each.label, each.text].filter(Boolean).join(": "));
  const lane = (kind, name, rows, bars) => [
    html("span", { class: `name ${kind}`, title: name }, name),
    svg("svg", { class: `lane ${kind}`, height: rows * ROW + 6 },
      ticks.map((tick) => svg("line", { x1: `${percent(tick)}%`, x2: `${percent(tick)}%`, y2: "100%" })), bars),
  ];
  // A lone failure must not vanish under its neighbours.
  const failuresLast = (bars) => bars.toSorted((a, b) => (a.result !== "succeeded") - (b.result !== "succeeded"));
  return [
    html("div", { id: "shares", class: "legend" }, totals.filter(([, , seconds]) => seconds >= 0.05).map(([kind, name, seconds]) =>
      html("span", {}, html("span", { class: `dot step ${kind}` }), `${name} `, html("b", {}, duration(seconds))))),
    html("div", { id: "timeline" },
      html("span"),
      svg("svg", { class: "axis", height: 22 }, ticks.map((tick) => svg("text", { x: `${percent(tick)}%`, y: 14 }, tick ? duration(tick) : "0"))),
      lane("path", "Critical path", 1, path.map(pathStep)),
      phases.map(({ kind, name, spans }) => lane("phase", name, 1, spans.map(([start, end]) => draw({ start, end }, `step ${kind}`, "", name)))),
      lanes.map(({ worker, rows, bars }) => lane("worker mono", worker, rows, failuresLast(bars).map(attempt)))),
    html("div", { class: "footnote legend" },
      [...results].sort().map((result) => html("span", {}, dot(result), word(result))),
      !lanes.length && "No attempt has started.",
      hidden_workers > 0 && html("span", {}, `${plural(hidden_workers, "more worker")} not shown`)),
    longest.length > 0 && table("path", ["At", "Longest steps of the critical path", "", "Duration"], longest.map((each) => row(each, start))),
  ];
}

function row(step, start) {
  return html("tr", {},
    html("td", { class: "tight" }, `+${duration(step.start - start)}`),
    html("td", { class: "wide lead" }, step.task ? html("a", { class: "row-link detail", href: taskLink(step.task, step.entry) }, step.label) : "The workflow"),
    html("td", { class: "wide" }, html("div", { class: "detail", title: step.text }, html("span", { class: `dot step ${step.kind}` }), ` ${step.text}`)),
    html("td", { class: "tight" }, duration(step.end - step.start)));
}
