"""What allot costs a program that keeps its connection, and so starts no client process."""

import json
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from figures import Figures, Row
from rig import require
from systems.allot import Allot
from systems.system import System
from timing import Timing, program

from measures.jobs import finished_jobs, jobs_per_second
from measures.plan import Plan


def _time_library(allot: Allot, operation: str, count: int) -> Timing:
    return allot.run_timer([program("time-library"), operation, str(count), *allot.stamps.job()])


def _call(connection: socket.socket, method: str, parameters: dict[str, Any]) -> Any:
    connection.sendall(
        json.dumps({"method": f"io.allot.{method}", "parameters": parameters}).encode() + b"\0"
    )
    message = b""
    while not message.endswith(b"\0"):
        received = connection.recv(65536)
        require(received, f"the daemon hung up on {method}")
        message += received
    reply = json.loads(message[:-1])
    require("error" not in reply, f"{method} was refused: {message!r}")
    return reply["parameters"]


def _varlink_msec(allot: Allot, count: int) -> list[float]:
    """Timed in Python, JSON included, as a stock client would see it."""
    command = {
        "argv": allot.stamps.job(),
        "environment": [f"{name}={value}" for name, value in allot.environment.items()],
        "directory": str(allot.folder),
    }
    samples = []
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(allot.machine.socket))
        for _ in range(count):
            start = time.perf_counter()
            submitted = _call(
                connection, "Submit", {"command": command, "request": {"resources": {"gpu": 1}}}
            )
            _call(connection, "Wait", {"id": submitted["id"]})
            samples.append(1000 * (time.perf_counter() - start))
    return samples


def library(kinds: Sequence[type[System]], plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    count = 5 * plan.repeats
    for allot in plan.turns([Allot(cleanup)]):
        figures.add(Row.LIBRARY_RUN, allot.name, _time_library(allot, "run", count).msec)
        finished_jobs(allot, count)
        figures.add(Row.VARLINK_RUN, allot.name, _varlink_msec(allot, count))
        finished_jobs(allot, count)
        submissions = _time_library(allot, "submit", plan.burst)
        figures.add(Row.LIBRARY_BURST, allot.name, [jobs_per_second(allot, submissions)])
        leases = _time_library(allot, "lease", plan.burst)
        figures.add(Row.LIBRARY_LEASE, allot.name, [1000 * plan.burst / sum(leases.msec)])
