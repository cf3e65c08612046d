"""Whether the scheduler slows down as more jobs wait. It runs alone, with no daemon."""

from contextlib import ExitStack

from figures import Figures, Row
from systems.allot import Allot
from timing import output_of, program

from measures.plan import Plan

_SETUPS = {
    ("flat", "keep"): (Row.FLAT_FEW, Row.FLAT_MANY),
    ("flat", "preempt"): (Row.FLAT_PREEMPTING_FEW, Row.FLAT_PREEMPTING_MANY),
    ("nested", "keep"): (Row.NESTED_FEW, Row.NESTED_MANY),
    ("nested", "preempt"): (Row.NESTED_PREEMPTING_FEW, Row.NESTED_PREEMPTING_MANY),
}


def choosing(plan: Plan, figures: Figures, _cleanup: ExitStack) -> None:
    for setup, (few, many) in _SETUPS.items():
        for row, waiting in plan.turns([(few, 1000), (many, 100_000)]):
            nsec = output_of([program("time-scheduler"), *setup, str(waiting), str(2 * plan.burst)])
            figures.add(row, Allot.name, [int(nsec) / 1000])
