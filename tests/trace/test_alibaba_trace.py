"""Replays a week of a production GPU cluster on one machine, and judges by the jobs' own records."""

import csv
import math
import os
import time
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from conftest import bare, prefix  # noqa: F401
from harness import SHARED_DATA

TRACE = SHARED_DATA / "traces/alibaba-2023-pods-default.csv"
JOB_SCRIPT = Path(__file__).with_name("job.sh")
JOB_COUNT = 2000
SPEED_UP = 50_000

# The cluster's largest kind of node, on which every task fits.
NODE = {"gpu": 8, "vcores": 128, "memory": 786432}

pytestmark = [
    pytest.mark.skipif(not TRACE.exists(), reason=f"needs {TRACE}"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root"),
]


@dataclass
class Task:
    arrival_seconds: float
    run_seconds: float
    resources: dict[str, int]


@dataclass
class Run:
    name: str
    started: float
    ended: float
    granted: set[str]
    opened_first: set[str]
    opened_last: set[str]


def read_tasks():
    """The last tasks that the cluster placed: the trace opens with a few that outlast all the rest."""
    with TRACE.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["scheduled_time"]][-JOB_COUNT:]
    first_arrival = int(rows[0]["creation_time"])
    return {
        row["name"]: Task(
            arrival_seconds=(int(row["creation_time"]) - first_arrival) / SPEED_UP,
            run_seconds=(int(row["deletion_time"]) - int(row["scheduled_time"])) / SPEED_UP,
            # A task that shared a GPU or a CPU gets a whole one.
            resources={
                "gpu": int(row["num_gpu"]),
                "vcores": math.ceil(int(row["cpu_milli"]) / 1000),
                "memory": int(row["memory_mib"]),
            },
        )
        for row in rows
    }


def replay(machine, tasks):
    start = time.monotonic()
    for name, task in tasks.items():
        time.sleep(max(0, start + task.arrival_seconds - time.monotonic()))
        request = ",".join(f"{resource}={amount}" for resource, amount in task.resources.items() if amount)
        machine.allot(
            "submit", "-r", request, "--", JOB_SCRIPT, name, f"{task.run_seconds:.6f}", *machine.nodes
        )
    machine.allot("wait", "--all", timeout=300)


def read_runs(path):
    runs = []
    for line in path.read_text().splitlines():
        name, started, ended, *device_lists = line.split(";")
        device_sets = (set(names.split(",")) - {""} for names in device_lists)
        runs.append(Run(name, float(started), float(ended), *device_sets))
    return sorted(runs, key=lambda run: run.started)


def peak_use(runs, tasks, resource):
    changes = []
    for run in runs:
        amount = tasks[run.name].resources[resource]
        changes += [(run.started, amount), (run.ended, -amount)]
    return max(accumulate(change for _, change in sorted(changes)))


def test_each_job_runs_once_and_alone_on_its_devices(bare, capsys):  # noqa: F811
    tasks = read_tasks()
    assert len(tasks) == JOB_COUNT
    size = f"resources: {{vcores: {NODE['vcores']}, memory: {NODE['memory']}}}\n"
    machine = bare.configure(NODE["gpu"], size).start()

    replay(machine, tasks)

    runs = read_runs(machine.dir / "records")
    assert Counter(run.name for run in runs) == Counter(tasks.keys())
    for run in runs:
        assert len(run.granted) == tasks[run.name].resources["gpu"], run
        assert run.opened_first == run.granted == run.opened_last, run
    for node in machine.nodes:
        for earlier, later in pairwise(run for run in runs if node.name in run.granted):
            assert earlier.ended <= later.started, f"both held {node.name}"
    for resource, total in NODE.items():
        assert peak_use(runs, tasks, resource) <= total, resource

    seconds = max(run.ended for run in runs) - runs[0].started
    busy = sum(len(run.granted) * (run.ended - run.started) for run in runs) / (NODE["gpu"] * seconds)
    with capsys.disabled():
        print(
            f"\n{len(runs):,} jobs in {seconds:.1f} s, GPUs {busy:.0%} busy: "
            "each ran once, could open only its own devices, and shared none"
        )
