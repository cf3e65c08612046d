"""What holds while the daemon is down, and what it makes of the machine when it comes back."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path

import pytest
from harness import cgroup_of, eventually, is_alive, use_memory
from programs import await_lease, start_holder

ALL_GPUS = ("-g", 4)


def shim_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def await_death(pid):
    eventually(lambda: not is_alive(pid))


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    await_death(pid)


def outcome(machine, job):
    machine.allot("wait", job, check=None)
    shown = machine.show(job)
    return shown["state"], shown["exit_code"]


def holders(machine):
    return {name: device["jobs"] for name, device in machine.devices().items() if device["jobs"]}


def start_run(machine, command, *flags):
    """A foreground job, and its id once the daemon has it."""
    known = len(machine.json("ps", "--all"))
    client = machine.spawn("allot", "run", *flags, "--", *command)
    return client, eventually(lambda: machine.json("ps", "--all")[known:])[0]["id"]


def edit_store(machine, statement, *values):
    with contextlib.closing(sqlite3.connect(machine.state / "allot.db")) as store, store:
        store.execute(statement, values)


def refusal_to_start(machine, state=None, socket=None):
    places = ["--state", state or machine.state, "--socket", socket or machine.socket]
    # One that starts after all is stopped by TERM, so that it takes its cgroups with it.
    result = machine.run("timeout", 10, "allotd", "--config", machine.config, *places, check=None)
    assert result.returncode not in (0, 124), result
    return result.stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_one_job_is_adopted_and_another_that_ended_meanwhile_keeps_its_status(machine, how):
    staying = machine.hold("staying", "--device", "gpu0", then="echo late")
    ending = machine.hold("ending", "--device", "gpu1", then="echo last words; exit 7")
    waiting = machine.submit("true", "--device", "gpu0")
    machine.pid_of("staying")
    shim = shim_of(machine.pid_of("ending"))
    machine.stop(how)
    machine.let_go("ending")
    await_death(shim)
    machine.start()

    assert outcome(machine, ending) == ("failed", 7)
    assert machine.allot("logs", ending).stdout == "last words\n"
    machine.allot("run", "-g", 3, "--", "true")
    eventually(lambda: holders(machine) == {"gpu0": [staying]})
    assert machine.show(waiting)["state"] == "waiting"

    machine.let_go("staying")
    assert outcome(machine, staying) == outcome(machine, waiting) == ("done", 0)
    assert machine.allot("logs", staying).stdout == "late\n"


@pytest.mark.parametrize("differing", ["start time", "boot"])
def test_a_saved_pid_that_now_is_another_process_is_neither_adopted_nor_killed(machine, differing):
    lease = await_lease(start_holder(machine))
    machine.kill()
    bystander = machine.spawn("sleep", 600)
    start = int(Path(f"/proc/{bystander.pid}/stat").read_text().split()[21])
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    identity = f"{start} {boot[::-1]}" if differing == "boot" else f"{start - 1} {boot}"
    edit_store(machine, "UPDATE jobs SET witness = ? WHERE id = ?", f"{bystander.pid} {identity}", lease)
    machine.start()

    machine.allot("cancel", "--grace", 0, lease, check=None)
    assert outcome(machine, lease) == ("lost", None)
    machine.allot("run", *ALL_GPUS, "--", "true")
    assert bystander.poll() is None


@pytest.mark.root
def test_the_filter_holds_while_the_daemon_is_down_and_after_it_is_back(machine):
    client, _ = start_run(machine, ["sh", "-c", "while read _; do can-open dev/*; done"], "--device", "gpu2")

    def opened():
        print(file=client.stdin, flush=True)
        return client.stdout.readline()

    assert opened() == "gpu2\n"
    machine.kill()
    assert opened() == "gpu2\n"
    machine.start()
    assert opened() == "gpu2\n"


def test_the_time_limit_holds_while_the_daemon_is_down(machine):
    job = machine.hold("slow", "-t", "2s")
    pid = machine.pid_of("slow")
    machine.kill()
    await_death(pid)
    assert outcome(machine.start(), job) == ("timeout", 124)


def test_a_foreground_job_ends_with_its_client_while_the_daemon_is_down(machine):
    client, job = start_run(machine, ["sh", "-c", "echo $$; exec sleep 600"])
    pid = int(client.stdout.readline())
    machine.kill()
    client.kill()
    await_death(pid)
    assert outcome(machine.start(), job)[0] == "cancelled"


def test_a_foreground_job_gives_its_status_while_the_daemon_is_down(machine):
    client, job = start_run(machine, ["sh", "-c", "echo ready; read status; exit $status"])
    client.stdout.readline()
    machine.kill()
    client.communicate("7\n", timeout=30)
    assert client.returncode == 7
    assert outcome(machine.start(), job) == ("failed", 7)


def start_run_as_the_daemon_dies(machine, *command):
    """The job has its turn, and the daemon is dead before the client hands over its descriptors."""
    machine.hold("blocker", *ALL_GPUS)
    client, job = start_run(machine, command, *ALL_GPUS)
    client.send_signal(signal.SIGSTOP)
    machine.let_go("blocker")
    machine.await_state(job, "running")
    machine.kill()
    client.send_signal(signal.SIGCONT)
    return client


def test_a_foreground_job_starts_on_descriptors_handed_over_after_the_daemon_died(machine):
    client = start_run_as_the_daemon_dies(machine, "cat")
    assert client.communicate("typed", timeout=30)[0] == "typed"
    assert client.returncode == 0


def test_a_foreground_job_says_why_it_could_not_be_run_while_the_daemon_is_down(machine):
    client = start_run_as_the_daemon_dies(machine, "absent-command")
    assert "absent-command" in client.communicate(timeout=30)[1]
    assert client.returncode == 127


def test_a_cancel_is_carried_through_while_the_daemon_is_down(machine):
    job = machine.submit("trap '' TERM; echo $$ > new; mv new stubborn.pid; exec sleep 600")
    pid = machine.pid_of("stubborn")
    machine.allot("cancel", "--no-wait", "--grace", "1s", job)
    machine.kill()
    await_death(pid)
    assert outcome(machine.start(), job) == ("cancelled", 137)


@pytest.mark.root
def test_a_job_killed_for_memory_while_the_daemon_is_down_says_so(limiting):
    job = limiting.hold("greedy", "-m", "32Mi", then=f"exec {use_memory(128)}")
    shim = shim_of(limiting.pid_of("greedy"))
    limiting.kill()
    limiting.let_go("greedy")
    await_death(shim)
    assert outcome(limiting.start(), job) == ("failed", 137)
    assert "memory" in limiting.show(job)["reason"]


def test_a_job_runs_though_the_daemon_is_back_before_its_shim_has_started_it(machine):
    machine.allot("run", "--", "true")
    spares = machine.run("pgrep", "--parent", machine.daemon.pid, "allot-shim").stdout.split()
    machine.run("kill", "-STOP", *spares)
    try:
        job = machine.submit("echo ran", "-g", 1)
        machine.await_state(job, "running")
        machine.kill()
        machine.start()
    finally:
        machine.run("kill", "-CONT", *spares)
    assert outcome(machine, job) == ("done", 0), machine.show(job)["reason"]
    assert machine.allot("logs", job).stdout == "ran\n"


def test_a_drain_and_a_resume_survive(machine):
    machine.allot("drain", "gpu0", "gpu1")
    machine.allot("resume", "gpu1")
    machine.kill()
    states = [device["state"] for device in machine.start().json("devices")]
    assert states == ["drained", "free", "free", "free"]


@pytest.mark.root
@pytest.mark.parametrize("daemon_is_up", [True, False], ids=["daemon up", "daemon down"])
def test_a_job_whose_shim_is_killed_keeps_its_device_and_ends_as_lost(machine, daemon_is_up):
    job = machine.hold("orphan", "--device", "gpu0")
    pid = machine.pid_of("orphan")
    if not daemon_is_up:
        machine.kill()
    kill(shim_of(pid))
    if not daemon_is_up:
        machine.start()

    machine.allot("run", "--device", "gpu0", "--wait-timeout", "100ms", "--", "true", check=75)
    assert is_alive(pid) and holders(machine) == {"gpu0": [job]}
    machine.let_go("orphan")
    assert outcome(machine, job) == ("lost", None)
    machine.allot("run", *ALL_GPUS, "--", "true")


@pytest.mark.root
def test_a_job_whose_shim_is_killed_can_be_cancelled(machine):
    job = machine.hold("orphan", *ALL_GPUS)
    pid = machine.pid_of("orphan")
    kill(shim_of(pid))
    machine.allot("cancel", job)
    assert not is_alive(pid)
    assert outcome(machine, job)[0] == "cancelled"
    machine.allot("run", *ALL_GPUS, "--", "true")


def test_a_job_is_lost_and_not_run_again_when_everything_dies_at_once(machine):
    job = machine.submit("echo started; echo $$ > new; mv new doomed.pid; exec sleep 600", *ALL_GPUS)
    waiting = machine.submit("true", *ALL_GPUS)
    pid = machine.pid_of("doomed")
    machine.kill()
    kill(shim_of(pid))
    # Without isolation it has gone with its shim.
    with contextlib.suppress(ProcessLookupError):
        kill(pid)
    machine.start()

    machine.allot("wait", job, check=125)
    assert outcome(machine, job) == ("lost", None)
    assert machine.show(job)["reason"]
    assert machine.allot("logs", job).stdout == "started\n"
    assert outcome(machine, waiting) == ("done", 0)


def test_a_waiting_foreground_job_keeps_its_place(machine):
    machine.hold("blocker", *ALL_GPUS)
    client, job = start_run(machine, ["sh", "-c", "echo $ALLOT_JOB_ID >> order"], *ALL_GPUS)
    later = machine.submit("echo $ALLOT_JOB_ID >> order", *ALL_GPUS)
    shim = shim_of(machine.pid_of("blocker"))

    # The devices are free before the client can be back, which is when its place is easiest to lose.
    client.send_signal(signal.SIGSTOP)
    machine.kill()
    machine.let_go("blocker")
    await_death(shim)
    machine.start()
    client.send_signal(signal.SIGCONT)

    assert client.wait(30) == 0
    machine.allot("wait", later)
    assert (machine.dir / "order").read_text().split() == [str(job), str(later)]


def test_a_waiting_foreground_job_whose_client_died_meanwhile_never_runs(machine):
    machine.hold("blocker", *ALL_GPUS)
    client, job = start_run(machine, ["touch", "ran"], *ALL_GPUS)
    machine.kill()
    client.kill()
    machine.let_go("blocker")
    machine.start().allot("run", *ALL_GPUS, "--", "true")
    assert outcome(machine, job)[0] == "cancelled"
    assert not (machine.dir / "ran").exists()


@pytest.mark.root
def test_a_device_removed_from_the_config_stays_its_holders_alone_and_then_goes(machine):
    job = machine.hold("holder", "--device", "gpu3", then="can-open dev/*")
    waiting = machine.submit("true", "--device", "gpu3")
    machine.pid_of("holder")
    machine.stop()
    machine.config.write_text(machine.config.read_text().replace(f", {machine.nodes[3]}", ""))
    machine.start()

    assert machine.allot("run", "-g", 3, "--", "can-open", *machine.nodes).stdout == "gpu0,gpu1,gpu2\n"
    machine.let_go("holder")
    assert outcome(machine, job) == ("done", 0)
    assert machine.allot("logs", job).stdout.splitlines() == [
        "allot: device gpu3 is offline: its plugin no longer finds it",
        "gpu3",
    ]
    eventually(lambda: "gpu3" not in machine.devices())
    shown = machine.show(waiting)
    assert not shown["devices"] and "gpu3" in shown["reason"]


@pytest.mark.root
def test_a_device_renamed_while_held_gets_no_second_holder(machine):
    job = machine.hold("holder", "--device", "gpu3", then="can-open dev/renamed")
    machine.pid_of("holder")
    machine.stop()
    machine.nodes[3].rename(machine.dir / "dev/renamed")
    machine.config.write_text(machine.config.read_text().replace("gpu3", "renamed"))
    machine.start()

    following = machine.submit("can-open dev/*", "--device", "renamed")
    assert machine.allot("run", "--", "can-open", "dev/renamed").stdout == "\n"
    assert machine.show(following)["state"] == "waiting"
    machine.let_go("holder")
    for each in (job, following):
        machine.allot("wait", each, timeout=20)
        assert machine.allot("logs", each).stdout.splitlines()[-1] == "renamed"


@contextlib.contextmanager
def spoilt_store(machine):
    """Gives the store of a stopped daemon, and afterwards puts it back as it was."""
    store = machine.state / "allot.db"
    # A last connection folds the log into the main file, so that damage to that cannot be masked.
    edit_store(machine, "PRAGMA wal_checkpoint")
    sound = store.read_bytes()
    try:
        yield store
    finally:
        for log in machine.state.glob("allot.db-*"):
            log.unlink()
        store.write_bytes(sound)


def overwrite_header(machine, store):
    store.write_bytes(b"not a database " * 8 + store.read_bytes()[120:])


def overwrite_jobs(machine, store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        (size,) = database.execute("PRAGMA page_size").fetchone()
        pages = database.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'jobs'").fetchall()
    with store.open("r+b") as file:
        for (page,) in pages:
            os.pwrite(file.fileno(), b"\xff" * size, (page - 1) * size)


def mark_as_newer(machine, store):
    edit_store(machine, "PRAGMA user_version = 999")


@pytest.mark.parametrize("damage", [overwrite_header, overwrite_jobs, mark_as_newer])
def test_a_store_that_cannot_be_read_is_refused_and_left_untouched(machine, damage):
    job = machine.submit("exit 7")
    machine.allot("wait", job, check=7)
    machine.stop()
    with spoilt_store(machine) as store:
        damage(machine, store)
        damaged = store.read_bytes()
        assert str(store) in refusal_to_start(machine)
        assert store.read_bytes() == damaged
    assert outcome(machine.start(), job) == ("failed", 7)


def test_an_emptied_store_is_refused_while_its_jobs_run(machine):
    job = machine.hold("holder", *ALL_GPUS)
    machine.pid_of("holder")
    machine.stop()
    with spoilt_store(machine) as store:
        store.write_bytes(b"")
        assert str(machine.state) in refusal_to_start(machine)
    machine.start().let_go("holder")
    assert outcome(machine, job) == ("done", 0)


@pytest.mark.parametrize("shared, other", [("state", "socket"), ("socket", "state")])
def test_a_second_daemon_is_refused_and_harms_nothing(machine, shared, other):
    job = machine.hold("holder", *ALL_GPUS)
    machine.pid_of("holder")
    assert str(getattr(machine, shared)) in refusal_to_start(machine, **{other: machine.dir / "other"})
    assert machine.json("info")["pid"] == machine.daemon.pid
    machine.let_go("holder")
    assert outcome(machine, job) == ("done", 0)


@contextlib.contextmanager
def unkillable(pid):
    """A process in the v1 freezer ignores KILL until it is thawed, as one that is stuck in a driver does."""
    if ":freezer:" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("needs the v1 freezer")
    freezer = cgroup_of(pid, "freezer") / f"allot-test-{pid}"
    freezer.mkdir()
    try:
        (freezer / "cgroup.procs").write_text(str(pid))
        (freezer / "freezer.state").write_text("FROZEN")
        eventually(lambda: (freezer / "freezer.state").read_text() == "FROZEN\n")
        yield
    finally:
        (freezer / "freezer.state").write_text("THAWED")
        with contextlib.suppress(ProcessLookupError):
            kill(pid)
        eventually(lambda: not (freezer / "tasks").read_text())
        freezer.rmdir()


@pytest.mark.root
def test_a_process_that_outlasts_kill_costs_its_device_alone_even_across_a_restart(machine):
    job = machine.submit("echo $$ > new; mv new stuck.pid; exec sleep 600", "--device", "gpu0")
    following = machine.submit("true", "--device", "gpu0")
    with unkillable(machine.pid_of("stuck")):
        machine.allot("cancel", "--no-wait", "--grace", 0, job)
        for _ in ("before the restart", "after it"):
            eventually(lambda: machine.devices()["gpu0"]["state"] == "releasing")
            machine.allot("run", "-g", 3, "--", "true")
            assert machine.devices()["gpu0"]["reason"]
            assert machine.show(following)["state"] == "waiting"
            machine.kill()
            machine.start()
    assert outcome(machine, following) == ("done", 0)
    assert outcome(machine, job)[0] == "cancelled"
