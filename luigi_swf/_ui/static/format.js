// Numbers, times and tasks as short text.

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export function duration(span) {
  const seconds = Math.max(0, span);
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  const [unit, size, part, partSize] =
    seconds < 3600 ? ["min", 60, "s", 1] : seconds < 86400 ? ["h", 3600, "min", 60] : ["d", 86400, "h", 3600];
  const rest = Math.floor((seconds % size) / partSize);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${part}` : ""}`;
}

/** How long something with `started_at` and `ended_at` took, or has taken so far. */
export function elapsed(thing, isRunning, now) {
  const end = thing.ended_at ?? (isRunning ? now : null);
  return thing.started_at && end ? duration(end - thing.started_at) : "";
}

const CLOCK = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});
export const clock = (seconds) => CLOCK.format(seconds * 1000);

export const parameters = (params) =>
  Object.entries(params).map(([name, value]) => `${name}=${value}`).join(", ");

export const waitText = (wait) => (wait.until ? `${wait.text}, until ${clock(wait.until)}` : wait.text);
