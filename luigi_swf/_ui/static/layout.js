// Place the graph's boxes. This is the slow part, so it is redone only when the shape changes.

import { Graph, layout } from "./vendor/dagre.esm.js";

export const BOX_HEIGHT = 52;
let last = {};

export function placed({ boxes, edges }, boxWidth) {
  const shape = JSON.stringify([boxes.map((box) => box.key), edges, boxWidth]);
  if (shape !== last.shape) last = { shape, ...arrange(boxes, edges, { width: boxWidth, height: BOX_HEIGHT }) };
  return last;
}

function arrange(boxes, edges, size) {
  const graph = new Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 16, edgesep: 8, ranksep: 52, marginx: 24, marginy: 24 });
  boxes.forEach((_, index) => graph.setNode(`${index}`, { ...size }));
  for (const [from, to] of edges) graph.setEdge(`${from}`, `${to}`, {});
  layout(graph);
  const centres = boxes.map((_, index) => graph.node(`${index}`));
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    corners: centres.map(({ x, y }) => [x - size.width / 2, y - size.height / 2]),
    paths: edges.map(([from, to]) => path(centres[from], centres[to], graph.edge(`${from}`, `${to}`).points)),
  };
}

/** Leave and enter boxes at their sides, and pass straight through the columns between. */
function path(from, to, points) {
  const half = (Math.sign(to.x - from.x) * from.width) / 2;
  // Dagre's points alternate between the gaps and the columns.
  const columns = points.slice(1, -1).filter((_, index) => index % 2);
  let [x, y] = [from.x + half, from.y];
  let text = `M${x},${y}`;
  for (const stop of [...columns, to]) {
    const middle = (x + stop.x - half) / 2;
    text += `C${middle},${y} ${middle},${stop.y} ${stop.x - half},${stop.y}`;
    [x, y] = [stop.x + half, stop.y];
    if (stop !== to) text += `H${x}`;
  }
  return text;
}
