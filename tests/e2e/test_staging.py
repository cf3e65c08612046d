"""The first job in line has its process made ahead. Nothing that a user can see may depend on that."""

import os
import signal
from pathlib import Path

import pytest
from harness import eventually, is_alive

pytestmark = pytest.mark.root


def held_back_pid(machine, job):
    def is_ours(process):
        return bytes(machine.state) in (process / "cmdline").read_bytes()

    def find():
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "cgroup").read_text().endswith(f"/job-{job}\n") and is_ours(process):
                    return int(process.name)
            except OSError:
                continue

    return eventually(find)


@pytest.fixture
def next_in_line(machine):
    machine.hold("first", "-g", 4)
    machine.pid_of("first")
    job = machine.submit(f"can-open {' '.join(map(str, machine.nodes))}", "-g", 1)
    return job, held_back_pid(machine, job)


def assert_runs_once_and_confined(machine, job):
    machine.let_go("first")
    machine.allot("wait", job)
    assert machine.allot("logs", job).stdout == "gpu0\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_it_does_not_cost_the_job(machine, next_in_line, number):
    job, pid = next_in_line
    os.kill(pid, number)
    eventually(lambda: not is_alive(pid))
    assert machine.show(job)["state"] == "waiting"
    assert_runs_once_and_confined(machine, job)


def test_a_cancel_ends_it_unrun(machine, next_in_line):
    job, pid = next_in_line
    machine.allot("cancel", job)
    eventually(lambda: not is_alive(pid))
    assert machine.allot("logs", job).stdout == ""


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_it_goes_with_the_daemon_and_the_job_stays(machine, next_in_line, how):
    job, pid = next_in_line
    machine.stop(how)
    eventually(lambda: not is_alive(pid))
    assert_runs_once_and_confined(machine.start(), job)


@pytest.mark.parametrize(
    ("script", "change", "status"),
    [("sleep 600", ["-t", "100ms"], 124), ("exec tail /dev/zero", ["-m", "32Mi"], 137)],
    ids=["time", "memory"],
)
def test_an_update_reaches_it(machine, script, change, status):
    machine.hold("first", "-g", 4)
    job = machine.submit(f"ulimit -v 4000000; {script}", "-g", 1)
    held_back_pid(machine, job)
    machine.allot("update", job, *change)
    machine.let_go("first")
    machine.allot("wait", job, check=status)
