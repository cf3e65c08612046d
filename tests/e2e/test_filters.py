"""Picking jobs for ps and cancel."""

import pytest
import queueing
from harness import ALICE, BOB, escapee, is_alive

SLEEP = "exec sleep 600"


def listed(machine, *flags, **options):
    return [job["id"] for job in machine.json("ps", *flags, **options)]


def alive(machine):
    return listed(machine, "--state", "waiting,running")


def test_ps_lists_what_meets_every_filter(bare):
    queueing.start(bare, "queues: {a: {queues: {x: {}, y: {}}}, b: {}}")
    failed = bare.submit("false", "-q", "x", "--name", "lr-1")
    bare.allot("wait", failed, check=1)
    running = bare.submit(SLEEP, "-q", "y", "-g", 4, "--name", "lr-2")
    waiting = bare.submit(SLEEP, "-q", "b", "-g", 4, "--name", "other")
    bare.await_state(running, "running")
    assert listed(bare, "--queue", "a") == [running]
    assert listed(bare, "--all", "--mine", "--name", "lr-*") == [failed, running]
    assert listed(bare, "--state", "Failed, waiting") == [failed, waiting]
    assert listed(bare, "--last", 2) == [running, waiting]
    assert listed(bare, "--last", 9, "-q", "root.a.x") == [failed]
    assert listed(bare, "--user", 4242) == []


@pytest.mark.parametrize(
    "words, cause",
    [
        (["ps", "--state", "runing"], "'runing' is not one of"),
        (["ps", "--last", 0], "--last"),
        (["ps", "--array", 1], "not an array"),
        (["cancel"], "needs a job id"),
        (["cancel", "--state", ""], "is not one of"),
        (["cancel", "--user", "no-such-user"], "no user 'no-such-user'"),
        (["cancel", "--user", ""], "no user ''"),
        (["cancel", "1", "9-1"], "9-1 is empty"),
        (["cancel", "1-"], "not a job id"),
        (["cancel", "--mine", "--all-users"], "cannot go with"),
    ],
    ids=str,
)
def test_bad_input_is_refused_and_ends_nothing(machine, words, cause):
    job = machine.submit(SLEEP)
    assert cause in machine.refusal(*words)
    assert alive(machine) == [job]


def test_a_range_starts_none_of_its_jobs_and_returns_when_they_have_gone(machine):
    first = machine.submit(f"{escapee('deaf')}; {SLEEP}", "-g", 4)
    pid = machine.pid_of("deaf")
    rest = [machine.submit("touch ran", "-g", 1) for _ in range(5)]
    kept = machine.submit(SLEEP, "-g", 4)
    assert "cancelled 6 jobs" in machine.allot("cancel", "--grace", "200ms", f"{first}-{rest[-1]}").stderr
    assert not is_alive(pid)
    machine.await_state(kept, "running")
    assert not (machine.dir / "ran").exists()


def test_a_filter_narrows_ids_and_an_empty_one_matches_nothing(machine):
    one, two, three = (machine.submit(SLEEP, "--name", name) for name in ("a", "b", "a"))
    for flag in ("--name", "--queue"):
        assert "cancelled 0 jobs" in machine.allot("cancel", flag, "").stderr
    machine.allot("cancel", "--name", "a", one, two)
    assert alive(machine) == [two, three]


@pytest.mark.root
def test_an_admin_hits_other_users_only_by_naming_them(machine):
    nobody = 65534
    own, alices, bobs, nobodys = (machine.submit(SLEEP, user=user) for user in (None, ALICE, BOB, nobody))
    assert "1 job of yours" in machine.allot("cancel", "1-100").stderr
    machine.allot("cancel", "--queue", "default")
    assert alive(machine) == [alices, bobs, nobodys]
    machine.allot("cancel", f"{own}-100", "--user", "nobody", "--grace", 1)
    assert "left 1" in machine.refusal("cancel", "--all-users", user=ALICE)
    assert alive(machine) == [bobs]
    machine.allot("cancel", "--all-users")
    assert alive(machine) == []
