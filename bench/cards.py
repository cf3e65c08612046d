"""Backlogs of FPGA jobs, and what becomes of them under allot's scheduler and under YARN's rule."""

import heapq
import math
import random
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from rig import require
from timing import program

CARDS = 8
BITSTREAMS = 20


class Job(NamedTuple):
    user: int
    bitstream: int
    msec: int


class Start(NamedTuple):
    job: int
    msec: int  # when its command starts, after any programming
    programmed: bool


class Workload(NamedTuple):
    exponent: float = 1
    users: int = 1
    order: str = "fifo"
    job_seconds: float = 60  # the median
    programming_seconds: float = 20
    reorder_seconds: int | None = None

    def draw(self, count: int, seed: int) -> list[Job]:
        chance = random.Random(seed)
        popularity = [rank**-self.exponent for rank in range(1, BITSTREAMS + 1)]
        return [
            Job(
                chance.randrange(self.users),
                bitstream,
                round(1000 * chance.lognormvariate(math.log(self.job_seconds), 0.5)),
            )
            for bitstream in chance.choices(range(BITSTREAMS), popularity, k=count)
        ]


def under_allot(workload: Workload, jobs: Sequence[Job]) -> list[Start]:
    """In the order in which the jobs end."""
    settings = [CARDS, round(1000 * workload.programming_seconds), workload.order, workload.reorder_seconds]
    result = subprocess.run(
        [program("play-cards"), *(str(each) for each in settings if each is not None)],
        input="".join(f"{job.user} {job.bitstream} {job.msec}\n" for job in jobs),
        capture_output=True,
        text=True,
        timeout=600,
    )
    lines = map(str.split, result.stdout.splitlines())
    starts = [Start(int(job), int(msec), programmed == "1") for job, msec, programmed in lines]
    require(
        result.returncode == 0 and sorted(start.job for start in starts) == list(range(len(jobs))),
        f"play-cards did not start each job once: {result.stderr}",
    )
    return starts


def under_yarn(workload: Workload, jobs: Sequence[Job]) -> list[Start]:
    """In order of arrival: a free card that matches, or else the one that has been free for longest."""
    held: dict[int, int] = {}
    free = list(range(CARDS))
    busy: list[tuple[int, int]] = []
    starts: list[Start] = []
    now = 0
    for index, job in enumerate(jobs):
        while not free or (busy and busy[0][0] == now):
            now, freed = heapq.heappop(busy)
            free.append(freed)
        card = next((card for card in free if held.get(card) == job.bitstream), free[0])
        programmed = held.get(card) != job.bitstream
        starts.append(Start(index, now + programmed * round(1000 * workload.programming_seconds), programmed))
        held[card] = job.bitstream
        free.remove(card)
        heapq.heappush(busy, (starts[-1].msec + job.msec, card))
    return starts


def programmings(starts: Sequence[Start]) -> int:
    return sum(start.programmed for start in starts)


def longest_delay_msec(starts: Sequence[Start], baseline: Sequence[Start]) -> int:
    return max(own.msec - other.msec for own, other in zip(sorted(starts), sorted(baseline), strict=True))
