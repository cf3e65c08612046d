// A lane for each device, with a block for each run that held it and each booking to come.
import { el } from "./dom.js";
import { HOUR, MINUTE, clock, colourOf, day, duration, empty, moment, number, percent, person } from "./format.js";

const ROOMY_LANES_MAX = 32;
const THIN_LANES_PER_LABEL = 8;
const TICK_MINUTES = { 1: 15, 6: 60, 24: 240, 168: 1440 };
const FUTURE = 1 / 5; // of the span, shown when a booking starts within it
const LABELLED = 1 / 25; // the narrowest block with room for text

/** Running jobs come from their own list, since an old one may be past the end of a list that was cut. */
function runsOf({ runs, running }) {
  const live = running.map((job) => ({ ...job, job: job.id, state: "running" })).filter((run) => run.started_usec);
  const liveIds = new Set(live.map((run) => run.job));
  return [...runs.filter((run) => run.ended_usec || !liveIds.has(run.job)), ...live]
    .filter((run) => run.devices.length > 0)
    .sort((a, b) => a.started_usec - b.started_usec);
}

/** Gives each run that shared the device the first band of the lane that was free when it started. */
function stack(runs) {
  let present = [];
  return runs.map((run) => {
    const height = run.share ?? 1;
    let top = 0;
    present = present.filter((other) => (other.run.ended_usec ?? Infinity) > run.started_usec);
    for (const other of present.sort((a, b) => a.top - b.top))
      if (other.top < top + height - 1e-6) top = Math.max(top, other.top + other.height);
    present.push({ run, top: Math.min(top, 1 - height), height });
    return present.at(-1);
  });
}

function runBlock({ run, top, height }, axis) {
  const end = run.ended_usec ?? axis.now;
  const what = [run.user, `job ${run.job}`, run.name, run.queue, run.share < 1 && `share ${number(run.share)}`];
  const when = [`from ${moment(run.started_usec, axis.now)} for ${duration(end - run.started_usec)}`, run.state];
  const hasRoom = height > 0.45 && axis.part(end) - axis.part(run.started_usec) > LABELLED;
  const style = { ...axis.place(run.started_usec, end), top: percent(top), height: percent(height) };

  return el("span.run",
    { class: `${colourOf(run.user)} ${height < 1 ? "partial" : ""}`, style, title: [...what, ...when].filter(Boolean).join(" · ") },
    hasRoom && [el("b", {}, run.user), " ", el("bdi", {}, run.name)]);
}

const bookingBlock = ({ user, starts_usec: from, ends_usec: to }, axis) =>
  el("span.run.booked",
    { class: colourOf(user), style: axis.place(from, to), title: `Booked by ${user} from ${moment(from, axis.now)} for ${duration(to - from)}` },
    el("b", {}, user), " ", el("bdi", {}, "booked"));

function newAxis({ devices, hours, now_usec: now }) {
  const horizon = now + FUTURE * hours * HOUR;
  const isBooked = devices.some(({ bookings }) => bookings.some((booking) => booking.starts_usec < horizon));
  const [from, to] = [now - hours * HOUR, isBooked ? horizon : now];
  const part = (usec) => Math.min(Math.max((usec - from) / (to - from), 0), 1);
  const place = (start, end) => ({ left: percent(part(start)), right: percent(1 - part(end)) });
  return { from, to, now, part, place };
}

/** At round local times. */
function ticks(axis, hours) {
  const date = new Date(axis.from / 1000);
  const marks = [];

  for (date.setHours(0, 0, 0, 0); date * 1000 < axis.to; date.setMinutes(date.getMinutes() + TICK_MINUTES[hours])) {
    const usec = date * 1000;
    const part = axis.part(usec);
    const hasRoom = part > 0.02 && part < 0.98 && Math.abs(part - axis.part(axis.now)) > 0.08;
    if (usec > axis.from) marks.push([usec, hasRoom && (TICK_MINUTES[hours] * MINUTE < 24 * HOUR ? clock(usec) : day(usec))]);
  }
  const mark = (usec, text, kind) => el("span.tick", { class: kind, style: { left: percent(axis.part(usec)) } }, el("span", {}, text));
  return [marks.map(([usec, text]) => mark(usec, text)), mark(axis.now, "now", "now")];
}

/** Also the timeline's summary for those who cannot see it. */
function legend(runs, axis) {
  const held = new Map();
  for (const run of runs) {
    const usec = (run.ended_usec ?? axis.now) - Math.max(run.started_usec, axis.from);
    held.set(run.user, (held.get(run.user) ?? 0) + usec * run.devices.length * (run.share ?? 1));
  }
  return el("ul.legend", { "aria-label": "Device-hours by user" },
    [...held].sort((a, b) => b[1] - a[1]).map(([user, usec]) =>
      el("li", {}, person(user), usec < HOUR ? duration(usec) : `${number(usec / HOUR, 1)}h`)));
}

export function timeline(overview) {
  const { devices, hours } = overview;
  const axis = newAxis(overview);
  const runs = runsOf(overview);
  const isThin = devices.length > ROOMY_LANES_MAX;
  const knownFrom = overview.more_runs ? overview.runs.at(-1).started_usec : axis.from;

  if (overview.runs_problem) return empty(`The history cannot be shown now: ${overview.runs_problem}.`);
  if (runs.length === 0 && axis.to === axis.now && !overview.more_runs)
    return empty(`No job has held a device in the last ${duration(hours * HOUR)}.`);

  const runsByDevice = new Map(devices.map((device) => [device.id, []]));
  for (const run of runs) for (const id of run.devices) runsByDevice.get(id)?.push(run);
  const lane = (device, i) =>
    el("div.lane", { "data-device": device.name },
      el("span.clip", {}, (!isThin || i % THIN_LANES_PER_LABEL === 0) && device.name),
      el("div", {},
        stack(runsByDevice.get(device.id)).map((band) => runBlock(band, axis)),
        device.bookings.filter((booking) => booking.starts_usec < axis.to && booking.starts_usec > axis.now)
          .map((booking) => bookingBlock(booking, axis))));

  return [
    el("div.lanes", { class: isThin ? "thin" : "", role: "img", "aria-label": "Each device's holders over time" },
      el("div.axis", {},
        ticks(axis, hours),
        knownFrom > axis.from && el("span.unknown", { style: axis.place(axis.from, knownFrom) })),
      devices.map(lane)),
    legend(runs, axis),
    overview.more_runs && el("p.quiet", {},
      `Only the newest ${number(overview.runs.length)} runs are drawn and counted, so the hatched part is incomplete. `,
      el("code", {}, "allot report"), " counts them all."),
  ];
}
