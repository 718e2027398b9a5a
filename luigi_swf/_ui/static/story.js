// Who did what: an execution's events, and the changes to a schedule or a limit.

import { html } from "./dom.js";
import { clock } from "./format.js";
import { table } from "./widgets.js";

const SETBACKS = ["failure", "lost-worker"];
const who = ({ user, machine, via }) => user && `${user}@${machine}${via ? `, from the ${via}` : ""}`;
const why = ({ reason }) => reason && html("div", { class: "detail whole reason" }, `Reason: ${reason}`);

export const storyView = ({ entries }) =>
  table("events", ["Time", "Event", "Who"], entries.map((each) => html("tr", {},
    html("td", { class: "tight" }, clock(each.time)),
    html("td", { class: "lead" }, html("div", { class: SETBACKS.includes(each.kind) ? "whole error" : "whole" }, each.text), why(each)),
    html("td", { class: "whole" }, who(each)))));

export const changeNote = (change, time = clock) =>
  change && html("div", { class: "change" },
    html("div", { class: "detail whole" }, `${time(change.time)}: ${change.text}`, change.user && ` (${who(change)})`), why(change));
