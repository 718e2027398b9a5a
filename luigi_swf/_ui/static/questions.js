// What to ask before an action. Each question names its subject.

import { html } from "./dom.js";
import { number, plural } from "./format.js";

const text = (...words) => html("p", {}, words);
const listed = ({ labels, total }) =>
  html("ul", { class: "mono" }, labels.map((label) => html("li", {}, label)), total > labels.length && html("li", {}, `and ${number(total - labels.length)} more`));
const UNMADE = "The tasks that need it will run although it has not produced its output.";

const QUESTIONS = {
  retry: ({ workflow, task }) => ({
    title: `Retry ${task ?? "the failed tasks"}?`,
    body: text(`In ${workflow}. Each gets one more attempt.`),
    yes: "Retry now",
  }),
  pause: ({ workflow }) => ({
    title: `Pause ${workflow}?`,
    body: text("Running tasks finish, and no others start until it is resumed."),
    yes: "Pause workflow",
  }),
  resume: ({ workflow }) => ({ title: `Resume ${workflow}?`, yes: "Resume workflow" }),
  cancel: ({ workflow }) => ({
    title: `Cancel ${workflow}?`,
    body: text("Running tasks are asked to stop and no others start. Finished work is kept."),
    yes: "Cancel workflow",
  }),
  "mark-done": ({ workflow, task }) => ({
    title: `Mark ${task} done?`,
    body: [text(`In ${workflow}.`), text(`${UNMADE} This cannot be undone.`)],
    yes: "Mark done",
  }),
  "start-again": ({ workflow, status, marks }) => ({
    title: `Start ${workflow} again?`,
    body: [
      text(`This run has closed (${status}). A new one runs every task that is not complete.`),
      marks.total > 0 && [text("These marks are forgotten:"), listed(marks)],
    ],
    yes: "Start again",
  }),
  "start-marked": ({ workflow, status, task, marks }) => ({
    title: `Mark ${task} done and start again?`,
    body: [
      text(`${workflow} has closed (${status}), so a new run starts. ${UNMADE}`),
      marks.total > 0 && [text("These earlier marks are kept:"), listed(marks)],
    ],
    yes: "Mark done and start",
  }),
  rerun: ({ workflow, plan }) => ({
    title: `Rerun ${plural(plan.tasks.total, "task")} of ${workflow}?`,
    body: [
      text("A new run starts, in which these run although they are complete. Each must replace its own output."),
      listed(plan.tasks),
      text("Other workflows' dependants are not included."),
    ],
    yes: "Rerun",
  }),
  "pause-domain": ({ domain }) => ({
    title: `Pause the whole domain ${domain}?`,
    body: text("No workflow starts a task until the domain is resumed, not even one that is launched later. Running tasks finish."),
    yes: "Pause the domain",
  }),
  "resume-domain": ({ domain, paused_alone }) => ({
    title: `Resume the whole domain ${domain}?`,
    body: paused_alone.total > 0 && [text("These stay paused until each is resumed on its own page:"), listed(paused_alone)],
    yes: "Resume",
  }),
  "pause-schedule": ({ schedule }) => ({
    title: `Pause the schedule ${schedule}?`,
    body: text("Its times pass without a run until it is resumed."),
    yes: "Pause schedule",
  }),
  "resume-schedule": ({ schedule }) => ({ title: `Resume the schedule ${schedule}?`, yes: "Resume schedule" }),
  "trigger-schedule": ({ schedule }) => ({
    title: `Run the schedule ${schedule} now?`,
    body: text("It fires once, for the present time. Its other times stay as they are."),
    yes: "Run now",
  }),
};

export const questionFor = (action, about) => QUESTIONS[action](about);
