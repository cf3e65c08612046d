"""A failing fsync, a clock that is set, and a hung name service, each for one daemon or command alone."""

import os
import signal

import pytest
from harness import eventually, is_alive
from mishaps import Mishaps
from pasts import SECOND, now
from programs import await_lease, start_holder
from test_recovery import await_death, kill, outcome, shim_of

YEAR_SECONDS = 365 * 86400
HOUR_SECONDS = 3600
JUMPS = pytest.mark.parametrize("jump", [YEAR_SECONDS, -YEAR_SECONDS], ids=["forward", "back"])


@pytest.fixture
def mishaps(bare):
    return Mishaps(bare.configure())


def ids(machine):
    return [job["id"] for job in machine.json("ps", "--all")]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_job_refused_for_a_failed_sync_does_not_come_to_life_after_a_restart(bare, mishaps, how):
    bare.start().allot("run", "--", "true")
    bare.allot("drain", "gpu0")
    with mishaps.during("sync-fails"):
        complaint = bare.refusal("submit", "--device", "gpu0", "--", "true")
        bare.stop(how)
    assert "cannot write to the store" in complaint and "I/O error" in complaint
    assert ids(bare.start()) == [1]


@pytest.mark.parametrize("crash", [False, True], ids=["daemon stays", "daemon killed"])
def test_nothing_starts_while_syncs_fail_and_nothing_is_lost(bare, mishaps, crash):
    first = bare.start().hold("first", "-g", 4, then="exit 7")
    waiting = bare.submit("echo ran >> runs", "-g", 4)
    bare.pid_of("first")
    with mishaps.during("sync-fails"):
        bare.let_go("first")
        eventually(lambda: "cannot write" in bare.show(waiting)["reason"])
        assert not (bare.dir / "runs").exists()
        if crash:
            bare.kill()
    if crash:
        bare.start()
    assert [outcome(bare, job) for job in (first, waiting)] == [("failed", 7), ("done", 0)]
    assert (bare.dir / "runs").read_text() == "ran\n"


def test_a_first_start_on_which_syncs_fail_says_so_and_spoils_nothing(bare, mishaps):
    with mishaps.during("sync-fails"), pytest.raises(AssertionError, match="I/O error"):
        bare.start()
    bare.start().allot("run", "--", "true")


@JUMPS
@pytest.mark.parametrize("daemon_is_up", [True, False], ids=["daemon up", "daemon down"])
def test_a_clock_jump_ends_no_lease_and_no_wait(bare, mishaps, jump, daemon_is_up):
    holder = start_holder(bare.start())
    lease = await_lease(holder)
    bare.allot("update", "-t", "1h", lease)
    waiting = bare.submit("true", "-g", 4, "--wait-timeout", "1h")
    if not daemon_is_up:
        bare.kill()
    mishaps.begin("clock", jump)
    if daemon_is_up:
        bare.allot("update", "-t", "2h", lease)
        bare.kill()

    # The second start must not move them again.
    for _ in range(2):
        bare.start().allot("run", "--", "sleep", "0.1")
        assert bare.states(lease, waiting) == ["running", "waiting"]
        assert 0 < now() + jump * SECOND - bare.show(lease)["started_usec"] < HOUR_SECONDS * SECOND
        bare.kill()
    assert holder.poll() is None
    assert bare.log.read_text().count("the clock was set") == 1


@pytest.mark.root
def test_a_job_that_loses_its_shim_after_a_jump_forward_keeps_its_time(bare, mishaps):
    job = bare.start().hold("orphan", "-t", "5m", then="touch finished")
    pid = bare.pid_of("orphan")
    mishaps.begin("clock", YEAR_SECONDS)
    kill(shim_of(pid))
    eventually(lambda: "has lost its shim" in bare.log.read_text())
    bare.allot("run", "--", "sleep", "0.1")
    assert is_alive(pid)
    bare.let_go("orphan")
    assert outcome(bare, job) == ("lost", None) and (bare.dir / "finished").exists()


def test_a_jump_back_stretches_no_limit(bare, mishaps):
    holder = start_holder(bare.start())
    lease = await_lease(holder)
    mishaps.begin("clock", -YEAR_SECONDS)
    bare.allot("update", "-t", "1s", lease)
    await_death(holder.pid)
    assert outcome(bare, lease) == ("timeout", 124)


@JUMPS
def test_a_jump_is_not_counted_as_use(bare, mishaps, jump):
    job = bare.start().hold("spanning", "-g", 1)
    bare.pid_of("spanning")
    mishaps.begin("clock", jump)
    bare.let_go("spanning")
    bare.allot("wait", job)
    shown = bare.show(job)
    assert 0 <= shown["ended_usec"] - shown["started_usec"] < HOUR_SECONDS * SECOND
    assert abs(now() + jump * SECOND - shown["ended_usec"]) < HOUR_SECONDS * SECOND


def test_a_jump_back_lets_no_long_job_pass_a_waiting_one(bare, mishaps):
    bare.start().hold("first", "-g", 2, "-t", "1h")
    bare.pid_of("first")
    large = bare.submit("true", "-g", 4)
    mishaps.begin("clock", -YEAR_SECONDS)
    long = bare.submit("sleep 600", "-g", 1, "-t", "10h")
    bare.allot("run", "-g", 1, "-t", "10m", "--", "true")
    assert bare.states(large, long) == ["waiting", "waiting"]


def test_jobs_and_listings_do_without_a_hung_name_service(bare, mishaps):
    bare.start()
    with mishaps.during("names-hang"):
        job = bare.submit("true", "-g", 1, env=mishaps.env)
        bare.allot("wait", job, env=mishaps.env)
        shown = bare.show(job, env=mishaps.env)
    assert shown["user"] == str(shown["uid"])


def test_whatever_needs_a_name_says_that_the_name_service_is_hung(bare, mishaps):
    bare.start()
    bare.config.write_text(bare.config.read_text() + "admins: [daemon]\nqueues: {new: {}}\n")
    other_places = ["--state", bare.dir / "other", "--socket", bare.dir / "other.sock"]
    commands = [
        ["allot", "reload"],
        ["allot", "ps", "--user", "daemon"],
        ["allot", "fence", "on", "--exempt", "daemon"],
        ["allotd", "--config", bare.config, *other_places],
    ]
    with mishaps.during("names-hang"):
        # Together, since each waits ten seconds.
        clients = [bare.spawn(*command, env=mishaps.env) for command in commands]
        bare.allot("run", "-g", 1, "--", "true")
        for client in clients:
            assert "the name service did not answer for user 'daemon'" in client.communicate(timeout=60)[1]
            assert client.returncode == (os.EX_TEMPFAIL if client.args[0] == "allotd" else 125)
    assert "root.new" not in [queue["path"] for queue in bare.json("queues")]
    bare.allot("reload")
    assert "root.new" in [queue["path"] for queue in bare.json("queues")]
