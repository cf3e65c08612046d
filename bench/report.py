"""Writes the figures, and how they stand against allot's targets, as Markdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from figures import YARN, YARN_RULE, YARN_SYNCED, YARN_TUNED, Figures, Row
from measures.placement import LARGE_ROWS, SMALL_ROWS
from measures.plan import Plan
from measures.programmings import WORKLOADS
from systems.allot import Allot
from systems.slurm import Slurm
from systems.task_spooler import TaskSpooler


class Target(NamedTuple):
    """A bound on allot's figure in a row, which is first divided by the baseline's if there is one."""

    title: str
    row: Row
    baseline: tuple[Row, str] | None
    bound: float
    at_least: bool = False


def _against(peer: str, title: str, row: Row, bound: float, at_least: bool = False) -> Target:
    return Target(f"{title}, allot / {peer}", row, (row, peer), bound, at_least)


def _own_ratio(title: str, row: Row, baseline: Row, bound: float) -> Target:
    return Target(title, row, (baseline, Allot.name), bound)


_CYCLE = "Cycle with 100,000 waiting / with 1,000"

_TARGETS = (
    _against(TaskSpooler.name, "Blocking job", Row.BLOCKING, 1.7),
    _against(Slurm.name, "Blocking job", Row.BLOCKING, 1 / 20),
    _against(TaskSpooler.name, "Jobs per second", Row.BURST, 0.7, at_least=True),
    Target(
        "An array's tasks per second / task-spooler's jobs",
        Row.ARRAY_RATE,
        (Row.BURST, TaskSpooler.name),
        1,
        at_least=True,
    ),
    Target(Row.ARRAY_LARGE.value, Row.ARRAY_LARGE, None, 10),
    _against(TaskSpooler.name, "Hand-over between instant jobs", Row.HANDOVER, 1.2),
    _against(TaskSpooler.name, "Hand-over between 10 ms jobs", Row.HANDOVER_AFTER_WORK, 1.2),
    # Two equal costs would miss a bound of exactly 1 in half of all runs.
    Target(
        "Submit with {depth:,} waiting / with none (no slower, give or take 5% of noise)",
        Row.SUBMIT_LONG,
        (Row.SUBMIT_SHORT, Allot.name),
        1.05,
    ),
    Target(Row.RSS_LONG.value, Row.RSS_LONG, None, 20),
    *(Target(row.value, row, None, 200) for row in (Row.REPORT_AGED, Row.TOP_LONG, Row.TOP_AGED)),
    *(Target(row.value, row, None, 200) for row in (Row.PAGE_LONG, Row.PAGE_AGED, Row.METRICS_AGED)),
    Target(Row.REPLAY.value, Row.REPLAY, None, 2),
    Target(Row.REPLAY_TENFOLD.value, Row.REPLAY_TENFOLD, None, 20),
    Target(Row.REPLAY_PREEMPTING.value, Row.REPLAY_PREEMPTING, None, 2),
    Target(Row.REPLAY_TENFOLD_PREEMPTING.value, Row.REPLAY_TENFOLD_PREEMPTING, None, 20),
    _own_ratio("Mean wait / fixed partitions'", Row.WAIT_QUEUES, Row.WAIT_PARTITIONS, 1 / 4),
    _own_ratio("Mean wait / one FIFO queue's", Row.WAIT_QUEUES, Row.WAIT_FIFO, 1 / 2),
    _own_ratio(
        "Mean wait with preemption / fixed partitions'", Row.WAIT_PREEMPTING, Row.WAIT_PARTITIONS, 1 / 4
    ),
    _own_ratio("Mean wait with preemption / one FIFO queue's", Row.WAIT_PREEMPTING, Row.WAIT_FIFO, 1 / 2),
    _own_ratio(f"{_CYCLE}, flat", Row.FLAT_MANY, Row.FLAT_FEW, 2),
    _own_ratio(f"{_CYCLE}, flat, with preemption", Row.FLAT_PREEMPTING_MANY, Row.FLAT_PREEMPTING_FEW, 2),
    _own_ratio(f"{_CYCLE}, nested", Row.NESTED_MANY, Row.NESTED_FEW, 2),
    _own_ratio(
        f"{_CYCLE}, nested, with preemption", Row.NESTED_PREEMPTING_MANY, Row.NESTED_PREEMPTING_FEW, 2
    ),
    *(Target(row.value, row, None, 100) for row in SMALL_ROWS.values()),
    *(Target(row.value, row, None, 1000) for row in LARGE_ROWS.values()),
    _own_ratio(
        "Blocking job during a health check / with none (give or take 5% of noise)",
        Row.CHECKED,
        Row.UNCHECKED,
        1.05,
    ),
    *(_against(peer, "Submission to start", Row.SUBMIT_TO_START, 1 / 50) for peer in (YARN, YARN_TUNED)),
    *(
        _against(peer, "Jobs per second", Row.CONTAINER_RATE, 50, at_least=True)
        for peer in (YARN, YARN_TUNED)
    ),
    *(_against(peer, "Memory", Row.PSS_AFTER_WORK, 1 / 50) for peer in (YARN, YARN_TUNED)),
    _against(YARN_SYNCED, "Assign and release, one caller", Row.ASSIGN_ALONE, 2, at_least=True),
    _against(YARN_SYNCED, "Assign and release, eight callers", Row.ASSIGN_TOGETHER, 2, at_least=True),
    *(_against(YARN_RULE, row.value, row, 1 / 3) for row in WORKLOADS),
    _own_ratio(
        "Submit with a known bitstream, 200 MB / 1 kB (give or take 5% of noise)",
        Row.CARD_SUBMIT_LARGE,
        Row.CARD_SUBMIT_SMALL,
        1.05,
    ),
    *(
        Target(row.value, row, None, 1)
        for row in (Row.KUBELET_PREFER, Row.KUBELET_ALLOCATE, Row.KUBELET_ALLOCATE_HOOKED)
    ),
    Target(Row.KUBELET_RSS.value, Row.KUBELET_RSS, None, 5),
)


# The row with which each table of figures begins.
_HEADINGS = {
    Row.BLOCKING: "Jobs",
    Row.SHOW_SHORT: "Looking",
    Row.LIBRARY_RUN: "From a program",
    Row.REPLAY: "Scheduling",
    Row.SMALL_NVSWITCH: "Choosing devices",
    Row.UNCHECKED: "Many devices",
    Row.PROGRAMMINGS: "Programming FPGAs",
    Row.CARD_SUBMIT: "Bitstreams",
    Row.SUBMIT_TO_START: "Beside YARN",
    Row.CALL_CHECK: "Under YARN",
    Row.KUBELET_EMPTY: "Under Kubernetes",
    Row.FLOOR_SPAWN: "The machine",
}


def _number(value: float | None) -> str:
    if value is None:
        return ""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3
    return f"{value:,.{decimals}f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], plan: Plan) -> str:
    lines = [[title.format(**vars(plan)), *cells] for title, *cells in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])} |"
        for title, *cells in lines
    )


def _figure_tables(figures: Figures, plan: Plan) -> Iterator[str]:
    sections: list[list[Row]] = []
    for row in Row:
        if row in _HEADINGS:
            sections.append([])
        sections[-1].append(row)
    for rows in sections:
        systems = [
            name for name in figures.systems() if any(figures.value(row, name) is not None for row in rows)
        ]
        lines = [[row.value, *(_number(figures.value(row, name)) for name in systems)] for row in rows]
        if systems:
            yield _table([_HEADINGS[rows[0]], *systems], [line for line in lines if any(line[1:])], plan)


def _target_rows(figures: Figures) -> Iterator[list[str]]:
    for target in _TARGETS:
        own = figures.value(target.row, Allot.name)
        baseline = figures.value(*target.baseline) if target.baseline else 1
        if own is None or baseline is None:
            continue
        value = own / baseline
        met = value >= target.bound if target.at_least else value <= target.bound
        bound = f"at {'least' if target.at_least else 'most'} {round(target.bound, 3):g}"
        yield [target.title, _number(value), bound, "met" if met else "missed"]


def report(figures: Figures, plan: Plan) -> str:
    tables = list(_figure_tables(figures, plan))
    if targets := list(_target_rows(figures)):
        tables.append(_table(["Target", "Measured", "Wanted", "Result"], targets, plan))
    return "\n\n".join(tables)
