"""Who starts when: first come, first served, and nobody starved or held up for nothing."""

import pytest
from harness import eventually


def test_jobs_start_in_the_order_of_submission_whatever_their_size(machine):
    machine.hold("gate", "-g", "4")
    jobs = [machine.submit("echo $ALLOT_JOB_ID >> order", "-g", size) for size in (3, 4, 3, 2, 4, 3, 4, 1)]
    machine.let_go("gate")
    machine.allot("wait", *jobs)
    assert (machine.dir / "order").read_text().split() == [str(job) for job in jobs]


def test_no_device_has_two_holders_in_a_rush(machine):
    script = 'd=$(echo $ALLOT_DEVICES | tr , " "); mkdir $d && sleep 0.01 && rmdir $d'
    clients = [machine.spawn("allot", "run", "-g", 1 + n % 3, "--", "sh", "-c", script) for n in range(24)]
    assert [client.wait(60) for client in clients] == [0] * 24
    eventually(lambda: not any(machine.in_use().values()))


def test_a_stream_of_small_jobs_does_not_starve_a_large_one(machine):
    ahead = [machine.hold(f"ahead{n}", "-g", "1") for n in range(4)]
    large = machine.hold("large", "-g", "4")
    behind = []
    for n, job in enumerate(ahead):
        assert machine.states(large) == ["waiting"]
        behind.append(machine.submit("true", "-g", "1"))
        machine.let_go(f"ahead{n}")
        machine.allot("wait", job)
    machine.pid_of("large")
    assert machine.states(*behind) == ["waiting"] * 4
    machine.let_go("large")
    machine.allot("wait", large, *behind)


def test_a_job_passes_one_that_waits_for_something_else(machine):
    machine.hold("holder", "-g", "4")
    blocked = machine.submit("true", "-g", "1")
    machine.allot("run", "--", "true")
    assert machine.states(blocked) == ["waiting"]


@pytest.mark.parametrize(("flags", "state"), [([], "cancelled"), (["--wait-timeout", "300ms"], "timeout")])
def test_jobs_behind_one_that_gives_up_start(machine, flags, state):
    machine.hold("holder", "-g", "1")
    large, small = machine.submit("true", "-g", "4", *flags), machine.submit("true", "-g", "1")
    if state == "cancelled":
        machine.allot("cancel", large)
    machine.allot("wait", small)
    assert machine.states(large) == [state]


def test_time_spent_waiting_does_not_count_against_the_time_limit(machine):
    machine.hold("holder", "-g", "4")
    job = machine.submit("sleep 600", "-g", "1", "-t", "300ms")
    machine.allot("run", "-g", "1", "--wait-timeout", "300ms", "--", "true", check=75)
    machine.let_go("holder")
    ended = machine.await_state(job, "timeout")
    assert ended["ended_usec"] - ended["started_usec"] >= 300_000


def test_named_devices_are_the_ones_given(machine):
    def granted(*flags):
        return set(machine.allot("run", *flags, "--", "printenv", "ALLOT_DEVICES").stdout.strip().split(","))

    assert granted("--device", "gpu3,gpu1") == {"gpu1", "gpu3"}
    assert granted("--device", "gpu2", "--device", "gpu2") == {"gpu2"}
    topped_up = granted("-g", "2", "--device", "gpu3")
    assert len(topped_up) == 2 and "gpu3" in topped_up


def test_a_job_that_waits_for_a_named_device_leaves_the_rest_to_others(machine):
    holder = machine.hold("holder", "--device", "gpu0")
    pinned = machine.submit("true", "--device", "gpu0")
    assert f"needs gpu0, held by job {holder}" in machine.show(pinned)["reason"]
    machine.allot("run", "-g", "3", "--", "true")
    machine.let_go("holder")
    machine.allot("wait", pinned)


def test_a_free_device_is_kept_for_the_earlier_job_that_named_it(machine):
    machine.hold("holder", "--device", "gpu1")
    machine.submit("true", "--device", "gpu0,gpu1")
    later = machine.hold("later", "-g", "2")
    assert machine.await_state(later, "running")["devices"] == ["gpu2", "gpu3"]
    assert machine.states(machine.submit("true", "--device", "gpu0")) == ["waiting"]


@pytest.mark.parametrize("flags", [["-g", "4"], ["--device", "gpu0"]], ids=["counted", "named"])
def test_a_job_that_needs_a_drained_device_waits_without_blocking_others(machine, flags):
    machine.allot("drain", "--reason", "bad fan", "gpu0")
    job = machine.submit("true", *flags)
    assert "gpu0 is drained (bad fan)" in machine.show(job)["reason"]
    assert machine.allot("run", "-g", "3", "--", "printenv", "ALLOT_DEVICES").stdout == "gpu1,gpu2,gpu3\n"
    assert machine.states(job) == ["waiting"]
    machine.allot("resume", "gpu0")
    machine.allot("wait", job)


def test_a_drain_frees_the_jobs_behind_one_that_it_rules_out(machine):
    machine.hold("holder", "--device", "gpu0")
    large, small = machine.submit("true", "-g", "4"), machine.submit("true", "-g", "1")
    assert machine.states(small) == ["waiting"]
    machine.allot("drain", "gpu3")
    machine.allot("wait", small)
    assert machine.states(large) == ["waiting"]


@pytest.mark.parametrize("resource", ["matlab", "vcores", "memory"])
def test_countable_resources_are_shared_out_in_order(bare, resource):
    machine = bare.configure(extra="resources: {vcores: 900, memory: 900, matlab: 900}").start()
    jobs = [machine.hold(f"j{n}", "-r", f"{resource}={n}") for n in (400, 300, 600, 200)]
    machine.pid_of("j300")
    assert machine.states(*jobs) == ["running", "running", "waiting", "waiting"]
    assert resource in machine.show(jobs[2])["reason"]
    machine.let_go("j400")
    machine.pid_of("j600")
    assert machine.states(*jobs) == ["done", "running", "running", "waiting"]
    assert machine.in_use()[resource] == 900


def test_a_job_with_no_device_counts_as_one_vcore_unless_it_says_otherwise(bare):
    machine = bare.configure(extra="resources: {vcores: 2}").start()
    plain = [machine.hold(name) for name in ("first", "second", "third")]
    machine.allot("run", "-g", "1", "--", "true")
    machine.allot("run", "-c", "0", "--", "true")
    assert machine.states(*plain) == ["running", "running", "waiting"]
    assert machine.show(plain[0])["resources"] == {"vcores": 1}
    machine.let_go("first")
    machine.await_state(plain[2], "running")
