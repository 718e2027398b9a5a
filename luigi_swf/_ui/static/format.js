// Numbers, times and tasks as short text.

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

// The larger unit and its seconds, and the same for the smaller one.
const UNITS = [["min", 60, "s", 1], ["h", 3600, "min", 60], ["d", 86400, "h", 3600]];

export function duration(span) {
  if (span < 9.95) return `${Math.max(0, span).toFixed(1)} s`;
  if (span < 59.5) return `${Math.round(span)} s`;
  const [unit, size, part, partSize] = UNITS[span < 3599.5 ? 0 : span < 86370 ? 1 : 2];
  const seconds = Math.round(span / partSize) * partSize;
  const rest = (seconds % size) / partSize;
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${part}` : ""}`;
}

/** How long an execution took, or has taken so far. */
export const elapsed = (execution, now) => duration((execution.ended_at ?? now) - execution.started_at);

const DAY = { month: "short", day: "numeric" };
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" };
const formatter = (parts) => {
  const { format } = new Intl.DateTimeFormat(undefined, parts);
  return (seconds) => format(seconds * 1000);
};
export const clock = formatter({ ...DAY, ...TIME, second: "2-digit" });
export const day = formatter(DAY);
export const timeOfDay = formatter(TIME);

export const parameters = (params) =>
  Object.entries(params).map(([name, value]) => `${name}=${value}`).join(", ");

export const label = (name, values) => (values ? `${name}(${values})` : name);

export const waitText = (wait) =>
  [wait.text, wait.since && `since ${clock(wait.since)}`, wait.until && `until ${clock(wait.until)}`].filter(Boolean).join(", ");
