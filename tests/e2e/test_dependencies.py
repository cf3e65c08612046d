"""Jobs that come after others, and jobs that are run again."""

import pytest
import queueing
import test_crash
from harness import ALICE

cgroup = test_crash.cgroup

FLAGS = ["--after", "--after-failure", "--after-any"]


def retry(machine, *words, **options):
    return list(map(int, machine.allot("retry", *words, **options).stdout.split()))


@pytest.mark.parametrize("is_late", [False, True], ids=["before the end", "after the end"])
@pytest.mark.parametrize(
    "ending, expected",
    [
        ("true", ["done", "cancelled", "done"]),
        ("false", ["cancelled", "done", "done"]),
        ("allot cancel $ALLOT_JOB_ID", ["cancelled", "cancelled", "done"]),
    ],
)
def test_a_dependant_runs_or_ends_with_its_reason(machine, ending, expected, is_late):
    first = machine.hold("first", then=ending)
    if is_late:
        machine.let_go("first")
        machine.allot("wait", first, check=None)
    dependants = [machine.submit("true", flag, first) for flag in FLAGS]
    if not is_late:
        assert f"needs job {first} to succeed" in queueing.why(machine, dependants[0])
        queueing.restart(machine)
        assert machine.states(*dependants) == ["waiting"] * 3
        machine.let_go("first")
    machine.allot("wait", *dependants, check=1)
    assert machine.states(*dependants) == expected
    assert f"it needs job {first} to" in queueing.why(machine, dependants[expected.index("cancelled")])


def test_a_dependant_waits_for_all_and_holds_nobody_back(machine):
    one, two = machine.hold("one"), machine.hold("two")
    last = machine.submit("true", "-g", 4, "--after", f"{one},{two}")
    machine.allot("run", "-g", 1, "--", "true")
    machine.let_go("one")
    machine.allot("run", "--after", one, "--", "true")
    assert machine.show(last)["after"] == [two]
    machine.let_go("two")
    machine.allot("wait", last)


def test_a_failure_ends_a_whole_chain(machine):
    chain = [machine.hold("first", then="false")]
    for flags in ([], ["--array", "1-3"], []):
        chain.append(machine.submit("touch ran", "--after", chain[-1], *flags))
    machine.let_go("first")
    machine.allot("wait", chain[-1], check=143)
    assert machine.states(*chain) == ["failed", "cancelled", "cancelled", "cancelled"]
    assert not (machine.dir / "ran").exists()


@pytest.mark.parametrize(
    "ids, cause", [("99", "no job 99"), ("0", "no job 0"), ("", "empty"), ("x", "'x' is not a job id")]
)
def test_an_unknown_job_is_refused(machine, ids, cause):
    for flag in FLAGS:
        assert cause in queueing.refused(machine, flag, ids)
    assert machine.json("ps", "--all") == []


@pytest.mark.parametrize("retries, status", [(1, 1), (2, 0), (5, 0)])
def test_retries_come_before_the_end_that_others_see(machine, retries, status):
    job = machine.submit("echo try $ALLOT_ATTEMPTS; [ x$ALLOT_ATTEMPTS = x2 ]", "-g", 1, "--retries", retries)
    dependant = machine.submit("true", "--after", job)
    machine.allot("wait", job, check=status)
    machine.allot("wait", dependant, check=143 if status else 0)
    assert machine.allot("logs", job).stdout.startswith(
        f"try 0\nallot: it exited with 1; retry 1 of {retries} follows\ntry 1\n"
    )
    assert f"{min(retries, 2)} of {retries} used" in machine.allot("show", job).stdout


def test_a_time_limit_is_retried_and_a_cancel_is_not(machine):
    slow = machine.submit("exec sleep 600", "-t", "50ms", "--retries", 1)
    machine.allot("wait", slow, check=124)
    held = machine.hold("held", "--retries", 1)
    machine.pid_of("held")
    machine.allot("cancel", held)
    assert [machine.show(job).get("attempts") for job in (slow, held)] == [1, None]


def test_retry_repeats_a_job_as_it_was_submitted(machine):
    job = machine.submit("echo $WORD $ALLOT_GPU_SHARE $PWD", "-g", 0.5, "--name", "n", env={"WORD": "kept"})
    machine.allot("wait", job)
    assert "succeeded" in machine.refusal("retry", "--failed", job)
    (repeat,) = retry(machine, job, cwd="/")
    machine.allot("wait", repeat)
    assert machine.allot("logs", repeat).stdout == f"kept 0.5 {machine.dir}\n"
    assert retry(machine, job) == [repeat]
    assert "has not ended" in machine.refusal("retry", machine.hold("held"))
    assert "no job 99" in machine.refusal("retry", 99)


def test_retry_failed_runs_each_failure_once(machine):
    script = 'echo "$0"; [ -e fixed ] || [ "$0" = good ]'
    lines = "good\nb\ngood\nd\ne\n"
    array = int(machine.allot("submit", "--each", "-", "--", "sh", "-c", script, input=lines).stdout)
    single = machine.submit(script, "--array", 1)
    machine.submit(script)
    machine.submit("true")
    machine.allot("cancel", machine.hold("unwanted"))
    machine.allot("run", "--", "false", check=1)
    machine.allot("wait", "--all", check=1)

    (machine.dir / "fixed").touch()
    machine.allot("wait", *retry(machine, f"{array}.4", f"{single}.1"))
    repeats = retry(machine, "--failed")
    machine.allot("wait", *repeats)
    assert [machine.allot("logs", job).stdout for job in repeats] == ["b\ne\n", "sh\n"]
    assert retry(machine, f"{array}.2") == repeats[:1]
    assert retry(machine, "--failed") == []


def test_retry_failed_finishes_a_cancelled_array(machine):
    array = machine.submit(
        "[ $ALLOT_TASK_ID != 2 ] || [ -e again ] || allot cancel $ALLOT_ARRAY_ID", "--array", "1-4%1"
    )
    machine.allot("wait", array, check=1)
    (machine.dir / "again").touch()
    (repeat,) = retry(machine, "--failed", array)
    machine.allot("wait", repeat)
    assert [task["task"] for task in machine.json("ps", "--array", repeat)] == [2, 3, 4]


@pytest.mark.root
def test_only_its_owner_runs_a_job_again(machine):
    job = machine.submit("id -u; false", user=ALICE)
    machine.allot("wait", job, check=1)
    assert "only its owner" in machine.refusal("retry", job)
    assert retry(machine, "--failed") == []
    (repeat,) = retry(machine, "--failed", user=ALICE)
    assert machine.allot("logs", "-f", repeat).stdout == f"{ALICE}\n"


def sweep(life):
    life.let_go("task")
    life.let_go("last")
    with life.endangered():
        array = life.submit("task", 0, "--array", "1-2")
        last = life.submit("last", 0, "--after", array)
        life.allot("wait", last)
    tasks = [task["id"] for task in life.machine.json("ps", "--array", array)]
    assert len(tasks) == 2 and sorted(map(int, life.lines("task.starts"))) == tasks
    life.check_ran_once("last", last, "done", 0)
    life.ids = sorted(life.ids + tasks)


@pytest.mark.root
def test_a_sweep_survives_a_kill_at_every_step(bare, cgroup):
    test_crash.kill_at_every_step(bare.configure(gpus=1), cgroup, sweep)
