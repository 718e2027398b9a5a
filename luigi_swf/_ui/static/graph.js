// The dependency graph. Work flows from left to right.

import { html, printable, svg } from "./dom.js";
import { cut, cutMiddle, number, parameters, plural } from "./format.js";
import { BOX_HEIGHT, placed } from "./layout.js";
import { scaleFor } from "./panning.js";
import { changed, route, tableLink, taskLink } from "./route.js";
import { countBar, mostUrgent, sign, summary, tone, word } from "./states.js";
import { choices } from "./widgets.js";

const PAGE_PADDING = 52;
const LEAST_WIDTH = 184;
const BESIDE_TEXT = 49;
const NAME_CHARS = 48;
const CAPTION_CHAR_PIXELS = 6;
const ruler = document.createElement("canvas").getContext("2d");

export function graphTools({ grouped, can_ungroup }) {
  return html("div", { class: "buttons" },
    can_ungroup
      ? choices("segments", [["Each task", changed({ group: "tasks" }), !grouped], ["By family", changed({ group: "families" }), grouped]])
      : html("span", { class: "detail" }, "Grouped by family"),
    html("div", { class: "segments" },
      html("button", { "data-zoom": "out", "aria-label": "Zoom out" }, "−"),
      html("button", { "data-zoom": "fit" }, "Fit"),
      html("button", { "data-zoom": "in", "aria-label": "Zoom in" }, "+")));
}

export function graphView(graph, _, room) {
  const names = namesOf(graph.boxes);
  const size = { width: boxWidth(names), height: BOX_HEIGHT };
  const { width, height, corners, paths } = placed(graph, size.width);
  const scale = scaleFor(width, height, room - PAGE_PADDING);
  const { task } = route();
  const selected = graph.boxes.findIndex((box) => task && box.id === task);
  const labels = captions(graph.boxes);
  return [
    html("div", { id: "graph" },
      svg("svg", { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: Math.floor(height * scale) },
        svg("defs", {}, svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
          svg("path", { d: "M0,0L8,4L0,8z" }))),
        graph.edges.map((ends, index) =>
          svg("path", { class: ends.includes(selected) ? "edge near" : "edge", d: paths[index], "marker-end": "url(#arrow)" })),
        graph.boxes.map((box, index) => drawBox(box, names[index], labels[index], corners[index], size, index === selected)))),
    graph.is_partial && html("p", { class: "footnote" }, "The graph is too large to show whole. Tasks lists every task."),
  ];
}

/** Long names are cut, unless two would then look the same. */
function namesOf(boxes) {
  const whole = boxes.map((box) => printable(box.family));
  const short = whole.map((name) => cutMiddle(name, NAME_CHARS));
  return new Set(short).size < new Set(whole).size ? whole : short;
}

/** All boxes are as wide as the longest name needs, in the font of views.css. */
function boxWidth(names) {
  ruler.font = `600 14px ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(Math.max(LEAST_WIDTH, ...names.map((name) => ruler.measureText(name).width + BESIDE_TEXT)));
}

function drawBox(box, name, caption, [x, y], size, isSelected) {
  const state = mostUrgent(box.counts);
  const title = box.id ? `${box.family}(${parameters(box.params)}): ${word(state)}` : `${box.family}: ${summary(box.counts)}`;
  const lift = box.id ? 0 : 3;
  return svg("a", {
    class: `box ${tone(state)}${isSelected ? " selected" : ""}`,
    href: box.id ? taskLink(box.id) : tableLink({ family: box.family }),
    transform: `translate(${x},${y})`,
  },
    svg("title", {}, title),
    !box.id && svg("rect", { class: "frame behind", ...size, x: 4, y: -4, rx: 9 }),
    svg("rect", { class: "frame", ...size, rx: 9 }),
    svg("circle", { class: "solid", cx: 20, cy: 26 - lift, r: 9 }),
    svg("text", { class: "sign", x: 20, y: 29.5 - lift }, sign(state)),
    svg("text", { class: "name", x: 37, y: 23 - lift }, name),
    svg("text", { class: "caption", x: 37, y: 39 - lift }, cut(printable(caption || word(state)), Math.ceil((size.width - BESIDE_TEXT) / CAPTION_CHAR_PIXELS) + 1)),
    !box.id && countBar(box.counts, { x: 10, y: 43, width: size.width - 20, height: 4 }));
}

/** A box has little room, so it leads with the values that tell it from its siblings. */
function captions(boxes) {
  return boxes.map((box) => {
    if (!box.id) return plural(box.total, "task") + (box.counts.failed ? `, ${number(box.counts.failed)} failed` : "");
    const siblings = boxes.filter((other) => other.family === box.family);
    const differing = Object.entries(box.params).filter(([name, value]) => siblings.some((other) => other.params[name] !== value));
    return differing.length ? parameters(Object.fromEntries(differing)) : Object.values(box.params).join(", ");
  });
}
