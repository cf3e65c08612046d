"""What the benchmark borrows from the end-to-end tests, and how it stops when a result cannot be trusted."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))

from bench_cards import TOOL as AOCL_TOOL  # type: ignore[import-not-found]  # noqa: E402
from harness import (  # type: ignore[import-not-found]  # noqa: E402
    BUILD,
    SHARED_DATA,
    STANDIN_MAJOR,
    Machine,
    eventually,
    make_node,
)
from matrices import draw as draw_matrix  # type: ignore[import-not-found]  # noqa: E402
from raw_calls import submit_each  # type: ignore[import-not-found]  # noqa: E402
from serving import Web  # type: ignore[import-not-found]  # noqa: E402

__all__ = [
    "AOCL_TOOL",
    "BUILD",
    "SHARED_DATA",
    "STANDIN_MAJOR",
    "Machine",
    "Web",
    "draw_matrix",
    "eventually",
    "make_node",
    "submit_each",
]

Command = list[str]


class BenchError(Exception):
    """A system did not do the work that was being timed."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BenchError(complaint)
