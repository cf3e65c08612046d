"""Idle reclaim, and the watch on a shared GPU's memory, with readings that the test gives."""

import signal
import time

import pytest
from harness import eventually
from scripted_devices import await_device, describe, serve

SOON = "idle: {after: 300ms, grace: 300ms}\n"
ONLY_WARNS = "idle: {after: 300ms, grace: 1h}\n"


def gpus(*utilizations):
    return [
        {"id": f"g{i}", "readings": {} if value is None else {"utilization": value}}
        for i, value in enumerate(utilizations)
    ]


def start(machine, devices, idle=SOON):
    return serve(machine, devices, "interval: 1h", f"resources: {{vcores: 16}}\n{idle}")


def occupy(machine, *requests):
    jobs = [machine.submit("exec sleep 600", *flags.split()) for flags in requests]
    for job in jobs:
        machine.await_state(job, "running")
    return jobs


def warning(machine, job):
    return machine.show(job).get("warning")


def let_time_pass():
    """Several times what a reclaim takes."""
    time.sleep(2)


def assert_left_alone(machine, *jobs):
    let_time_pass()
    for job in jobs:
        assert (machine.show(job)["state"], warning(machine, job)) == ("running", None)


def test_an_idle_holder_is_warned_and_then_makes_way(bare):
    start(bare, gpus(80, 0))
    busy, idle = occupy(bare, "--device g0", "--device g1")
    assert_left_alone(bare, busy, idle)

    bare.allot("wait", bare.submit("true", "-g", 1))
    ended = bare.show(idle)
    assert ended["state"] == "cancelled" and "were idle for" in ended["reason"]
    assert "will be cancelled unless it uses them within 300ms" in bare.allot("logs", idle).stdout
    assert bare.show(busy)["state"] == "running"


def test_nothing_is_reclaimed_until_a_reload_asks_for_it(bare):
    start(bare, gpus(0), idle="")
    (idle,) = occupy(bare, "-g 1")
    waiter = bare.submit("true", "-g", 1)
    assert_left_alone(bare, idle)
    bare.config.write_text(bare.config.read_text() + SOON)
    bare.allot("reload")
    bare.allot("wait", waiter)


@pytest.mark.parametrize("other", [None, 1])
def test_every_one_of_its_devices_must_be_known_to_be_idle(bare, other):
    start(bare, gpus(0, other))
    (holder,) = occupy(bare, "-g 2")
    bare.submit("true", "-g", 1)
    assert_left_alone(bare, holder)


@pytest.mark.parametrize("relief", ["work", "no waiter", "no reading"])
def test_a_warning_is_withdrawn(bare, relief):
    start(bare, gpus(0), ONLY_WARNS)
    (holder,) = occupy(bare, "-g 1")
    waiter = bare.submit("true", "-g", 1)
    eventually(lambda: warning(bare, holder))
    if relief == "no waiter":
        bare.allot("cancel", waiter)
    else:
        describe(bare, gpus(50 if relief == "work" else None))
    eventually(lambda: not warning(bare, holder))
    assert "no longer to be cancelled" in bare.allot("logs", holder).stdout


@pytest.mark.parametrize("gap", ["stop", "restart"])
def test_a_gap_in_the_readings_starts_the_count_afresh(bare, gap):
    start(bare, gpus(0), "idle: {after: 300ms, grace: 2s}\n")
    (holder,) = occupy(bare, "-g 1")
    waiter = bare.submit("true", "-g", 1)
    eventually(lambda: warning(bare, holder))
    bare.daemon.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    resumed = time.time()
    if gap == "stop":
        bare.daemon.send_signal(signal.SIGCONT)
    else:
        bare.kill()
        bare.start()
    bare.allot("wait", waiter)
    assert bare.show(holder)["ended_usec"] / 1e6 > resumed + 2


@pytest.mark.parametrize(
    "waiters, n_ended", [(["-g 1"], 1), (["-g 2"], 2), (["-g 1", "-g 1"], 2), (["-g 1 --array 1-9%2"], 2)]
)
def test_no_more_is_reclaimed_than_the_waiters_need(bare, waiters, n_ended):
    start(bare, gpus(0, 0, 0))
    holders = occupy(bare, "-g 1", "-g 1", "-g 1")
    for flags in waiters:
        bare.submit("exec sleep 600", *flags.split())
    # The waiters are idle in their turn, but by then nobody waits.
    eventually(lambda: bare.states(*holders).count("cancelled") == n_ended)
    let_time_pass()
    assert bare.states(*holders).count("running") == 3 - n_ended


@pytest.mark.parametrize(
    "waiters",
    [["--device g0"], ["-g 3"], ["-g 3", "-g 1"], ["-r vcores=8"], ["-g 1 -q full"], ["-g 1 --after 1"]],
    ids=["another device", "too few", "kept for an earlier job", "only cores", "its queue", "a dependency"],
)
def test_nothing_is_reclaimed_for_a_job_that_could_not_start_on_it(bare, waiters):
    queues = "queues: {default: {}, full: {maximum: {gpu: 1}}}\n"
    start(bare, gpus(90, 90, 0), SOON + queues)
    holders = occupy(bare, "--device g0 -q full", "--device g1", "--device g2 -r vcores=12")
    for flags in waiters:
        bare.submit("true", *flags.split())
    assert_left_alone(bare, *holders)


@pytest.mark.parametrize("wanted, n_ended", [("0.25", 1), ("0.5", 2), ("1", 4)])
def test_a_shared_gpu_loses_only_as_many_jobs_as_make_room(bare, wanted, n_ended):
    start(bare, gpus(0))
    holders = occupy(bare, *["-g 0.25"] * 4)
    bare.allot("wait", bare.submit("true", "-g", wanted))
    assert bare.states(*holders).count("running") == 4 - n_ended


@pytest.mark.parametrize("isolation", ["", "isolation: advisory\n"], ids=["default", "advisory"])
def test_a_job_over_its_part_of_the_memory_is_warned_once_and_runs_on(bare, isolation):
    device = {"id": "g0", "attributes": {"memory": 8192}}
    serve(bare, [device], extra=f"resources: {{vcores: 16}}\n{isolation}")
    script = "for name in a b; do sleep 600 & echo $! > new; mv new $name.pid; done; wait"
    greedy = bare.submit(script, "-g", 0.5)
    modest = bare.hold("c", "-g", 0.5)

    def use(**mib):
        processes = [{"pid": bare.pid_of(name), "memory": amount} for name, amount in mib.items()]
        describe(bare, [device | {"processes": processes}])

    use(a=3072, b=2048, c=3000)
    assert "5Gi of g0's memory, more than its part of 4Gi" in eventually(lambda: warning(bare, greedy))
    use(a=5000, c=3000)
    assert_left_alone(bare, modest)
    assert bare.allot("logs", greedy).stdout.count("its part") == 1
    assert await_device(bare, "g0", "busy")["jobs"] == [greedy, modest]
