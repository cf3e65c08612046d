"""What a job costs from the command line: alone, in a burst, and between two holders of the same GPUs."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise

from figures import Figures, Row
from rig import require
from systems.system import GPUS, System
from timing import Span, Timing

from measures.plan import Plan

_WARM_UP_JOBS = 5


def warm_up(system: System) -> None:
    system.time([system.run_command(system.stamps.job())] * _WARM_UP_JOBS)
    finished_jobs(system, _WARM_UP_JOBS)


def _start_warm(kinds: Sequence[type[System]], cleanup: ExitStack) -> list[System]:
    systems = [kind(cleanup) for kind in kinds]
    for system in systems:
        warm_up(system)
    return systems


def finished_jobs(system: System, count: int) -> list[Span]:
    """The stamps come first, since asking a system whether it is done would slow it."""
    jobs = system.stamps.take(count)
    system.await_success()
    return jobs


def jobs_per_second(system: System, submissions: Timing) -> float:
    """From the start of the first submission to the last instruction of the last job."""
    jobs = finished_jobs(system, len(submissions.spans))
    whole = Span(submissions.spans[0].start_nsec, max(job.end_nsec for job in jobs))
    return 1000 * len(jobs) / whole.msec


def blocking(kinds: Sequence[type[System]], plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    for system in plan.turns(_start_warm(kinds, cleanup), per_round=5):
        timing = system.time([system.run_command(system.stamps.job())] * plan.repeats)
        finished_jobs(system, plan.repeats)
        figures.add(Row.BLOCKING, system.name, timing.msec)
        figures.add(Row.BLOCKING_P99, system.name, timing.msec)


def burst(kinds: Sequence[type[System]], plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    for system in plan.turns(_start_warm(kinds, cleanup)):
        submissions = system.time([system.submit_command(system.stamps.job())] * plan.burst)
        figures.add(Row.BURST, system.name, [jobs_per_second(system, submissions)])


def _handover_msec(system: System, count: int, job_msec: int) -> list[float]:
    with system.all_gpus_held():
        system.time([system.submit_command(system.stamps.job(job_msec), GPUS)] * count)
    jobs = finished_jobs(system, count)
    gaps = [Span(earlier.end_nsec, later.start_nsec).msec for earlier, later in pairwise(jobs)]
    require(min(gaps) > 0, f"{system.name} ran two jobs on the same GPUs at once")
    return gaps


def handover(kinds: Sequence[type[System]], plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    """A job that lasts lets a system prepare the next one meanwhile, and an instant one does not."""
    for system in plan.turns(_start_warm(kinds, cleanup), per_round=2):
        figures.add(Row.HANDOVER, system.name, _handover_msec(system, plan.repeats, 0))
        figures.add(Row.HANDOVER_AFTER_WORK, system.name, _handover_msec(system, plan.repeats // 2, 10))
