// Fetches the overview while the page is visible, and hands it to each section.
import { devices } from "./devices.js";
import { el, render } from "./dom.js";
import { amounts, isBasic, moment, number, resourceLabel } from "./format.js";
import { queues } from "./queues.js";
import { timeline } from "./timeline.js";
import { waiting } from "./waiting.js";

const REFRESH_MSEC = 2000;
const PATIENCE_MSEC = 10000;

const fill = (id, ...content) => render(document.getElementById(id), content);
const notice = (...text) => el("p.notice", {}, text);
const total = (label, text) => el("div", {}, el("dt", {}, label), el("dd", {}, text));

let shownUsec;
let timer;
let latestRequest;

function totals({ resources, queues: [root] }) {
  const label = ({ name, pool }) => resourceLabel(name) + (pool ? ` (${pool})` : "");
  return [
    [...resources].sort((a, b) => isBasic(a.name) - isBasic(b.name))
      .map((resource) => total(label(resource), amounts(resource.name, resource.used, resource.total))),
    total("running", number(root.running)),
    total("waiting", number(root.waiting)),
  ];
}

function show(overview) {
  shownUsec = overview.now_usec;
  document.title = `${overview.host} · allot`;
  document.body.dataset.link = "live";
  document.querySelector("main").hidden = false;
  fill("host", overview.host);
  fill("pulse", "Live");
  fill("totals", totals(overview));
  fill("version", `allot ${overview.version} · isolation ${overview.isolation}`);
  fill("notices",
    overview.plugins.filter((plugin) => plugin.state === "failed")
      .map((plugin) => notice(el("b", {}, `The ${plugin.name} plugin has failed: `), plugin.reason)));
  for (const [id, section] of Object.entries({ devices, timeline, queues, waiting })) fill(id, section(overview));
}

function showOutage(headline, detail) {
  document.body.dataset.link = "down";
  fill("pulse", "Not live");
  fill("notices",
    notice(el("b", {}, headline), ` ${detail} `,
      shownUsec && `This is how things stood at ${moment(shownUsec, Date.now() * 1000)}. `, "Trying again."));
}

/** Returns what to do about the answer. */
async function ask() {
  const hours = document.querySelector("#span :checked").value;
  try {
    const response = await fetch(`overview.json?hours=${hours}`, { signal: AbortSignal.timeout(PATIENCE_MSEC) });
    if (response.ok) return show.bind(null, await response.json());
    if (response.status !== 503) return () => showOutage(`The server answered ${response.status}.`, "");
    const cause = (await response.text()).trim();
    return () => showOutage("The daemon is down:", `${cause}. Running jobs carry on.`);
  } catch {
    return () => showOutage("allot web cannot be reached.", "");
  }
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden && latestRequest) return;

  const request = (latestRequest = ask());
  const act = await request;
  if (request !== latestRequest) return;
  timer = setTimeout(refresh, REFRESH_MSEC);
  act();
}

document.addEventListener("visibilitychange", refresh);
document.getElementById("span").addEventListener("change", refresh);
refresh();
