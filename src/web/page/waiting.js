// The oldest waiting jobs, each with the scheduler's own reason.
import { el } from "./dom.js";
import { amounts, count, duration, empty, isBasic, jobTitle, number, person, resourceLabel } from "./format.js";

function request({ resources, share }) {
  const wanted = Object.entries({ ...resources, ...(share && { gpu: share }) });
  const devices = wanted.filter(([resource]) => !isBasic(resource));
  return (devices.length > 0 ? devices : wanted)
    .map(([resource, amount]) => `${amounts(resource, amount)} ${resourceLabel(resource)}`)
    .join(", ");
}

const progress = ({ total, waiting, failed }) =>
  `${number(waiting)} of ${count(total, "task")} to start${failed ? `, ${number(failed)} failed` : ""}`;

function row(job, now) {
  const facts = [`job ${job.id}`, job.queue || job.pool, request(job), job.tasks && progress(job.tasks)];
  return el("li", { "data-job": job.id },
    el("div.line", {},
      person(job.user),
      el("bdi.clip", { title: jobTitle(job) }, jobTitle(job)),
      el("span.quiet.age", { title: "How long it has waited" }, duration(now - job.submitted_usec))),
    el("div.quiet", {}, facts.filter(Boolean).join(" · ")),
    el("div.reason", {}, job.reason));
}

export function waiting({ waiting, queues: [root], now_usec: now }) {
  const rest = root.waiting - waiting.length;

  if (waiting.length === 0) return empty("Nothing is waiting.");
  return [
    el("ol.jobs", { tabindex: 0, "aria-label": "Waiting jobs" }, waiting.map((job) => row(job, now))),
    rest > 0 && el("p.quiet", {}, `And ${number(rest)} more; see `, el("code", {}, "allot ps"), "."),
  ];
}
