"""Two months of Microsoft's Philly cluster through `allot simulate`: its speed, and the jobs' waits.

No job has a time limit, so the scheduler learns nothing of their durations.
"""

import csv
import json
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from figures import Figures, Row
from rig import BUILD, SHARED_DATA, require
from systems.allot import Allot
from timing import output_of

from measures.plan import Plan

_TRACE = SHARED_DATA / "traces/philly-2017-sep-oct.csv"
_GPUS = 620
_COPIES = 10

Job = dict[str, str]


def _guarantees(jobs: list[Job]) -> dict[str, int]:
    """In proportion to GPU-hours, but enough for each queue's largest job, and adding up to the machine."""
    work: dict[str, float] = defaultdict(float)
    gpus: dict[str, int] = defaultdict(int)
    for job in jobs:
        work[job["cluster"]] += float(job["gpu_time"])
        gpus[job["cluster"]] = max(gpus[job["cluster"]], int(job["num_gpus"]))
    # Sainte-Laguë's method, starting from those floors.
    while sum(gpus.values()) < _GPUS:
        gpus[max(gpus, key=lambda queue: work[queue] / (gpus[queue] + 0.5))] += 1
    return gpus


def _write_tenfold(jobs: list[Job], path: Path) -> None:
    """The copies follow one another with no pause, so each inherits the backlog of the last."""
    times = [datetime.fromisoformat(job["timestamp"]) for job in jobs]
    period = max(times) - min(times) + timedelta(seconds=1)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, jobs[0].keys())
        writer.writeheader()
        for copy in range(_COPIES):
            writer.writerows(
                job | {"timestamp": when + copy * period} for job, when in zip(jobs, times, strict=True)
            )


def _simulate(folder: Path, config: dict[str, Any], trace: Path, count: int) -> tuple[float, Any]:
    """The seconds that it took, and its totals."""
    config_path = folder / "config.yaml"
    config_path.write_text(json.dumps(config))
    command = [f"{BUILD}/stage/bin/allot", "simulate", "--json", "--config", str(config_path)]
    start = time.perf_counter()
    output = output_of([*command, "-r", f"gpu={_GPUS}", str(trace)])
    seconds = time.perf_counter() - start
    total = json.loads(output)["total"]
    ran = total["jobs"] - total["refused"] - total["never_started"] - total["timed_out"]
    require(ran == count, f"only {ran} of {count} simulated jobs ran: {total['first_reason']}")
    return seconds, total


def philly(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    if not _TRACE.exists():
        print(f"philly: skipped, since there is no {_TRACE}", file=sys.stderr)
        return

    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="allot-bench-")))
    jobs = list(csv.DictReader(_TRACE.read_text().splitlines()))
    owned = {queue: {"gpu": gpus} for queue, gpus in _guarantees(jobs).items()}
    partitions = {"queues": {queue: {"capacity": gpus, "maximum": gpus} for queue, gpus in owned.items()}}
    lending: dict[str, Any] = {"queues": {queue: {"capacity": gpus} for queue, gpus in owned.items()}}
    preempting: dict[str, Any] = lending | {"preemption": {"grace": "30s"}}

    configs: dict[Row, dict[str, Any]] = {
        Row.WAIT_PARTITIONS: partitions,
        Row.WAIT_FIFO: {},
        Row.WAIT_QUEUES: lending,
        Row.WAIT_PREEMPTING: preempting,
    }
    for row, config in configs.items():
        _, total = _simulate(folder, config, _TRACE, len(jobs))
        figures.add(row, Allot.name, [total["wait_seconds"]["mean"] / 3600])
        if config is preempting:
            used, lost = total["use"]["gpu"]["hours"], total["use"]["gpu"]["lost_hours"]
            figures.add(Row.PREEMPTIONS, Allot.name, [total["preemptions"]])
            figures.add(Row.WORK_LOST, Allot.name, [100 * lost / (used - lost)])

    tenfold = folder / "tenfold.csv"
    _write_tenfold(jobs, tenfold)
    timed = (
        (Row.REPLAY, lending, _TRACE, 1),
        (Row.REPLAY_PREEMPTING, preempting, _TRACE, 1),
        (Row.REPLAY_TENFOLD, lending, tenfold, _COPIES),
        (Row.REPLAY_TENFOLD_PREEMPTING, preempting, tenfold, _COPIES),
    )
    for row, config, trace, copies in plan.turns(timed):
        figures.add(row, Allot.name, [_simulate(folder, config, trace, copies * len(jobs))[0]])
