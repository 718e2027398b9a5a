// What the page shows is all in the address's fragment, so every view can be linked to.

export function route(hash = location.hash) {
  const fields = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  // A run id has no spaces. One that was pasted as it is may have a +, which reads as one.
  if (fields.run) fields.run = fields.run.replaceAll(" ", "+");
  return fields;
}

export function link(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** A link to here with some fields changed. What a mail link points at lasts until the next click. */
export const changed = (fields) => link({ ...route(), action: null, ...fields });
export const runLink = (execution, fields) => link({ workflow: execution.workflow_id, run: execution.run_id, ...fields });
/** `entry` picks an entry of the task's history. The default is the latest. */
export const taskLink = (task, entry) => changed({ task, attempt: null, entry: entry?.toString() });
export const tableLink = (filters) =>
  changed({ view: "tasks", search: null, state: null, family: null, offset: null, ...filters });
