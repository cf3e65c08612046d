// A tile for each device. Past a few rows of them, each is a small cell that opens into its tile.
import { el } from "./dom.js";
import { colourOf, count, duration, empty, jobTitle, memory, moment, number, percent, person } from "./format.js";

const TILES_MAX = 32;
const LINES_MAX = 3;

function meter(label, part, text) {
  return el("div.meter", {},
    el("dt", {}, label),
    el("dd.track", { "aria-hidden": true }, el("span", { style: { width: percent(part) } })),
    el("dd", {}, text));
}

/** A reading that is not known is left out, never shown as zero. */
function meters({ readings: { utilization, memory_used: used }, memory: total }) {
  if (utilization === undefined && used === undefined) return null;
  return el("dl.meters", {},
    utilization !== undefined && meter("Use", utilization / 100, `${number(utilization, 0)}%`),
    used !== undefined && meter("Memory", used / total, total > 0 ? memory(used, +total) : memory(used)));
}

function holderLine(holder, jobs, now) {
  const job = jobs.get(holder.job);
  const title = jobTitle(job);
  const limit = job?.time_limit_usec ? ` of ${duration(job.time_limit_usec)}` : "";
  return el("li", {},
    el("div.line", {},
      person(holder.user),
      holder.share < 1 && el("span.tag", { title: "Its share of the device" }, number(holder.share)),
      el("bdi.clip", { title }, title)),
    el("div.quiet", {}, `job ${holder.job}`, job?.array && ` · task ${job.task}`, job?.started_usec && ` · ${duration(now - job.started_usec)}${limit}`),
    job?.warning && el("div.trouble", {}, job.warning));
}

const outsiderLine = (process) =>
  el("li", {},
    el("div.line", {}, person(process.user), el("bdi.clip", { title: process.name }, process.name)),
    el("div.trouble", {}, `outside allot · pid ${process.pid}`, process.memory && ` · ${memory(process.memory)}`));

const bookingLine = (booking, now) =>
  el("li.quiet.booking", {}, "Booked by ", el("bdi", {}, booking.user),
    `, ${moment(booking.starts_usec, now)}–${moment(booking.ends_usec, booking.starts_usec)}`);

function some(items, noun, line) {
  const rest = items.length - LINES_MAX;
  return [items.slice(0, LINES_MAX).map(line), rest > 0 && el("li.quiet", {}, `and ${count(rest, `more ${noun}`)}`)];
}

/** Who has how much of it. */
const strip = (device) =>
  el("span.strip", { "aria-hidden": true },
    device.holders.map(({ user, share }) => el("span", { class: colourOf(user), style: { width: percent(share) } })));

function tile(device, jobs, now) {
  const { temperature, power } = device.readings;
  const model = [device.model, device.partition, device.pool && `${device.pool} pool`].filter(Boolean).join(" · ");
  const heat = [temperature !== undefined && `${number(temperature, 0)} °C`, power !== undefined && `${number(power, 0)} W`];
  const colour = device.holders.length === 1 ? colourOf(device.holders[0].user) : undefined;
  const isShared = device.state === "busy" && device.holders.some((holder) => holder.share < 1);

  return el("article.tile", { "data-device": device.name, "data-state": device.state, class: colour },
    strip(device),
    el("div.heading", {},
      el("h3.clip", { title: device.id }, device.name),
      el("span.state", {}, isShared ? "shared" : device.state)),
    el("div.heading.quiet", {},
      el("span.clip", { title: model }, model || device.resource),
      el("span.heat", {}, heat.filter(Boolean).join(" · "))),
    el("ul.holders", {},
      some(device.holders, "job", (holder) => holderLine(holder, jobs, now)),
      some(device.outsiders, "outsider", outsiderLine),
      device.reason && device.state !== "occupied" && el("li.trouble", {}, device.reason),
      device.bitstream && el("li.quiet.clip", { title: device.bitstream }, "Bitstream ", device.bitstream),
      some(device.bookings, "booking", (booking) => bookingLine(booking, now))),
    meters(device));
}

function cell(device, jobs, now) {
  const user = device.state === "busy" ? device.holders[0]?.user : undefined;
  const others = device.holders.length > 1 ? ` +${device.holders.length - 1}` : "";
  return el("details.cell", { "data-state": device.state },
    el("summary", {},
      strip(device),
      el("b.clip", {}, device.name),
      user ? el("bdi.clip.quiet", {}, user, others) : el("span.state", {}, device.state)),
    tile(device, jobs, now));
}

export function devices({ devices, running, now_usec: now }) {
  const jobs = new Map(running.map((job) => [job.id, job]));
  const [layout, draw] = devices.length > TILES_MAX ? ["cells", cell] : ["tiles", tile];

  if (devices.length === 0) return empty("No devices were found. ", el("code", {}, "allot doctor"), " says why.");
  return el("div", { class: layout }, devices.map((device) => draw(device, jobs, now)));
}
