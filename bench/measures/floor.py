"""What the kernel alone takes for the work that no job system can avoid."""

from contextlib import ExitStack

from figures import KERNEL, Figures, Row
from scratch import Scratch
from timing import program

from measures.plan import Plan


def floor(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    count = 2 * plan.repeats
    for scratch in plan.turns([Scratch(cleanup)]):
        job = scratch.stamps.job()
        confine = [program("floor"), "confine", str(count), str(scratch.cgroup.path / "job"), *job]
        sync = [program("floor"), "sync", str(count), "record"]
        figures.add(Row.FLOOR_SPAWN, KERNEL, scratch.time([job] * count).msec)
        figures.add(Row.FLOOR_CONFINED, KERNEL, scratch.run_timer(confine).msec)
        figures.add(Row.FLOOR_SYNC, KERNEL, scratch.run_timer(sync).msec)
        scratch.stamps.take(2 * count)
