#!/usr/bin/env python3
"""Makes the store of a busy machine: a million finished jobs, from 15 users in 3 queues, over 80 days.

FOLDER gets config.yaml and state/, for `allotd --config FOLDER/config.yaml --state FOLDER/state`.
"""

import argparse
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from rig import BUILD, Machine

JOBS = 1_000_000
GPUS = 8
USERS = 15
FIRST_UID = 61001
CONFIG = f"""\
devices: [{{plugin: static, resource: gpu, count: {GPUS}}}]
resources: {{vcores: 16}}
queues: {{default: {{capacity: 1w}}, speech: {{capacity: 1w}}, vision: {{capacity: 1w}}}}
"""

# Job n has GPU n % GPUS for a varying part of its turn, so that no two overlap. One in twenty fails.
STARTED = "(:first + n * :step)"
VARYING = {
    "id": "n",
    "uid": f"{FIRST_UID} + n * 7919 % 1009 % {USERS}",
    "queue": "CASE n * 31 % 101 % 3 WHEN 0 THEN 'default' WHEN 1 THEN 'speech' ELSE 'vision' END",
    "name": "'train-' || n",
    "state": "CASE n % 20 WHEN 0 THEN 'failed' ELSE 'done' END",
    "exit_code": "n % 20 = 0",
    "devices": f"CAST('gpu' || (n % {GPUS}) || char(0) AS BLOB)",
    "submitted_usec": f"{STARTED} - n * 613 % 600 * 1000000",
    "started_usec": STARTED,
    "ended_usec": f"{STARTED} + :step * {GPUS} * (1 + n * 37 % 97) / 100",
    "token": "lower(hex(randomblob(16)))",
}


def add_finished_jobs(store_path: Path, jobs: int, days: float) -> None:
    """Replaces job 1, which a real daemon wrote, with varied copies of it."""
    span_usec = int(days * 86400e6)
    dates = {"first": time.time_ns() // 1000 - span_usec, "step": span_usec // (jobs + GPUS)}
    with closing(sqlite3.connect(store_path)) as store, store:
        store.execute("CREATE TEMP TABLE pattern AS SELECT * FROM jobs")
        store.execute("DELETE FROM jobs")
        columns = [name for (name,) in store.execute("SELECT name FROM pragma_table_info('jobs')")]
        store.execute(
            "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < :jobs)"
            f" INSERT INTO jobs SELECT {', '.join(VARYING.get(name, name) for name in columns)}"
            " FROM numbers CROSS JOIN pattern",
            dates | {"jobs": jobs},
        )


def age(machine: Machine, jobs: int = JOBS, days: float = 80) -> None:
    """Gives a machine that has never been started that config and history, and leaves its daemon running."""
    machine.config.write_text(CONFIG)
    machine.start()
    machine.allot("wait", machine.submit("true", "-g", "1", "-q", "default"))
    machine.stop()
    add_finished_jobs(machine.state / "allot.db", jobs, days)
    machine.start()
    # It answers once the daemon has added those jobs to its totals.
    machine.allot("report", check=None, timeout=600)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new folder")
    parser.add_argument("--jobs", type=int, default=JOBS)
    options = parser.parse_args()
    options.folder.mkdir()
    with closing(Machine(BUILD / "stage", options.folder.resolve())) as machine:
        age(machine, options.jobs)


if __name__ == "__main__":
    main()
