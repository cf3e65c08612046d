// The queue tree. A whole bar is the machine, as in `allot queues`.
import { el } from "./dom.js";
import { amounts, isBasic, number, percent, resourceLabel } from "./format.js";

const PARTS = { within: "in use", borrowed: "borrowed", owed: "guaranteed", open: "may borrow" };

/** The first kind of device, and any other that it uses or has a share of. Vcores and memory only when it
 * has used up a share of them, or there are no devices. */
function resourcesOf(queue, root) {
  const all = Object.keys(root.maximum).filter((name) => root.maximum[name] > 0);
  const first = all.find((name) => !isBasic(name));
  const shareOf = (name) => [queue.guarantee[name], queue.maximum[name]].find((limit) => limit > 0 && limit < root.maximum[name]);
  const matters = (name) =>
    isBasic(name) ? queue.used[name] >= shareOf(name) : name === first || queue === root || queue.used[name] || shareOf(name);
  return first ? all.filter(matters).sort((a, b) => isBasic(a) - isBasic(b)) : all;
}

function bar(queue, resource, total) {
  const [used, guarantee, maximum] = [queue.used, queue.guarantee, queue.maximum].map((of) => of[resource] ?? 0);
  const sizes = {
    within: Math.min(used, guarantee),
    borrowed: used - guarantee,
    owed: guarantee - used,
    open: maximum - Math.max(used, guarantee),
  };
  const [inUse, guaranteed, most] = [used, guarantee, maximum].map((amount) => amounts(resource, amount));
  const label = `${resourceLabel(resource)}: ${inUse} in use, ${guaranteed} guaranteed, at most ${most}`;

  return [
    el("span.bar", { role: "img", "aria-label": label, title: label },
      Object.entries(sizes).map(([part, size]) => el("span", { class: part, style: { width: percent(size / total) } }))),
    el("span.amount", {}, amounts(resource, used, guarantee), " ", el("span.quiet", {}, resourceLabel(resource))),
  ];
}

function row(queue, root) {
  // A draining queue hangs from the root, whatever its path once was.
  const steps = queue.state === "draining" ? queue.path.split(/(?<=^root)\./) : queue.path.split(".");
  const jobs = (many) => el("td.figure", { class: many ? "" : "quiet" }, number(many));

  return el("tr", { "data-queue": queue.path },
    el("th", { scope: "row", title: queue.path, style: { "--depth": steps.length - 1 } },
      steps.at(-1), queue.state !== "running" && [" ", el("span.tag", {}, queue.state)]),
    el("td", {},
      el("div.bars", {}, resourcesOf(queue, root).map((resource) => bar(queue, resource, root.maximum[resource])))),
    jobs(queue.running),
    jobs(queue.waiting));
}

export function queues({ queues }) {
  const heading = (text, kind) => el("th", { scope: "col", class: kind }, text);
  return [
    el("table", {},
      el("thead", {},
        el("tr", {}, heading("Queue"), heading("In use / guarantee"), heading("Running", "figure"), heading("Waiting", "figure"))),
      el("tbody", {}, queues.map((queue) => row(queue, queues[0])))),
    el("ul.legend", { "aria-hidden": true },
      Object.entries(PARTS).map(([part, text]) => el("li", {}, el("span.swatch", { class: part }), text))),
  ];
}
