// Numbers, times and tasks as short text.

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
/** Names often differ only at one end, so keep both. */
export const cutMiddle = (text, length) => (text.length > length ? `${text.slice(0, length / 2)}…${text.slice(1 - length / 2)}` : text);

// The larger unit and its seconds, and the same for the smaller one.
const UNITS = [["min", 60, "s", 1], ["h", 3600, "min", 60], ["d", 86400, "h", 3600]];

export function duration(span) {
  if (span === null) return "unknown";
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
const formatter = (parts, locale) => {
  const { format } = new Intl.DateTimeFormat(locale, parts);
  return (seconds) => format(seconds * 1000);
};
/** Like `formatter`, but it names any other year than the present one. */
const dated = (parts) => {
  const [short, long] = [formatter(parts), formatter({ ...parts, year: "numeric" })];
  return (seconds) => (new Date(seconds * 1000).getFullYear() === new Date().getFullYear() ? short : long)(seconds);
};
export const clock = dated({ ...DAY, ...TIME, second: "2-digit" });
export const day = dated(DAY);
export const timeOfDay = formatter(TIME);

const OWN_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Return the zone if this browser knows it, and otherwise its own. */
export function knownZone(timeZone) {
  try {
    return new Intl.DateTimeFormat("en", { timeZone }) && (timeZone ?? OWN_ZONE);
  } catch {
    return OWN_ZONE;
  }
}

export const clockIn = (zone) => formatter({ ...DAY, ...TIME, year: "numeric", timeZone: knownZone(zone) });

/** Return when a day such as 2026-12-31, or one that is `later` by some days, begins in a zone. */
export function midnight(date, later, timeZone) {
  const wall = Date.parse(`${date}T00:00Z`) / 1000 + later * 86400;
  if (!(wall > 0)) return null;
  const named = formatter({ timeZone, timeZoneName: "longOffset" }, "en");
  const offset = (seconds) => {
    const [, sign = "+", hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(named(seconds)) ?? [];
    return (sign === "+" ? 60 : -60) * (60 * hours + Number(minutes));
  };
  return Math.max(0, wall - offset(wall - offset(wall)));
}

export const parameters = (params) =>
  Object.entries(params).map(([name, value]) => `${name}=${value}`).join(", ");

export const label = (name, values) => (values ? `${name}(${values})` : name);

export const waitText = (wait) =>
  [wait.text, wait.since && `since ${clock(wait.since)}`, wait.until && `until ${clock(wait.until)}`].filter(Boolean).join(", ");
