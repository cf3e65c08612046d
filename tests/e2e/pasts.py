"""Gives a machine a past, by writing ended jobs into its store, and asks about it."""

import contextlib
import sqlite3
import time

from test_protocol import Connection

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR


def now():
    return time.time_ns() // 1000


def call(machine, method, **parameters):
    connection = Connection(machine)
    with connection.socket:
        return connection.call(method, **parameters)


@contextlib.contextmanager
def stopped(machine):
    """The store, while the daemon is down."""
    machine.stop()
    with contextlib.closing(sqlite3.connect(machine.state / "allot.db")) as store, store:
        yield store
    machine.start()


def ran(started, ended, **columns):
    return {
        "active": 0,
        "state": "done",
        "kind": "batch",
        "resources": "gpu=1",
        "devices": b"gpu0\0",
        "queue": "default",
        "uid": 0,
        "submitted_usec": started,
        "started_usec": started,
        "ended_usec": ended,
    } | columns


def add_past(machine, jobs):
    """Each has a context and a log of its own. Returns their ids."""
    ids = []
    with stopped(machine) as store:
        for job in jobs:
            row = job | {"context": store.execute("INSERT INTO contexts DEFAULT VALUES").lastrowid}
            insert = f"INSERT INTO jobs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            ids.append(store.execute(insert, list(row.values())).lastrowid)
            (machine.state / f"logs/{ids[-1]}").write_text("output\n")
    return ids


def total(machine, figure, **period):
    return sum(row[figure] for row in call(machine, "GetReport", **period)["rows"])
