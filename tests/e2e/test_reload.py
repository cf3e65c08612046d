"""Changing the config of a running daemon."""

import contextlib
import os
import re

import pytest
from harness import ALICE, BOB, eventually
from queueing import (
    HALVES,
    amounts,
    await_term,
    config_text,
    expect,
    finish,
    kill_deaf,
    occupy,
    occupy_deaf,
    queues,
    refused,
    reload,
    restart,
    start,
    why,
)

CHANGED = "queues: {a: {capacity: {gpu: 3}}, b: {capacity: {gpu: 1}}}"

# Each also holds a sound change, which must not take effect. Then the cause.
REFUSALS = {
    "bad-yaml": (config_text(f"{CHANGED}\nadmins: ["), "config.yaml:"),
    "bad-queue": (config_text("queues:\n  a: {}\n  b: {order: lifo}"), "config.yaml:3: queue b: "),
    "bad-mapping": (config_text(f"{CHANGED}\nmappings: [{{user: 1, queue: c}}]"), "config.yaml:2: "),
    "unknown-resource": (config_text("queues:\n  a: {capacity: {tpu: 1}}"), "config.yaml:2: queue a: "),
    "devices-as-a-count": (config_text(CHANGED, resources="vcores: 8, gpu: 9"), "gpu"),
    "other-devices": (config_text(CHANGED, gpus=5), "restart"),
    "other-isolation": (config_text(f"{CHANGED}\nisolation: advisory"), "restart"),
    "emptied": ("", "restart"),
    "missing": (None, "No such file"),
}


@pytest.mark.parametrize(("text", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_reload_changes_nothing(bare, text, cause):
    start(bare, HALVES)
    expect(bare, running=[occupy(bare, "a", 4)], waiting=[occupy(bare, "b")])
    before = bare.json("queues"), bare.json("ps"), bare.json("info")
    bare.config.unlink()
    if text is not None:
        bare.config.write_text(text)

    said = bare.refusal("reload")
    assert "nothing was changed" in said and cause in said
    assert (bare.json("queues"), bare.json("ps"), bare.json("info")) == before
    reload(bare, CHANGED)
    assert amounts(bare, "guarantee") == {"a": 3, "b": 1}


def test_a_reload_passes_on_what_is_doubtful(bare):
    said = reload(start(bare, ""), "queues:\n  a: {submit: no-such-user}").stderr
    assert f"{bare.config}:2: note: there is no user 'no-such-user'" in said


@pytest.mark.root
def test_only_the_present_admins_may_reload(bare):
    start(bare, f"admins: [{ALICE}]")
    bare.config.write_text(config_text(f"admins: [{BOB}]"))
    assert "only an admin" in bare.refusal("reload", user=BOB)
    bare.allot("reload", user=ALICE)
    assert "only an admin" in bare.refusal("reload", user=ALICE)
    bare.allot("reload", user=BOB)


def test_a_new_maximum_holds_for_waiting_jobs_and_ends_none(bare):
    text = "queues: {a: {maximum: {gpu: %d}}}"
    first, second = occupy(start(bare, text % 2), "a", 2), occupy(bare, "a", 2)
    reload(bare, text % 1)
    expect(bare, running=[first], waiting=[second])
    assert "queue a has a maximum of 1 gpu" in why(bare, second)
    bare.allot("update", "-t", "1h", first)
    reload(bare, text % 4)
    expect(bare, running=[first, second])


def test_a_job_that_no_longer_fits_holds_up_no_other(bare):
    blocker, wide = occupy(start(bare, HALVES), "b", 4), occupy(bare, "a", 4)
    reload(bare, "queues: {a: {maximum: {gpu: 2}}, b: {}}")
    narrow = occupy(bare, "a", 2)
    finish(bare, blocker)
    expect(bare, running=[narrow], waiting=[wide])


def test_a_new_order_applies_to_jobs_that_already_wait(bare):
    start(bare, "queues: {a: {}}")
    blocker, old, urgent = (occupy(bare, "a", 4, "-p", priority) for priority in (0, 0, 1))
    reload(bare, "queues: {a: {order: priority}}")
    finish(bare, blocker)
    expect(bare, running=[urgent], waiting=[old])


def test_resources_may_be_added_resized_and_removed_under_running_jobs(bare):
    reload(start(bare, ""), "", resources="matlab: 1")
    first, second, third = (occupy(bare, "default", 1, "-r", "matlab=1") for _ in range(3))
    reload(bare, "", resources="matlab: 2")
    expect(bare, running=[first, second], waiting=[third])

    reload(bare, "", resources="vcores: 3")
    assert queues(bare)["root"]["maximum"]["vcores"] == 3
    assert "matlab" in refused(bare, "-r", "matlab=1")
    finish(bare, first)
    restart(bare)
    expect(bare, running=[second, occupy(bare, "default", 3)], waiting=[third])
    assert "matlab" in why(bare, third)

    reload(bare, "", resources="matlab: 1")
    finish(bare, second)
    expect(bare, running=[third])


def test_waiting_clients_ride_through_a_reload(bare):
    blocker = occupy(start(bare, HALVES), "a", 4)
    client = bare.spawn("allot", "run", "-q", "b", "-g", 1, "--", "echo", "ran")
    bare.await_job(blocker + 1)
    reload(bare, "queues: {a: {}}")
    finish(bare, blocker)
    assert (client.communicate(timeout=30)[0], client.returncode) == ("ran\n", 0)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_removed_queue_drains(bare, restarts):
    start(bare, "queues: {p: {capacity: 50%, queues: {old: {capacity: 100%, max-running: 1}}}, new: {}}")
    first, second, third = occupy(bare, "old"), occupy(bare, "old"), occupy(bare, "old", 4)
    reload(bare, "queues: {new: {capacity: 100%}}")
    if restarts:
        restart(bare)

    expect(bare, running=[first, second], waiting=[third])
    draining = queues(bare)["p.old"]
    assert (draining["state"], draining["guarantee"]["gpu"], draining["used"]["gpu"]) == ("draining", 0, 2)
    assert re.search(r"p\.old +draining", bare.allot("queues").stdout)
    assert "p.old" in refused(bare, "-q", "p.old")

    finish(bare, first, second)
    expect(bare, running=[third])
    finish(bare, third)
    eventually(lambda: list(queues(bare)) == ["root", "new"])
    assert bare.show(third)["queue"] == "p.old"


def test_a_draining_queue_that_is_put_back_has_its_jobs(bare):
    job = occupy(start(bare, HALVES), "a", 2)
    reload(bare, "queues: {b: {}}")
    reload(bare, "queues: {a: {maximum: {gpu: 2}}, b: {}}")
    assert queues(bare)["a"]["state"] == "running"
    expect(bare, running=[job], waiting=[occupy(bare, "a")])


@pytest.mark.parametrize("restarts", [False, True])
def test_the_jobs_of_a_queue_that_gains_children_still_finish(bare, restarts):
    first, second = occupy(start(bare, HALVES), "a", 4), occupy(bare, "a", 2)
    reload(bare, "queues: {a: {capacity: 50%, queues: {x: {capacity: 100%}}}}")
    if restarts:
        restart(bare)

    assert "queues beneath it" in refused(bare, "-q", "a")
    assert queues(bare)["root"]["used"]["gpu"] == 4
    child = occupy(bare, "x", 2)
    finish(bare, first)
    expect(bare, running=[second, child])
    finish(bare, second)
    eventually(lambda: len(bare.json("queues")) == 3)
    assert amounts(bare, "used") == {"a": 2, "a.x": 2}


def test_the_jobs_of_a_queue_whose_parent_becomes_a_leaf_drain(bare):
    job = occupy(start(bare, "queues: {a: {queues: {x: {}}}}"), "x", 2)
    reload(bare, "queues: {a: {}}")
    expect(bare, running=[job, occupy(bare, "a", 2)])
    assert queues(bare)["a.x"]["state"] == "draining"


@contextlib.contextmanager
def stuck_reload(machine):
    """Gives a client whose reload is reading a pipe, and the pipe. The config's name is then free."""
    machine.config.unlink()
    os.mkfifo(machine.config)
    client = machine.spawn("allot", "reload")

    def open_once_it_is_being_read():
        with contextlib.suppress(OSError):
            return os.open(machine.config, os.O_WRONLY | os.O_NONBLOCK)

    with open(eventually(open_once_it_is_being_read), "w") as pipe:
        machine.config.unlink()
        yield client, pipe


def test_a_reload_that_is_stuck_reading_stalls_nobody(bare):
    with stuck_reload(start(bare, HALVES)) as (client, pipe):
        bare.allot("run", "-q", "a", "-g", 1, "--", "true")
        assert amounts(bare, "guarantee") == {"a": 2, "b": 2}
        assert client.poll() is None
        pipe.write(config_text(CHANGED))
    assert client.wait(30) == 0
    assert amounts(bare, "guarantee") == {"a": 3, "b": 1}


def test_a_reload_behind_another_reads_the_file_afresh(bare):
    with stuck_reload(start(bare, "")) as (first, pipe):
        bare.config.write_text(config_text(CHANGED))
        second = bare.spawn("allot", "reload")
        bare.allot("run", "--", "true")
        pipe.write(config_text(HALVES))
    assert first.wait(30) == 0
    if second.wait(30) != 0:
        assert "an earlier reload" in second.stderr.read()
        pytest.skip("the machine was too slow to finish the first reload in time")
    assert amounts(bare, "guarantee") == {"a": 3, "b": 1}


def test_a_reload_outlives_its_client(bare):
    with stuck_reload(start(bare, HALVES)) as (client, pipe):
        client.kill()
        client.wait()
        pipe.write(config_text(CHANGED))
    eventually(lambda: amounts(bare, "guarantee") == {"a": 3, "b": 1})


def test_a_reload_that_stays_stuck_is_named_to_the_next_and_lets_the_daemon_stop(bare):
    with stuck_reload(start(bare, HALVES)):
        assert f"an earlier reload has been reading {bare.config}" in bare.refusal("reload")
        assert bare.stop() == 0


PREEMPTING = "preemption: {grace: %s}\n" + HALVES


def begin_preemption(machine):
    """A bystander, a victim that has had TERM and carries on, and its claimant."""
    bystander = occupy(start(machine, PREEMPTING % "1h"), "a", 2)
    victim = occupy_deaf(machine, "victim", "a", 2)
    machine.pid_of("victim")
    claimant = occupy(machine, "b", 2)
    await_term(machine, "victim")
    return bystander, victim, claimant


@pytest.mark.parametrize(
    "text",
    [PREEMPTING % "1h", HALVES, "preemption: {grace: 1h}\nqueues: {b: {capacity: {gpu: 2}}}"],
    ids=["unchanged", "preemption-off", "victims-queue-removed"],
)
def test_a_preemption_under_way_completes_and_claims_no_second_victim(bare, text):
    bystander, victim, claimant = begin_preemption(bare)
    reload(bare, text)
    expect(bare, running=[bystander])
    kill_deaf(bare, "victim")
    expect(bare, running=[bystander, claimant], waiting=[victim])
    assert bare.show(victim)["preemptions"] == 1


def test_a_shorter_grace_hurries_a_preemption_under_way(bare):
    bystander, victim, claimant = begin_preemption(bare)
    reload(bare, PREEMPTING % "0")
    expect(bare, running=[bystander, claimant], waiting=[victim])


def test_turning_preemption_on_reclaims_for_a_job_that_already_waits(bare):
    borrower, owner = occupy(start(bare, HALVES), "a", 4), occupy(bare, "b", 2)
    expect(bare, running=[borrower], waiting=[owner])
    reload(bare, PREEMPTING % "1h")
    expect(bare, running=[owner], waiting=[borrower])
