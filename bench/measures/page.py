"""How long `allot web` takes to answer, beside a long queue and a long history."""

import json
import time
from contextlib import ExitStack

from figures import Figures, Row
from rig import Machine, Web, require
from systems.allot import Allot
from systems.system import GPUS

from measures.history import Veteran
from measures.plan import Plan

# Longer than the server reuses the daemon's answers, so that each request pays for its own.
_PAUSE_SECONDS = 0.55
_FEW = 10


def _timed(web: Web, path: str) -> tuple[float, str]:
    start = time.perf_counter()
    response = web.request(path)
    msec = 1000 * (time.perf_counter() - start)
    require(response.status == 200, f"{path} gave: {response.text}")
    return msec, response.text


def _measure(machine: Machine, waiting: int, rows: tuple[Row, Row], plan: Plan, figures: Figures) -> None:
    with Web(machine) as web:
        for _ in range(3 * plan.rounds):
            time.sleep(_PAUSE_SECONDS)
            msec, text = _timed(web, "/overview.json?hours=168")
            overview = json.loads(text)
            require(len(overview["devices"]) == GPUS and overview["runs"], "the page's data is incomplete")
            require(len(overview["waiting"]) == min(waiting, 50), "the page lists the wrong waiting jobs")
            figures.add(rows[0], Allot.name, [msec])

            msec, text = _timed(web, "/metrics")
            require(f'allot_jobs{{state="waiting"}} {waiting}\n' in text, "the metrics miscount waiting jobs")
            figures.add(rows[1], Allot.name, [msec])


def page(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    # The gate opens last, when no daemon is left to start the waiting jobs.
    with ExitStack() as gate, ExitStack() as queued:
        system = Allot(queued)
        submit = system.submit_command(system.stamps.job())
        gate.enter_context(system.all_gpus_held())
        system.time([submit] * _FEW)
        _measure(system.machine, _FEW, (Row.PAGE_SHORT, Row.METRICS_SHORT), plan, figures)
        system.time([submit] * (plan.depth - _FEW))
        _measure(system.machine, plan.depth, (Row.PAGE_LONG, Row.METRICS_LONG), plan, figures)

    _measure(Veteran(cleanup, plan.finished).machine, 0, (Row.PAGE_AGED, Row.METRICS_AGED), plan, figures)
