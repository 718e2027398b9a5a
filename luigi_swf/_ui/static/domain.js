// The pages for a domain's schedules, queues and resources.

import { actionButton } from "./actions.js";
import { html } from "./dom.js";
import { clockIn, duration, number, waitText } from "./format.js";
import { link, runLink } from "./route.js";
import { badge, dot, word } from "./states.js";
import { changeNote } from "./story.js";
import { empty, facts, more, noteList, table } from "./widgets.js";

const NAMED = 3;
const SOURCES = { set: "set by hand", config: "from [resources]", default: "Luigi's default" };
const nothing = (...text) => html("section", { class: "card" }, empty(text));

export function schedulesPage({ schedules }) {
  return [
    html("h1", {}, "Schedules"),
    schedules.length ? schedules.map(schedule) : nothing("No schedules. Add one with ", html("code", {}, "luigi-swf schedule add"), "."),
  ];
}

function schedule({ name, cron, tz, args, task_list, overlap, catch_up, paused, next, note, outcomes, changes, family }) {
  const fields = { schedule: name };
  const clock = clockIn(tz);
  // Whoever sees the same latest outcome asks for the same firing, so it happens once.
  const nonce = `after ${outcomes[0]?.time ?? "none"}`;
  return html("section", { id: `schedule-${name}`, class: "card progress" },
    html("div", { class: "heading" },
      html("div", {}, html("div", { class: "title" }, html("h2", {}, name), paused && badge("paused")),
        html("div", { class: "detail mono whole" }, args.join(" "))),
      html("div", { class: "buttons" },
        actionButton(paused ? "resume-schedule" : "pause-schedule", paused ? "Resume" : "Pause", fields, { about: fields }),
        actionButton("trigger-schedule", "Run now", { ...fields, nonce }, { about: fields }))),
    facts("facts", [["Cron", `${cron} (${tz})`], ["Next", next ? clock(next) : "none"], ["Task list", task_list],
      ["Overlap", overlap], ["Catch-up", duration(catch_up)]]),
    changeNote(changes[0], clock),
    note && html("p", { class: "error" }, note),
    html("div", { class: "items" }, outcomes.map((each) =>
      html(each.run_id ? "a" : "div", { href: each.run_id && runLink(each) },
        dot(each.result), html("b", {}, word(each.result)), clock(each.time), html("span", { class: "detail mono" }, [each.workflow_id, each.reason].filter(Boolean).join(": "))))),
    family && html("a", { class: "link", href: link({ family }) }, `All runs of ${family}`));
}

export function queuesPage({ queues, meanings, is_paused, pause, pause_note, paused_alone, now }, { domain }) {
  const headings = ["State", "Task list", "Ready", "Queued", "Unplanned", "Running", "Oldest wait", "Workers last seen"];
  return [
    html("header", { class: "heading" },
      html("div", { class: "title" }, html("h1", {}, "Queues"), pause && badge(pause)),
      actionButton(is_paused ? "resume-domain" : "pause-domain", is_paused ? "Resume the domain" : "Pause the domain", {}, { about: { domain, paused_alone } })),
    pauseNotes(pause_note, paused_alone),
    queues.length
      ? html("section", { class: "card" }, table("queues", headings, queues.map((each) => queue(each, now))),
          Object.entries(meanings).filter(([state]) => queues.some((each) => each.state === state)).map(([state, text]) =>
            html("p", { class: "footnote" }, badge(state), ` ${text}.`)))
      : nothing("No open workflow has any work."),
  ];
}

function pauseNotes(note, { labels, total }) {
  const named = labels.slice(0, NAMED).map((id) => [html("span", { class: "mono" }, id), " "]);
  return noteList([note, total > 0 && ["Paused by themselves, whatever the domain does: ", named, more(total - NAMED)]].filter(Boolean));
}

function queue({ task_list, state, ready, queued, unplanned, running, oldest_wait, workers, workflows }, now) {
  const seen = Object.entries(workers).sort(([, a], [, b]) => b - a);
  const figure = (label, text) => html("td", { class: "tight", "data-label": label }, text);
  const target = (id) => link(id.startsWith("luigi-swf.schedule") ? { page: "schedules" } : { workflow: id });
  return html("tr", {},
    html("td", { class: "tight" }, badge(state)),
    html("td", { class: "wide lead" }, html("b", {}, task_list),
      workflows.slice(0, NAMED).map((id) => html("div", { class: "detail mono" }, html("a", { class: "link", href: target(id) }, id))),
      more(workflows.length - NAMED)),
    figure("Ready", number(ready)), figure("Queued", number(queued)), figure("Unplanned", number(unplanned)),
    figure("Running", number(running)),
    figure("Oldest wait", oldest_wait === null ? "" : duration(oldest_wait)),
    html("td", { class: "wide" },
      seen.slice(0, NAMED).map(([name, time]) => html("div", { class: "detail" }, `${name}, ${duration(now - time)} ago`)),
      !seen.length && html("div", { class: "detail" }, "No worker seen"),
      more(seen.length - NAMED)));
}

export function resourcesPage({ resources }) {
  return [html("h1", {}, "Resources"), resources.length ? resources.map(resource) : nothing("No resource is in use.")];
}

function resource({ name, in_use, limit, source, change, holders, waiters }) {
  const users = (title, { users, total }) => total > 0 && html("div", {}, html("h3", {}, title),
    html("div", { class: "items" },
      users.map((each) => html("a", { href: link({ workflow: each.workflow_id, task: each.task }) },
        dot(each.state), html("span", { class: "detail mono" }, `${each.task} in ${each.workflow_id}`), html("span", { class: "end" }, number(each.amount)),
        each.wait && html("span", { class: "detail whole why" }, waitText(each.wait)))),
      more(total - users.length)));
  return html("section", { class: "card progress resource" },
    html("div", { class: "heading" }, html("h2", {}, name),
      html("span", {}, html("b", {}, `${number(in_use)} of ${number(limit)} in use`), html("span", { class: "hint" }, ` (${SOURCES[source]})`))),
    changeNote(change),
    users("Held by", holders),
    users("Waiting, in the order of service", waiters));
}
