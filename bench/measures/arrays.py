"""What an array costs: to be accepted, whatever its size, and for each task."""

from contextlib import ExitStack

from figures import Figures, Row
from rig import Command
from systems.allot import Allot
from timing import Span

from measures.jobs import finished_jobs, warm_up
from measures.plan import Plan

_SIZES = ((Row.ARRAY_SMALL, 10), (Row.ARRAY_LARGE, 1_000_000))


def _submit(allot: Allot, tasks: int) -> Command:
    return allot.command("submit", "-g", "1", "--array", f"1-{tasks}", "--", *allot.stamps.job())


def _tasks_per_second(allot: Allot, tasks: int) -> float:
    (submission,) = allot.time([_submit(allot, tasks)]).spans
    last_nsec = max(task.end_nsec for task in finished_jobs(allot, tasks))
    return 1000 * tasks / Span(submission.start_nsec, last_nsec).msec


def arrays(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    allot = Allot(cleanup)
    warm_up(allot)
    for _ in range(plan.rounds):
        figures.add(Row.ARRAY_RATE, allot.name, [_tasks_per_second(allot, plan.burst)])

    with allot.all_gpus_held():
        for row, tasks in plan.turns(_SIZES):
            figures.add(row, allot.name, allot.time([_submit(allot, tasks)] * plan.repeats).msec)
        allot.time([allot.command("cancel", "--state", "waiting")])
