"""What a long queue costs. Two instances, one with a long queue and one with none, take turns."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from figures import Figures, Row
from rig import require
from systems.allot import Allot
from systems.system import System

from measures.plan import Plan

_BATCH = 10


class Rows(NamedTuple):
    submit: Row
    cancel: Row
    show: Row
    why: Row
    devices: Row


_SHORT = Rows(Row.SUBMIT_SHORT, Row.CANCEL_SHORT, Row.SHOW_SHORT, Row.WHY_SHORT, Row.DEVICES_SHORT)
_LONG = Rows(Row.SUBMIT_LONG, Row.CANCEL_LONG, Row.SHOW_LONG, Row.WHY_LONG, Row.DEVICES_LONG)


def _time_batch(system: System, rows: Rows, figures: Figures) -> None:
    """Leaves the queue as long as it was."""
    submissions = system.time([system.submit_command(system.stamps.job())] * _BATCH)
    figures.add(rows.submit, system.name, submissions.msec)
    ids = submissions.output.split()
    require(len(set(ids)) == _BATCH, f"{system.name} gave these ids: {ids}")
    if isinstance(system, Allot):
        figures.add(rows.show, system.name, system.time([system.command("show", job) for job in ids]).msec)
        figures.add(rows.why, system.name, system.time([system.command("why", job) for job in ids]).msec)
        figures.add(rows.devices, system.name, system.time([system.command("devices")] * _BATCH).msec)
    figures.add(rows.cancel, system.name, system.time([system.cancel_command(job) for job in ids]).msec)


def _list_msec(system: System, depth: int) -> list[float]:
    listing = system.time([system.list_command()])
    require(listing.output.count("\n") > depth, f"{system.name} listed fewer than {depth} jobs")
    return listing.msec


def _restart_msec(allot: Allot) -> float:
    allot.machine.kill()
    with allot.cgroup.entered():
        start = time.perf_counter()
        allot.machine.start()
        return 1000 * (time.perf_counter() - start)


def _measure_long_queue(system: System, plan: Plan, figures: Figures) -> None:
    for _ in range(3 * plan.rounds):
        figures.add(Row.LIST_LONG, system.name, _list_msec(system, plan.depth))
    # After the listings, so that memory which they leave behind counts.
    figures.add(Row.RSS_LONG, system.name, [system.daemon_rss_mib()])
    figures.add(Row.PSS_LONG, system.name, [system.total_pss_mib()])
    if isinstance(system, Allot):
        figures.add(Row.RESTART_LONG, system.name, [_restart_msec(system) for _ in range(plan.rounds)])
        _list_msec(system, plan.depth)


def _measure(kind: type[System], plan: Plan, figures: Figures) -> None:
    # The gates open last, when no daemon is left to start the waiting jobs.
    with ExitStack() as gates, ExitStack() as cleanup:
        system = kind(cleanup)
        figures.add(Row.RSS_IDLE, system.name, [system.daemon_rss_mib()])
        figures.add(Row.PSS_IDLE, system.name, [system.total_pss_mib()])
        gates.enter_context(system.all_gpus_held())
        if not system.holds_long_queue:
            for _ in plan.turns([system], per_round=10):
                _time_batch(system, _SHORT, figures)
            return

        system.time([system.submit_command(system.stamps.job())] * plan.depth)
        # The twin goes before memory is read, since sharing pages with it would lower the PSS.
        with ExitStack() as twin_cleanup:
            twin = kind(twin_cleanup)
            gates.enter_context(twin.all_gpus_held())
            for contender, rows in plan.turns([(twin, _SHORT), (system, _LONG)], per_round=10):
                _time_batch(contender, rows, figures)
        _measure_long_queue(system, plan, figures)
        system.stamps.take(0)


def backlog(kinds: Sequence[type[System]], plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    for kind in kinds:
        _measure(kind, plan, figures)
