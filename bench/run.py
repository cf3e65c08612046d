#!/usr/bin/env python3
"""Measures allot beside task-spooler, Slurm and the kernel's floor, and prints Markdown tables.

It fails if a job did not run or was not confined, and never because of a time. It runs as root (through
sudo if need be), and measures the tree installed in $ALLOT_BUILD/stage (by default build/release/stage).
"""

import argparse
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace

from figures import Figures
from measures.arrays import arrays
from measures.backlog import backlog
from measures.bitstreams import bitstreams, lockstep
from measures.choosing import choosing
from measures.containers import containers
from measures.discovery import health, listing
from measures.floor import floor
from measures.grants import grants
from measures.history import history
from measures.jobs import blocking, burst, handover
from measures.kubernetes import kubernetes
from measures.library import library
from measures.neighbours import neighbours
from measures.page import page
from measures.philly import philly
from measures.placement import placement
from measures.plan import FULL, QUICK, Plan
from measures.programmings import programmings
from measures.sessions import sessions
from measures.watching import top
from measures.yarn import assigning, executor, yarn
from report import report
from rig import BUILD, BenchError, require
from systems.allot import Allot
from systems.slurm import Slurm
from systems.system import System
from systems.task_spooler import TaskSpooler
from timing import build_programs

SYSTEMS: dict[str, type[System]] = {Allot.name: Allot, TaskSpooler.name: TaskSpooler, Slurm.name: Slurm}
SYSTEM_MEASURES = {measure.__name__: measure for measure in (blocking, burst, handover, backlog, library)}
ROOT_MEASURES = (
    arrays,
    floor,
    history,
    top,
    sessions,
    neighbours,
    containers,
    health,
    listing,
    page,
    grants,
    bitstreams,
    lockstep,
    yarn,
    assigning,
    executor,
    kubernetes,
)
LONE_MEASURES = {
    measure.__name__: measure for measure in (philly, choosing, placement, programmings, *ROOT_MEASURES)
}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def some_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, known in (("--systems", [*SYSTEMS]), ("--measures", [*SYSTEM_MEASURES, *LONE_MEASURES])):
        parser.add_argument(option, type=some_of(known), default=known, help=f"some of {','.join(known)}")
    parser.add_argument("--rounds", type=int, help=f"more are steadier (default {FULL.rounds})")
    parser.add_argument("--quick", action="store_true", help="a smoke test, whose figures mean little")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def become_root() -> None:
    if os.geteuid() != 0:
        require(shutil.which("sudo"), "it needs root, for device nodes and cgroups")
        os.execvp("sudo", ["sudo", "env", f"ALLOT_BUILD={BUILD}", sys.executable, "-B", *sys.argv])


def stop(number: int, _frame: object) -> None:
    """Unwinds through every cleanup, which a second Ctrl-C must not cut short."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def measure(names: list[str], kinds: list[type[System]], plan: Plan, figures: Figures) -> None:
    # A slow system runs afterwards and alone, since its background work would disturb the others.
    groups = (
        ([kind for kind in kinds if not kind.is_slow], plan),
        ([kind for kind in kinds if kind.is_slow], replace(plan, rounds=1)),
    )
    for group, group_plan in groups:
        for name in names:
            if group and name in SYSTEM_MEASURES and (name != "library" or Allot in group):
                print(f"{name}: {', '.join(kind.name for kind in group)}", file=sys.stderr)
                with ExitStack() as cleanup:
                    SYSTEM_MEASURES[name](group, group_plan, figures, cleanup)
    for name in names:
        if name in LONE_MEASURES:
            print(name, file=sys.stderr)
            with ExitStack() as cleanup:
                LONE_MEASURES[name](plan, figures, cleanup)


def main() -> None:
    options = parse_options()
    plan = QUICK if options.quick else FULL
    plan = replace(plan, rounds=options.rounds or plan.rounds)
    runs_jobs = any(name in SYSTEM_MEASURES for name in options.measures)
    kinds = [SYSTEMS[name] for name in options.systems if runs_jobs]

    # Before becoming root, so that the build folder stays its owner's.
    build_programs()
    if runs_jobs or any(measure.__name__ in options.measures for measure in ROOT_MEASURES):
        become_root()
    for kind in kinds:
        for tool in kind.needs:
            require(shutil.which(tool), f"no {tool}: run bench/install-peers, or leave out {kind.name}")
    for each in STOP_SIGNALS:
        signal.signal(each, stop)
    figures = Figures()
    try:
        measure(options.measures, kinds, plan, figures)
    finally:
        # A peer that cannot start here should not cost the figures taken before it.
        if figures.systems():
            print(report(figures, plan))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
