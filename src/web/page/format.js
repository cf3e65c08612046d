// Amounts, times, jobs and people as the page writes them.
import { el } from "./dom.js";

export const MINUTE = 60e6;
export const HOUR = 60 * MINUTE;
const COLOURS = 8;

export const number = (value, digits = 2) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part) => `${(100 * Math.min(Math.max(part || 0, 0), 1)).toFixed(3)}%`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const isBasic = (resource) => resource === "vcores" || resource === "memory";
export const resourceLabel = (resource) => ({ gpu: "GPU", fpga: "FPGA" })[resource] ?? resource;

/** Memory in MiB, as "3.5 / 80 GiB". */
export function memory(...amounts) {
  const [unit, size] = Math.max(...amounts) < 1024 ? ["MiB", 1] : ["GiB", 1024];
  return `${amounts.map((mib) => number(mib / size, mib < 10 * size ? 1 : 0)).join(" / ")} ${unit}`;
}

export const amounts = (resource, ...values) =>
  resource === "memory" ? memory(...values) : values.map((value) => number(value)).join(" / ");

export function duration(usec) {
  const minutes = Math.floor(usec / MINUTE);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.max(Math.floor(usec / 1e6), 0)}s`;
  if (hours < 1) return `${minutes}m`;
  const [large, small] = hours < 24 ? [`${hours}h`, `${minutes % 60}m`] : [`${Math.floor(hours / 24)}d`, `${hours % 24}h`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}

const dates = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (usec) => format.format(usec / 1000);
};
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const clock = dates(CLOCK);
export const day = dates({ month: "short", day: "numeric" });

export const moment = (usec, now) => (day(usec) === day(now) ? clock(usec) : `${day(usec)} ${clock(usec)}`);

/** What to call a job. Its command is absent where the server withholds commands. */
export const jobTitle = (job) => job?.name ?? (job?.kind === "hold" ? "hold" : (job?.command?.join(" ") ?? ""));

const colours = new Map();

/** A class. Users keep theirs while the page is open, and the first few all differ. */
export function colourOf(user) {
  if (!colours.has(user)) colours.set(user, `user-${colours.size % COLOURS}`);
  return colours.get(user);
}

export const person = (user) => el("bdi.person", { class: colourOf(user) }, user);
export const empty = (...text) => el("p.empty", {}, text);
