// Which page an address names, and how to load it.

import { read } from "./api.js";
import { queuesPage, resourcesPage, schedulesPage } from "./domain.js";
import { executionPage } from "./execution.js";
import { gridPage } from "./grid.js";
import { listPage, listQuery } from "./list.js";
import { link } from "./route.js";
import { loadTask, taskPanel } from "./task.js";

export const SECTIONS = [["Executions", ""], ["Schedules", "schedules"], ["Queues", "queues"], ["Resources", "resources"]];
const DOMAIN_PAGES = { schedules: schedulesPage, queues: queuesPage, resources: resourcesPage };

/** `load` gives the server's `data`, a `title`, and functions that draw the `main` part and any `aside`. */
export function pageFor(here) {
  const { workflow, run, pipeline, page } = here;
  if (workflow) return { subject: link({ workflow, run }), section: "", load: run ? loadExecution : goToLatest };
  if (run) return { subject: link({ run }), section: "", load: () => location.replace(link({ search: run })) };
  if (pipeline) return { subject: link({ pipeline }), section: "", load: plain("pipeline", pipeline, gridPage, listQuery(here)) };
  if (Object.hasOwn(DOMAIN_PAGES, page)) {
    const [title] = SECTIONS.find(([, name]) => name === page);
    return { subject: page, section: page, load: plain(page, title, DOMAIN_PAGES[page], {}) };
  }
  return { subject: "", section: "", load: plain("executions", "Executions", listPage, listQuery(here)) };
}

const plain = (name, title, draw, fields) => async (_, signal, server) => {
  const data = await read(name, fields, signal);
  return { data, title, main: () => draw(data, server) };
};

async function goToLatest(here, signal) {
  const { workflow, run } = await read("latest", here, signal);
  if (!signal.aborted) location.replace(link({ ...here, workflow, run }));
}

async function loadExecution(here, signal) {
  const [data, task] = await Promise.all([read("execution", here, signal), here.task && loadTask(here, signal)]);
  return {
    data,
    title: `${data.title} ${data.shown_status}`,
    main: (width) => executionPage(data, width),
    aside: task ? () => taskPanel(task, data) : null,
    isSettled: data.ended_at && task?.state !== "running",
  };
}
