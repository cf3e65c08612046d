"""A checker that finds nothing proves nothing, until it is seen to find each kind of fault.

Each is planted in the daemon, by editing its store or preloading a library, and never in the evidence.
"""

import fixtures
import pytest
from census import find_leaks, take_census
from checker import Checker, read_runs
from harness import ALICE, eventually
from mishaps import Mishaps
from orders import Order
from pasts import stopped

pytestmark = pytest.mark.root
prefix, bare, cgroup, storm = fixtures.prefix, fixtures.bare, fixtures.cgroup, fixtures.storm

FOREVER_MSEC = 600_000


def kinds(findings):
    return {finding.partition(":")[0] for finding in findings}


def verdict(storm):
    storm.await_calm()
    return kinds(Checker(storm).findings())


def start(storm, name, **details):
    order = storm.place(Order(name, ALICE, **details))
    eventually(lambda: (name, 0) in read_runs(storm.records))
    return order


@pytest.mark.parametrize("gpus", [1, 0.75], ids=["whole", "shared"])
def test_a_ledger_that_forgets_a_holder(storm, gpus):
    machine = storm.machine.start()
    machine.allot("drain", *(node.name for node in storm.nodes[1:]))
    holder = start(storm, "holder", gpus=gpus, msec=FOREVER_MSEC)
    with stopped(machine) as store:
        store.execute("UPDATE jobs SET held = NULL, resources = 'vcores=1'")
    start(storm, "intruder", gpus=gpus)
    holder.cancelled = True
    machine.allot("cancel", holder.id)
    assert verdict(storm) == {"overlap"}


def test_a_filter_that_is_not_there(storm):
    storm.machine.config.write_text(storm.machine.config.read_text() + "isolation: advisory\n")
    storm.machine.start()
    start(storm, "unconfined")
    assert verdict(storm) == {"overlap"}


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM jobs",
        "UPDATE jobs SET state = 'done', exit_code = 0, active = 0",
        "UPDATE jobs SET state = 'lost', active = 0",
        "UPDATE jobs SET state = 'cancelled', active = 0",
    ],
    ids=["forgotten", "called done", "called lost", "called cancelled"],
)
def test_a_job_that_never_runs(storm, edit):
    storm.machine.start().allot("drain", "gpu0")
    storm.place(Order("victim", ALICE, pin="gpu0"))
    with stopped(storm.machine) as store:
        store.execute(edit)
    assert verdict(storm) == {"missing"}


def test_a_job_that_runs_twice(storm):
    storm.machine.start()
    start(storm, "twice")
    assert verdict(storm) == set()
    with stopped(storm.machine) as store:
        store.execute("UPDATE jobs SET state = 'waiting', active = 1, devices = NULL, ended_usec = 0")
    assert verdict(storm) == {"repeated"}


@pytest.mark.parametrize(
    "mishap, kind",
    [("cgroups-leak", "cgroup"), ("descriptors-leak", "descriptor"), ("memory-leaks", "memory")],
)
def test_a_leak(storm, mishap, kind):
    mishaps = Mishaps(storm.machine)
    machine = storm.machine.start()
    storm.blow(20)
    before = take_census(machine, storm.cgroup)
    if kind == "memory" and before.is_sanitized:
        pytest.skip("AddressSanitizer makes this check itself")
    with mishaps.during(mishap):
        storm.blow(20)
    assert kind in kinds(find_leaks(machine, storm.cgroup, before, patience=0)[0])
