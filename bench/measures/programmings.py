"""How often cards are programmed under allot and under YARN's rule, and what that does to the waits."""

import statistics
from contextlib import ExitStack

import cards
from cards import Workload
from figures import YARN_RULE, Figures, Row
from systems.allot import Allot

from measures.plan import Plan

WORKLOADS = {
    Row.PROGRAMMINGS: Workload(),
    Row.PROGRAMMINGS_FLAT: Workload(exponent=0.7),
    Row.PROGRAMMINGS_STEEP: Workload(exponent=1.3),
    Row.PROGRAMMINGS_USERS: Workload(users=5),
    Row.PROGRAMMINGS_FAIR: Workload(users=5, order="fair"),
    Row.PROGRAMMINGS_10_S: Workload(job_seconds=10),
    Row.PROGRAMMINGS_3_MIN: Workload(job_seconds=180),
    Row.PROGRAMMINGS_10_MIN: Workload(job_seconds=600),
    Row.PROGRAMMINGS_PATIENT: Workload(job_seconds=600, reorder_seconds=3600),
}
_JOBS = 2000
_MSEC_PER_MINUTE = 60_000


def programmings(plan: Plan, figures: Figures, _cleanup: ExitStack) -> None:
    worst_delay = 0.0
    for row, workload in WORKLOADS.items():
        for seed in range(2 * plan.rounds - 1):
            jobs = workload.draw(_JOBS, seed)
            outcomes = {
                Allot.name: cards.under_allot(workload, jobs),
                YARN_RULE: cards.under_yarn(workload, jobs),
            }
            delay = cards.longest_delay_msec(*outcomes.values()) / _MSEC_PER_MINUTE
            # A fair queue is not meant to keep the order of arrival.
            if workload.order == "fifo" and workload.reorder_seconds is None:
                worst_delay = max(worst_delay, delay)
            for system, starts in outcomes.items():
                figures.add(row, system, [cards.programmings(starts)])
                if row is Row.PROGRAMMINGS:
                    waits = [start.msec / _MSEC_PER_MINUTE for start in starts]
                    figures.add(Row.CARDS_MEAN_WAIT, system, [statistics.mean(waits)])
                    figures.add(Row.CARDS_LONGEST_WAIT, system, [max(waits)])
            if row is Row.PROGRAMMINGS:
                figures.add(Row.CARDS_DELAY, Allot.name, [delay])
    figures.add(Row.CARDS_WORST_DELAY, Allot.name, [worst_delay])
