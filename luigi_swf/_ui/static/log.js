// An attempt's log. It follows the end unless the reader has scrolled up, and keeps selections.

import { address, read } from "./api.js";
import { html } from "./dom.js";

const AT_END_PIXELS = 8;
let last = {};

const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < AT_END_PIXELS;

export async function loadLog(query, attempt, signal) {
  const key = JSON.stringify(query);
  if (last.key === key && last.isFinal) return last.log;
  const log = { ...(await read("log", query, signal)), query };
  // Only the end of a long log is shown, and moving that window would move the text being read.
  if (last.key === key && log.is_cut && isBeingRead()) return { ...last.log, isHeld: true };
  // A worker may store the last of a log after its attempt has been given up.
  last = { key, log, isFinal: Boolean(log.text) && ["succeeded", "failed"].includes(attempt.result) };
  return log;
}

function isBeingRead() {
  const [log, selection] = [document.querySelector("pre#log"), getSelection()];
  return log && (!isAtEnd(log) || (!selection.isCollapsed && selection.containsNode(log, true)));
}

export function logView({ text, remark, is_cut, isHeld, query }) {
  if (!text) return html("p", { id: "log", class: "hint whole" }, remark || "Nothing printed yet.");
  const name = `${query.task}.${query.entry + 1}.log`;
  return [
    html("pre", { id: "log", tabindex: 0, "data-of": JSON.stringify(query) }, text),
    html("p", { class: "hint" },
      html("a", { class: "link", href: address("whole-log", query), download: name }, "Download the whole log"),
      is_cut && (isHeld ? " Scroll to the end, with nothing selected, to follow it again." : " Only its end is shown here.")),
  ];
}

export function keepingLogInView(redraw) {
  const before = document.querySelector("pre#log");
  const stays = before && !isAtEnd(before) && before.dataset.of;
  redraw();
  const log = document.querySelector("pre#log");
  if (log && log.dataset.of !== stays) log.scrollTop = log.scrollHeight;
}
