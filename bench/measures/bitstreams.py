"""What a bitstream adds to a job, and that the daemon programs cards just as the simulation says."""

import os
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cards
from figures import KERNEL, Figures, Row
from rig import AOCL_TOOL, Command, require
from systems.allot import Allot

from measures.jobs import finished_jobs
from measures.plan import FULL, Plan

_CARD_IDS = [f"acl{i}" for i in range(cards.CARDS)]
# So long that the clock, which the simulation does not share, decides nothing.
_REORDER_SECONDS = 10**8


class _Cards(Allot):
    """Has `aocl` cards as well, and a stand-in tool that notes each programming."""

    def write_config(self) -> None:
        (self.folder / "aocl").write_text(AOCL_TOOL)
        (self.folder / "aocl").chmod(0o755)
        listed = ",".join(f"{card}/121:{i}" for i, card in enumerate(_CARD_IDS))
        self.machine.configure(
            8,
            extra=f"  - {{plugin: aocl, tool: ./aocl, cards: '{listed}'}}\nresources: {{vcores: 16}}\n"
            f"queues: {{default: {{reorder: {_REORDER_SECONDS}s}}}}\n",
        )

    def card_command(self, verb: str, bitstream: Path | None, job: Command) -> Command:
        flags = ["--bitstream", str(bitstream)] if bitstream else []
        return self.command(verb, "-r", "fpga=1", *flags, "--", *job)

    def set_cards(self, verb: str) -> None:
        self.time([self.command(verb, card) for card in _CARD_IDS])

    def new_bitstream(self, name: str, size: int) -> Path:
        with (path := self.folder / f"{name}.aocx").open("wb") as file:
            file.write(name.encode().ljust(40) + os.urandom(size - 40))
            os.fsync(file.fileno())
        return path

    def programmings(self) -> int:
        return (self.folder / "programmed").read_text().count("\n")


def _time_known(system: _Cards, size: int, plan: Plan, figures: Figures) -> None:
    small, large = system.new_bitstream("small", 1000), system.new_bitstream("large", size)
    system.time([system.card_command("run", path, ["/bin/true"]) for path in (small, large)])
    for row, path in plan.turns([(Row.CARD_RUN, None), (Row.CARD_RUN_LOADED, large)], per_round=5):
        timing = system.time([system.card_command("run", path, system.stamps.job())] * plan.repeats)
        finished_jobs(system, plan.repeats)
        figures.add(row, Allot.name, timing.msec)
    require(system.programmings() == 2, "a card was programmed with what it already held")

    system.set_cards("drain")
    submits = [(Row.CARD_SUBMIT, None), (Row.CARD_SUBMIT_SMALL, small), (Row.CARD_SUBMIT_LARGE, large)]
    for row, path in plan.turns(submits, per_round=10):
        timing = system.time([system.card_command("submit", path, ["/bin/true"])] * (plan.repeats // 2))
        figures.add(row, Allot.name, timing.msec)


def _time_new(system: _Cards, size: int, figures: Figures) -> None:
    path, copy = system.new_bitstream("new", size), system.folder / "copy"
    submit = [system.card_command("submit", path, ["/bin/true"])]
    figures.add(Row.CARD_SUBMIT_NEW, Allot.name, system.time(submit).msec)
    by_hand = ["/bin/sh", "-c", 'sha256sum "$0" && cp "$0" "$1" && sync "$1"', str(path), str(copy)]
    figures.add(Row.CARD_COPY, KERNEL, system.time([by_hand]).msec)
    copy.unlink()

    # A submit must be written to the disk that the copy is keeping busy.
    probes = [system.card_command("submit", None, ["/bin/true"])] * 20
    path.touch()
    with ThreadPoolExecutor() as pool:
        intake = pool.submit(system.time, submit)
        during = system.time(probes).msec
        while not intake.done():
            during += system.time(probes).msec
        intake.result()
    figures.add(Row.STALL_COPYING, Allot.name, [max(during)])
    figures.add(Row.STALL_IDLE, Allot.name, [max(system.time(probes[:1] * len(during)).msec)])


def bitstreams(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    system = _Cards(cleanup)
    size = 200_000_000 * plan.burst // FULL.burst
    _time_known(system, size, plan, figures)
    for _ in range(plan.rounds):
        _time_new(system, size, figures)


def lockstep(plan: Plan, _figures: Figures, cleanup: ExitStack) -> None:
    """Ends real jobs in the order in which the simulated ones end, so the counts must be equal."""
    workload = cards.Workload(reorder_seconds=_REORDER_SECONDS)
    jobs = workload.draw(2 * plan.burst, seed=0)
    simulated = cards.under_allot(workload, jobs)

    system = _Cards(cleanup)
    # The scheduler counts starts, and has already seen the job that checks confinement.
    system.machine.stop()
    with system.cgroup.entered():
        system.machine.start()
    paths = [system.new_bitstream(f"image{i}", 1000) for i in range(cards.BITSTREAMS)]
    for name in ("started", *range(len(jobs))):
        os.mkfifo(system.folder / f"{name}.fifo")
    started = cleanup.enter_context((system.folder / "started.fifo").open("r+b", buffering=0))
    script = 'echo "$0" $(cat "$ALLOT_DEVICES.holds") > started.fifo; exec cat "$0.fifo"'
    system.set_cards("drain")
    system.time(
        [
            system.card_command("submit", paths[job.bitstream], ["/bin/sh", "-c", script, str(index)])
            for index, job in enumerate(jobs)
        ]
    )
    system.set_cards("resume")

    seen: dict[int, str] = {}
    for n_ended, (index, _, _) in enumerate(simulated):
        while len(seen) < min(len(jobs), n_ended + cards.CARDS):
            require(select.select([started], [], [], 60)[0], "a free card was given no job")
            number, found = started.readline().decode().split()
            seen[int(number)] = found
        require(index in seen, f"after {n_ended} jobs, the daemon's order is not the simulation's")
        require(seen[index] == paths[jobs[index].bitstream].stem, "a job's card lacked its bitstream")
        (system.folder / f"{index}.fifo").write_text("")
    system.await_success()
    real, expected = system.programmings(), cards.programmings(simulated)
    require(real == expected, f"the daemon programmed {real} times, and the simulation {expected}")
