"""A store that is damaged or has lost commits is refused, left as it is, and never replaced."""

import os

import pytest
from harness import REPO, eventually
from test_recovery import await_death, outcome, refusal_to_start, shim_of

PAGE_BYTES = 4096
LOG_HEADER_BYTES = 32
FRAME_BYTES = 24 + PAGE_BYTES
STORE, LOG, MARK = "allot.db", "allot.db-wal", "allot.mark"


def files_of(machine):
    """SQLite makes an empty log in order to read."""
    files = {path.name: path.read_bytes() for path in machine.state.glob("allot.*")}
    return {name: content for name, content in files.items() if content or name != LOG}


def put_back(machine, files):
    for path in machine.state.glob("allot.*"):
        path.unlink()
    for name, content in files.items():
        (machine.state / name).write_bytes(content)


def overwrite(path, offset, junk=b"\xa5" * 64):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), junk, offset)


def delete(*names):
    return lambda state: [(state / name).unlink(missing_ok=True) for name in names]


def truncate(name, size):
    return lambda state: os.truncate(state / name, size)


def spoil(name, offset):
    return lambda state: overwrite(state / name, offset)


STORE_DAMAGE = {
    "emptied": truncate(STORE, 0),
    "cut to a byte": truncate(STORE, 1),
    "cut to a page": truncate(STORE, PAGE_BYTES),
    "cut within a page": truncate(STORE, 12 * PAGE_BYTES + 100),
    "zeroed": lambda state: overwrite(state / STORE, 0, bytes((state / STORE).stat().st_size)),
    "deleted": delete(STORE),
    "deleted with its log": delete(STORE, LOG),
}
LOG_DAMAGE = {
    "log deleted": delete(LOG),
    "log emptied": truncate(LOG, 0),
    "log cut short": truncate(LOG, LOG_HEADER_BYTES + 6 * FRAME_BYTES),
    "log's header spoilt": spoil(LOG, 0),
    "log's frame spoilt": spoil(LOG, LOG_HEADER_BYTES + 6 * FRAME_BYTES + 100),
}


def check_refused_until_put_back(machine, damage):
    sound = files_of(machine)
    damage(machine.state)
    damaged = files_of(machine)
    try:
        complaint = refusal_to_start(machine)
        assert files_of(machine) == damaged
    finally:
        put_back(machine, sound)
    assert str(machine.state / STORE) in complaint
    return complaint


@pytest.mark.parametrize("name", STORE_DAMAGE)
def test_a_stopped_daemons_store(machine, name):
    job = machine.submit("exit 7")
    machine.allot("wait", job, check=7)
    machine.stop()
    assert "RECOVERY" in check_refused_until_put_back(machine, STORE_DAMAGE[name])
    assert outcome(machine.start(), job) == ("failed", 7)


@pytest.mark.parametrize("name", [*LOG_DAMAGE, "emptied", "deleted", "deleted with its log"])
def test_a_killed_daemons_store_beside_a_live_job(machine, name):
    ended = machine.submit("echo ran >> runs")
    machine.allot("wait", ended)
    running = machine.hold("running", "-g", 4, then="exit 7")
    waiting = machine.submit("true", "-g", 4)
    machine.pid_of("running")
    machine.kill()
    check_refused_until_put_back(machine, (STORE_DAMAGE | LOG_DAMAGE)[name])

    machine.start().let_go("running")
    assert [outcome(machine, job)[1] for job in (ended, running, waiting)] == [0, 7, 0]
    assert (machine.dir / "runs").read_text() == "ran\n"


def test_a_lost_log_does_not_run_a_job_twice_unless_the_admin_accepts_the_loss(machine):
    machine.allot("drain", "gpu0")
    job = machine.submit("echo ran >> runs", "--device", "gpu0")
    machine.stop()
    machine.start().allot("resume", "gpu0")
    machine.allot("wait", job)
    machine.kill()
    (machine.state / LOG).unlink()
    assert f"{LOG} is missing or damaged" in refusal_to_start(machine)

    (machine.state / MARK).unlink()
    assert machine.start().show(job)["state"] == "waiting"


def test_a_backup_can_be_put_in_place_of_a_stopped_daemons_store(machine):
    kept = machine.submit("true")
    machine.allot("wait", kept)
    machine.stop()
    backup = (machine.state / STORE).read_bytes()
    machine.start().allot("run", "--", "true")
    machine.stop()
    (machine.state / STORE).write_bytes(backup)
    assert [job["id"] for job in machine.start().json("ps", "--all")] == [kept]


def test_a_first_start_that_was_cut_short_is_no_obstacle(bare):
    bare.state.mkdir()
    (bare.state / f"{STORE}.new").write_bytes(b"half made")
    bare.configure().start().allot("run", "--", "true")


def test_a_damaged_mark_is_no_obstacle(machine):
    job = machine.submit("exit 7")
    machine.kill()
    overwrite(machine.state / MARK, 0)
    assert outcome(machine.start(), job) == ("failed", 7)


def try_to_start(machine):
    try:
        return machine.start()
    except AssertionError:
        assert machine.daemon.poll() == 1
        return None


def test_whichever_page_is_damaged_the_daemon_says_so_or_runs_the_waiting_jobs_rightly(machine):
    machine.allot("run", "--", "true")
    machine.allot("drain", "gpu0", "gpu1")
    long_variable = {"LONG": "x" * 2 * PAGE_BYTES}
    for flags in ([], ["--array", "1-1"]):
        machine.submit('echo "${#LONG}" >> runs', "--device", "gpu0", *flags, env=long_variable)
    machine.stop()
    sound = files_of(machine)

    refusals = 0
    for page in range(int.from_bytes(sound[STORE][28:32])):
        (machine.dir / "runs").write_text("")
        machine.log.unlink()
        overwrite(machine.state / STORE, page * PAGE_BYTES, b"\xa5" * PAGE_BYTES)
        damaged = files_of(machine)
        if try_to_start(machine):
            assert machine.devices()["gpu1"]["state"] == "drained", page
            machine.allot("resume", "gpu0")
            eventually(lambda: not machine.json("ps") or "RECOVERY" in machine.log.read_text())
            if "RECOVERY" not in machine.log.read_text():
                assert (machine.dir / "runs").read_text() == f"{2 * PAGE_BYTES}\n" * 2, page
            assert machine.stop() == 0
        else:
            assert "RECOVERY" in machine.log.read_text(), page
            assert files_of(machine)[STORE] == damaged[STORE], page
            refusals += 1
        put_back(machine, sound)
    assert refusals > 5


def test_the_manuals_way_to_salvage_a_store(machine):
    ended = machine.submit("exit 7")
    machine.allot("wait", ended, check=7)
    running = machine.hold("running", "-g", 1, then="exit 9")
    shim = shim_of(machine.pid_of("running"))
    machine.stop()
    query = "SELECT rootpage FROM sqlite_master WHERE name = 'active_jobs'"
    page = int(machine.run("sqlite3", machine.state / STORE, query).stdout)
    overwrite(machine.state / STORE, (page - 1) * PAGE_BYTES)
    assert "RECOVERY" in refusal_to_start(machine)

    manual = (REPO / "docs/man/allotd.8.scd").read_text()
    salvage = manual.partition("To salvage a store")[2].split("```")[1]
    machine.run("sh", "-ec", salvage, cwd=machine.state)
    machine.let_go("running")
    await_death(shim)
    machine.start()
    assert [outcome(machine, job) for job in (ended, running)] == [("failed", 7), ("failed", 9)]
