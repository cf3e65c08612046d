"""One frame of `allot top`, from the program's start to its end."""

from contextlib import ExitStack

from aged import GPUS
from figures import Figures, Row
from rig import require, submit_each
from systems.allot import Allot

from measures.history import Veteran
from measures.plan import Plan

_FEW = 10


def top(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    cases = [
        (Veteran(cleanup, _FEW), _FEW, Row.TOP_SHORT),
        (Veteran(cleanup, _FEW), plan.depth, Row.TOP_LONG),
        (Veteran(cleanup, plan.finished), _FEW, Row.TOP_AGED),
    ]
    for veteran, waiting, _ in cases:
        # The first has every GPU, and the others wait for it.
        jobs = submit_each(
            veteran.machine, [{"queue": "default", "resources": {"gpu": GPUS}}] * (waiting + 1)
        )
        veteran.machine.await_state(jobs[0], "running")
    for veteran, waiting, row in plan.turns(cases):
        timing = veteran.time([[str(veteran.machine.prefix / "bin/allot"), "top", "--once"]] * plan.repeats)
        counts = f" 1 running  {waiting} waiting "
        require(timing.output.count(counts) == plan.repeats, "allot top miscounted the jobs")
        figures.add(row, Allot.name, timing.msec)
