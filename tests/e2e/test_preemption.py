"""Taking a guarantee back from the jobs that borrowed it."""

import signal

import pytest
import test_crash
from harness import eventually, is_alive, note_pid, until_exists
from programs import await_lease, build_program, start_holder
from queueing import (
    HALVES,
    await_term,
    expect,
    finish,
    kill_deaf,
    occupy,
    occupy_deaf,
    refused,
    reload,
    restart,
    start,
    why,
)

cgroup = test_crash.cgroup

# Longer than any test, so that only the test ends a victim that ignores TERM.
PATIENT = "preemption: {grace: 1h}\n"
LENDER = "queues: {owner: {capacity: {gpu: 4}}, default: {}}"


def preempted(machine):
    return {job["id"]: job["preemptions"] for job in machine.json("ps", "--all") if job["preemptions"]}


def fill(machine, queue, *sizes):
    """Jobs that have started in this order."""
    jobs = []
    for gpus in sizes:
        jobs.append(occupy(machine, queue, gpus))
        expect(machine, running=jobs)
    return jobs


@pytest.mark.parametrize(
    ("sizes", "claim", "victims"),
    [
        ([1, 1, 1, 1], 1, [3]),
        ([1, 1, 1, 1], 3, [1, 2, 3]),
        ([2, 1, 1], 2, [0]),
        ([2, 2], 1, [1]),
        ([1, 2, 1], 3, [1, 2]),
        ([1, 1, 1], 2, [2]),
    ],
    ids=str,
)
def test_the_fewest_and_then_the_youngest_make_way(bare, sizes, claim, victims):
    jobs = fill(start(bare, PATIENT + LENDER), "default", *sizes)
    claimant = occupy(bare, "owner", claim)
    gone = [jobs[i] for i in victims]
    expect(bare, running=[claimant, *(job for job in jobs if job not in gone)])
    assert preempted(bare) == dict.fromkeys(gone, 1)


@pytest.mark.parametrize(
    "upset", [restart, lambda machine: machine.allot("reload")], ids=["restart", "reload"]
)
def test_age_counts_from_a_start_and_is_remembered(bare, upset):
    start(bare, PATIENT + LENDER)
    bare.allot("drain", "gpu0")
    young, old = occupy(bare, "default", 1, "--device", "gpu0"), occupy(bare, "default", 3)
    expect(bare, running=[old], waiting=[young])
    bare.allot("resume", "gpu0")
    expect(bare, running=[young])
    upset(bare)
    expect(bare, running=[occupy(bare, "owner"), old])
    assert preempted(bare) == {young: 1}


def test_jobs_within_their_guarantee_are_spared_though_they_are_younger(bare):
    start(bare, PATIENT + "queues: {a: {capacity: {gpu: 2}}, b: {capacity: {gpu: 2}}, guest: {}}")
    (borrower,) = fill(bare, "guest", 2)
    owners = fill(bare, "a", 1, 1)
    expect(bare, running=[occupy(bare, "b"), *owners], waiting=[borrower])


def test_a_sibling_gives_back_what_it_borrowed_within_their_parent(bare):
    text = "queues: {p: {capacity: 100%, queues: {x: {capacity: 50%}, y: {capacity: 50%}}}}"
    old, young = fill(start(bare, PATIENT + text), "x", 2, 2)
    expect(bare, running=[occupy(bare, "y", 2), old], waiting=[young])


def test_any_resource_is_reclaimed(bare):
    start(bare, PATIENT + "queues: {owner: {capacity: {matlab: 1}}, guest: {}}", resources="matlab: 1")
    borrower = occupy(bare, "guest", 1, "-r", "matlab=1")
    expect(bare, running=[borrower])
    expect(bare, running=[occupy(bare, "owner", 1, "-r", "matlab=1")], waiting=[borrower])


def test_a_victim_that_ignores_term_is_killed_after_the_grace(bare):
    victim = occupy_deaf(start(bare, "preemption: {grace: 500ms}\n" + LENDER), "victim", "default", 4)
    pid = bare.pid_of("victim")
    claimant = occupy(bare, "owner")
    expect(bare, running=[claimant], waiting=[victim])
    assert not is_alive(pid)
    shown = bare.show(claimant)
    assert shown["started_usec"] - shown["submitted_usec"] >= 500_000


@pytest.fixture
def in_grace(bare):
    """A victim that has had TERM and carries on, and the job that it is making way for."""
    victim = occupy_deaf(start(bare, PATIENT + LENDER), "victim", "default", 4)
    bare.pid_of("victim")
    claimant = occupy(bare, "owner")
    await_term(bare, "victim")
    return victim, claimant


def test_during_the_grace_both_jobs_say_what_is_happening(bare, in_grace):
    victim, claimant = in_grace
    assert bare.states(victim, claimant) == ["running", "waiting"]
    assert f"preempted so that job {claimant}" in why(bare, victim)
    assert "making way" in why(bare, claimant)
    assert "should start in about" in why(bare, claimant)


@pytest.mark.parametrize("crashes", [False, True])
def test_a_victim_cancelled_during_the_grace_does_not_run_again(bare, in_grace, crashes):
    victim, claimant = in_grace
    bare.allot("cancel", "--no-wait", "--grace", "2h", victim)
    if crashes:
        restart(bare)
    kill_deaf(bare, "victim")
    expect(bare, running=[claimant])
    assert bare.await_state(victim, "cancelled")["reason"] == "cancelled by its owner"


def test_a_victim_runs_again_if_its_claimant_is_cancelled(bare, in_grace):
    victim, claimant = in_grace
    bare.allot("cancel", claimant)
    kill_deaf(bare, "victim")
    eventually(lambda: preempted(bare) == {victim: 1})
    expect(bare, running=[victim])


def test_a_victim_that_ends_while_the_daemon_is_down_is_requeued(bare, in_grace):
    victim, claimant = in_grace
    bare.kill()
    kill_deaf(bare, "victim")
    eventually(lambda: any(bare.state.glob("shims/*.exit")))
    expect(bare.start(), running=[claimant], waiting=[victim])
    assert preempted(bare) == {victim: 1}


def test_what_comes_free_during_the_grace_goes_to_the_claimant(bare):
    (bystander,) = fill(start(bare, PATIENT + LENDER), "default", 2)
    occupy_deaf(bare, "victim", "default", 2)
    bare.pid_of("victim")
    queued, claimant = occupy(bare, "default", 2), occupy(bare, "owner", 2)
    await_term(bare, "victim")
    finish(bare, bystander)
    expect(bare, running=[claimant], waiting=[queued])


def test_a_long_grace_of_a_cancel_does_not_hold_a_claimant_up(bare):
    victim = occupy_deaf(start(bare, "preemption: {grace: 0}\n" + LENDER), "victim", "default", 4)
    bare.pid_of("victim")
    bare.allot("cancel", "--no-wait", "--grace", "1h", victim)
    expect(bare, running=[occupy(bare, "owner")])
    assert bare.states(victim) == ["cancelled"]


@pytest.mark.parametrize("to_file", [False, True], ids=["log", "file"])
def test_a_victim_keeps_its_place_and_output_and_runs_from_the_start(bare, to_file):
    start(bare, PATIENT + LENDER)
    (bare.dir / "out").write_text("stale\n")
    script = f"n=${{ALLOT_PREEMPTIONS:-0}}; echo run $n; {note_pid('run$n')}; {until_exists('go')}"
    flags = ["-o", "out"] if to_file else []
    # As if submitted by a job that was itself preempted.
    victim = occupy(bare, "default", 4, *flags, script=script, env={"ALLOT_PREEMPTIONS": "7"})
    later = occupy(bare, "default", 4)
    waiter = bare.spawn("allot", "wait", victim)
    follower = bare.spawn("allot", "logs", "-f", victim)

    for run in range(2):
        bare.pid_of(f"run{run}")
        bare.allot("run", "-q", "owner", "-g", 1, "--", "true")
        expect(bare, running=[victim], waiting=[later])
    (bare.dir / "go").touch()

    assert waiter.wait(30) == 0
    assert preempted(bare) == {victim: 2}
    output = "run 0\nrun 1\nrun 2\n"
    assert ((bare.dir / "out").read_text() if to_file else bare.allot("logs", victim).stdout) == output
    assert follower.communicate(timeout=30)[0] == output


def test_a_victim_that_exits_cleanly_on_term_is_requeued_even_in_a_full_queue(bare):
    start(bare, PATIENT + "queues: {owner: {capacity: {gpu: 4}}, default: {max-waiting: 1}}")
    script = f"trap 'exit 0' TERM; {note_pid('victim')}; sleep 600 & wait"
    victim = occupy(bare, "default", 4, "--wait-timeout", 0, script=script)
    bare.pid_of("victim")
    later = occupy(bare, "default", 4)
    expect(bare, running=[occupy(bare, "owner")], waiting=[victim, later])
    restart(bare)
    expect(bare, waiting=[victim, later])


def check_cancelled_for(machine, victim, claimant):
    expect(machine, running=[claimant])
    shown = machine.show(victim)
    assert (shown["state"], shown["preemptions"]) == ("cancelled", 1)
    assert f"preempted so that job {claimant}" in shown["reason"]


def test_a_foreground_victim_is_cancelled_and_told_why(bare):
    script = f"{note_pid('victim')}; exec sleep 600"
    client = start(bare, PATIENT + LENDER).spawn("allot", "run", "-g", 4, "--", "sh", "-c", script)
    bare.pid_of("victim")
    check_cancelled_for(bare, 1, occupy(bare, "owner"))
    assert client.wait(30) == 128 + signal.SIGTERM
    assert "preempted" in client.stderr.read()


def test_a_lease_is_cancelled_by_ending_its_holder(bare):
    holder = start_holder(start(bare, PATIENT + LENDER), "gpu=4")
    check_cancelled_for(bare, await_lease(holder), occupy(bare, "owner"))
    assert holder.wait(30) == -signal.SIGTERM


def test_a_lease_that_ignores_term_is_killed_and_no_cancel_puts_that_off(bare):
    start(bare, "preemption: {grace: 500ms}\n" + LENDER)
    program = build_program(bare.prefix, "examples/hold-devices.c")
    holder = bare.spawn("sh", "-c", f"trap '' TERM; exec {program} gpu=4")
    lease, claimant = await_lease(holder), occupy(bare, "owner")
    eventually(lambda: bare.allot("cancel", "--no-wait", "--grace", "499ms", lease) and holder.poll())
    assert holder.returncode == -signal.SIGKILL
    expect(bare, running=[claimant])


@pytest.mark.parametrize("setting", ["", "preemption:\n"], ids=["omitted", "blank"])
def test_nothing_is_preempted_unless_the_config_says_so(bare, setting):
    borrowers = fill(start(bare, setting + LENDER), "default", 4)
    expect(bare, running=borrowers, waiting=[occupy(bare, "owner")])


def test_a_job_that_would_borrow_preempts_nothing(bare):
    borrowers = fill(start(bare, PATIENT + HALVES), "a", 2, 2)
    expect(bare, running=borrowers, waiting=[occupy(bare, "b", 3)])


@pytest.mark.parametrize(
    ("setting", "flags"),
    [("max-running: 1", []), ("user-limit: {gpu: 1}", []), ("order: fifo", ["-r", "matlab=1"])],
    ids=["running-jobs", "user-limit", "another-resource"],
)
def test_nothing_is_preempted_unless_the_claimant_could_then_start(bare, setting, flags):
    text = f"queues: {{owner: {{capacity: {{gpu: 4}}, {setting}}}, default: {{}}}}"
    obstacle = occupy(start(bare, PATIENT + text, resources="matlab: 1"), "owner", 1, *flags)
    (borrower,) = fill(bare, "default", 3)
    claimant = occupy(bare, "owner", 1, *flags)
    expect(bare, running=[obstacle, borrower], waiting=[claimant])


def test_nothing_is_preempted_for_a_job_that_needs_a_drained_device(bare):
    start(bare, PATIENT + LENDER).allot("drain", "gpu0")
    borrowers = fill(bare, "default", 3)
    expect(bare, running=borrowers, waiting=[occupy(bare, "owner", 2, "--device", "gpu0")])


def test_a_claim_to_a_named_device_takes_its_holder(bare):
    old, young = fill(start(bare, PATIENT + LENDER), "default", 2, 2)
    claimant = occupy(bare, "owner", 1, "--device", bare.show(old)["devices"][0])
    expect(bare, running=[claimant, young], waiting=[old])


def test_a_job_that_may_not_borrow_waits_for_its_guarantee(bare):
    (first,) = fill(start(bare, PATIENT + HALVES), "a", 2)
    assert "queue a is guaranteed 2 gpu" in refused(bare, "-q", "a", "-g", 3, "--no-borrow")
    safe = occupy(bare, "a", 1, "--no-borrow")
    expect(bare, waiting=[safe])
    assert "may not borrow" in why(bare, safe)
    finish(bare, first)
    expect(bare, running=[safe])
    assert "may not borrow" in bare.refusal("update", "-g", 3, safe)


@pytest.mark.parametrize("capacity", ["{}", "{vcores: 4}", "{gpu: 0}"])
def test_no_borrow_is_no_way_to_keep_what_another_queue_owns(bare, capacity):
    start(bare, PATIENT + f"queues: {{owner: {{capacity: {{gpu: 4}}}}, guest: {{capacity: {capacity}}}}}")
    assert "queue guest is guaranteed 0 gpu" in refused(bare, "-q", "guest", "-g", 4, "--no-borrow")


def test_a_running_job_cannot_grow_into_what_is_being_reclaimed(bare):
    (bystander,) = fill(start(bare, PATIENT + LENDER), "default", 1)
    occupy_deaf(bare, "victim", "default", 2)
    bare.pid_of("victim")
    claimant = occupy(bare, "owner", 3)
    await_term(bare, "victim")
    assert f"job {claimant}" in bare.refusal("update", "-g", 2, bystander)


def test_a_job_that_may_not_borrow_is_safe_even_when_its_guarantee_goes(bare):
    safe = occupy(start(bare, PATIENT + HALVES), "a", 2, "--no-borrow")
    expect(bare, running=[safe])
    reload(bare, PATIENT + "queues: {a: {}, b: {capacity: {gpu: 4}}}")
    restart(bare)
    expect(bare, running=[safe], waiting=[occupy(bare, "b", 4)])


def preemption(life):
    victim = life.submit("victim", 7, "-q", "default")
    life.await_start("victim")
    life.let_go("claimant")
    with life.endangered():
        claimant = life.submit("claimant", 0, "-q", "owner")
        eventually(lambda: len(life.lines("victim.starts")) > 1)
    life.let_go("victim")
    life.allot("wait", victim, check=7)
    life.check_ran_once("claimant", claimant, "done", 0)

    shown = life.machine.show(victim)
    assert (shown["state"], shown["preemptions"]) == ("failed", 1), shown
    assert life.lines("victim.starts") == [str(victim)] * 2
    assert life.allot("logs", victim).count("output of victim\n") == 2


@pytest.mark.root
def test_a_preemption_survives_a_kill_at_every_step(bare, cgroup):
    bare.configure(gpus=1, extra=f"{PATIENT}{LENDER}\n")
    test_crash.kill_at_every_step(bare, cgroup, preemption)
