"""Running jobs whose shims are of other releases. A shim's name is what gives its version."""

import pytest
from test_recovery import edit_store, refusal_to_start


def rename_shim(machine, job, old, new):
    (machine.state / f"shims/{old}.sock").rename(machine.state / f"shims/{new}.sock")
    edit_store(machine, "UPDATE jobs SET witness = ? WHERE id = ?", new, job)


@pytest.fixture
def orphan(machine):
    """A running job with no daemon, and its shim's name."""
    job = machine.hold("job", then="exit 7")
    machine.pid_of("job")
    machine.stop()
    (socket,) = (machine.state / "shims").iterdir()
    return job, socket.stem


@pytest.mark.parametrize(
    ("name", "takes_exec"), [("0123abcd", False), ("s0123abcd", True), ("v2-0123abcd", True)]
)
def test_an_earlier_shim_is_followed_and_asked_only_what_it_knows(machine, orphan, name, takes_exec):
    job, own_name = orphan
    rename_shim(machine, job, own_name, name)

    machine.start().allot("exec", job, "true", check=0 if takes_exec else 125)
    machine.let_go("job")
    machine.allot("wait", job, check=7)


def test_a_later_shim_stops_the_daemon_from_starting_and_its_job_runs_on(machine, orphan):
    job, own_name = orphan
    rename_shim(machine, job, own_name, "v99-0123abcd")
    assert f"job {job} was started by a later release" in refusal_to_start(machine)

    rename_shim(machine, job, "v99-0123abcd", own_name)
    machine.start().let_go("job")
    machine.allot("wait", job, check=7)
