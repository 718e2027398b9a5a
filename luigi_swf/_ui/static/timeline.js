// Attempts over time, one lane for each worker.

import { html, svg } from "./dom.js";
import { duration, plural } from "./format.js";
import { route, taskLink } from "./route.js";
import { dot, tone, word } from "./states.js";
import { empty } from "./widgets.js";

const ROW = 24;
const LEAST_PERCENT = 0.25;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

export function timelineView({ start, end, lanes, hidden_workers }) {
  if (!lanes.length) return empty("No attempt has started.");
  const span = Math.max(end - start, 0.1);
  const percent = (seconds) => (100 * seconds) / span;
  const step = TICK_SECONDS.find((each) => span / each <= 8) ?? Math.ceil(span / 8 / 86400) * 86400;
  const ticks = Array.from({ length: Math.ceil((0.94 * span) / step) }, (_, index) => index * step);
  const results = new Set(lanes.flatMap((lane) => lane.bars.map((bar) => bar.result)));
  const { task } = route();

  function drawBar(bar) {
    const what = bar.count > 1 ? `${bar.task} and ${plural(bar.count - 1, "more attempt")}` : bar.task;
    const width = Math.max(percent(bar.end - bar.start), LEAST_PERCENT);
    const place = { x: `${percent(bar.start - start)}%`, y: bar.row * ROW + 4, width: `${width}%`, height: ROW - 2 };
    const shape = (size) => svg("rect", { class: "solid", rx: width > 1.5 ? 4 : 0, ...size });
    return svg("a", { href: taskLink(bar.task), class: `bar ${tone(bar.result)}${bar.task === task ? " selected" : ""}`, tabindex: -1 },
      svg("title", {}, `${what}: ${word(bar.result)}, ${duration(bar.end - bar.start)}`),
      // An inner svg clips the label, but thousands of them are slow.
      width > 4 ? svg("svg", place, shape({ width: "100%", height: "100%" }), svg("text", { x: 6, y: 15 }, bar.task)) : shape(place));
  }

  // A lone failure must not vanish under its neighbours.
  const failuresLast = (bars) => bars.toSorted((a, b) => (a.result !== "succeeded") - (b.result !== "succeeded"));
  return [
    html("div", { id: "timeline" },
      html("span"),
      svg("svg", { class: "axis", height: 22 }, ticks.map((tick) => svg("text", { x: `${percent(tick)}%`, y: 14 }, tick ? duration(tick) : "0"))),
      lanes.map((lane) => [
        html("span", { class: "mono worker", title: lane.worker }, lane.worker),
        svg("svg", { class: "lane", height: lane.rows * ROW + 6 },
          ticks.map((tick) => svg("line", { x1: `${percent(tick)}%`, x2: `${percent(tick)}%`, y2: "100%" })),
          failuresLast(lane.bars).map(drawBar)),
      ])),
    html("div", { class: "footnote legend" },
      [...results].sort().map((result) => html("span", {}, dot(result), word(result))),
      hidden_workers > 0 && html("span", {}, `${plural(hidden_workers, "more worker")} not shown`)),
  ];
}
