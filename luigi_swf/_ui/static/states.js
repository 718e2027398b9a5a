// How the states of tasks, attempts and workflows look. Each tone has a sign as well as a colour.

import { html, svg } from "./dom.js";
import { number } from "./format.js";

const TONES = {
  good: { sign: "✓", states: ["done", "succeeded", "completed"] },
  calm: { sign: "✓", states: ["complete", "skipped", "marked"] },
  active: { sign: "▸", states: ["running", "open", "working", "awaiting-job"] },
  bad: { sign: "✕", states: ["failed", "timed-out", "terminated", "dead", "not-launched"] },
  warning: { sign: "↻", states: ["backoff", "awaiting-data", "lost", "busy"] },
  blocked: { sign: "!", states: ["blocked", "interrupted", "cancelled", "cancelling", "paused", "pausing", "resuming"] },
  next: { sign: "›", states: ["queued", "ready", "planning", "started", "suspended", "submitted", "handed-back", "checked"] },
  unsure: { sign: "?", states: ["unknown"] },
  idle: { sign: "…", states: ["waiting", "unplanned", "not-run"] },
};
const ORDER = Object.values(TONES).flatMap((each) => each.states);
const URGENT = ["failed", "backoff", "awaiting-data", "running", "awaiting-job", "interrupted", "unknown", "blocked", "cancelled", "queued", "ready", "waiting", "not-run", "marked", "done"];
const WORDS = { complete: "already complete", marked: "marked done" };

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].states.includes(state)) ?? "idle";
export const sign = (state) => TONES[tone(state)].sign;
export const word = (state) => Object.hasOwn(WORDS, state) ? WORDS[state] : state.replace("-", " ");
/** A listing does not show whether an open workflow runs or is paused. */
export const listedWord = (status) => (status === "running" ? "open" : word(status));
export const inOrder = (counts) =>
  Object.entries(counts).sort(([a], [b]) => ORDER.indexOf(a) - ORDER.indexOf(b));
export const mostUrgent = (counts) => URGENT.find((each) => counts[each]) ?? Object.keys(counts)[0];
export const summary = (counts) => inOrder(counts).map(([state, count]) => `${number(count)} ${word(state)}`).join(", ");

export const dot = (state) => html("span", { class: `dot ${tone(state)}`, title: word(state) });
export const badge = (state) =>
  html("span", { class: `badge ${tone(state)}` }, html("span", { class: "dot" }), word(state));

/** A bar split by state. One failure among thousands still gets a sliver. */
export function countBar(counts, attributes) {
  const entries = inOrder(counts);
  const total = entries.reduce((sum, [, count]) => sum + count, 0);
  const shares = entries.map(([, count]) => Math.max(count / total, 0.012));
  const scale = 100 / shares.reduce((sum, share) => sum + share, 0);
  let left = 0;
  return svg("svg", attributes, entries.map(([state], index) => {
    const [x, width] = [left, shares[index] * scale];
    left += width;
    return svg("rect", { class: `solid ${tone(state)}`, x: `${x}%`, width: `${width}%`, height: "100%" });
  }));
}
