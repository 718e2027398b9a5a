// What the page shows is all in the address's fragment, so every view can be linked to.

export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function link(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** A link to here with some fields changed. What a mail link points at lasts until the next click. */
export const changed = (fields) => link({ ...route(), action: null, ...fields });
export const taskLink = (task) => changed({ task, attempt: null });
export const tableLink = (filters) =>
  changed({ view: "tasks", search: null, state: null, family: null, offset: null, ...filters });
