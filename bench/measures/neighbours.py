"""What one user's costly calls do to another's small ones."""

import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from time import perf_counter

from figures import Figures, Row
from rig import require, submit_each
from systems.allot import Allot

from measures.plan import Plan

_NEIGHBOUR = 61001
_CONNECTIONS = 32
_JOBS_LISTED = 500


def _connect_as_neighbour(allot: Allot) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    os.seteuid(_NEIGHBOUR)
    try:
        connection.connect(str(allot.machine.socket))
    finally:
        os.seteuid(0)
    return connection


def _list_msec(connection: socket.socket) -> float:
    start = perf_counter()
    connection.sendall(b'{"method": "io.allot.ListJobs"}\0')
    reply = b""
    while not reply.endswith(b"\0"):
        require(data := connection.recv(1 << 20), "the daemon hung up")
        reply += data
    require(reply.count(b'"submitted_usec"') == _JOBS_LISTED, "a listing was not whole")
    return 1000 * (perf_counter() - start)


@contextmanager
def _listing_all_the_time(connections: list[socket.socket]) -> Iterator[None]:
    done = threading.Event()

    def keep_listing(connection: socket.socket) -> None:
        while not done.is_set():
            _list_msec(connection)

    with ThreadPoolExecutor(len(connections)) as pool:
        results = pool.map(keep_listing, connections)
        try:
            yield
        finally:
            done.set()
        list(results)


def neighbours(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    allot = Allot(cleanup)
    allot.folder.chmod(0o711)
    allot.machine.allot("drain", "gpu0")
    submit_each(allot.machine, [{"devices": ["gpu0"]}] * _JOBS_LISTED)
    connections = [cleanup.enter_context(_connect_as_neighbour(allot)) for _ in range(_CONNECTIONS)]
    submit = allot.command("submit", "--device", "gpu0", "--", "true")
    for _ in range(plan.rounds):
        figures.add(Row.NEIGHBOUR_CALL, allot.name, [_list_msec(connections[0]) for _ in range(5)])
        with _listing_all_the_time(connections):
            figures.add(Row.NEIGHBOUR_SUBMIT, allot.name, allot.time([submit] * plan.repeats).msec)
