"""A store that cannot be written: because its disk is full, and because the commit itself fails."""

import contextlib
import errno
import resource

import pytest
from harness import eventually, is_alive


class FullDisk:
    COMPLAINT = "full"

    def __init__(self, machine):
        self.ballast = machine.state / "ballast"

    def begin(self):
        with self.ballast.open("ab", buffering=0) as file, pytest.raises(OSError) as caught:
            while True:
                file.write(bytes(4096))
        assert caught.value.errno == errno.ENOSPC

    def end(self):
        self.ballast.unlink(missing_ok=True)


class FailingWrites:
    """The disk has room, so only the write itself tells. A limit of 0 would also stop what jobs need."""

    COMPLAINT = "cannot write"
    LIMIT_BYTES = 4096

    def __init__(self, machine):
        self.machine = machine

    def set_limit(self, soft):
        resource.prlimit(self.machine.daemon.pid, resource.RLIMIT_FSIZE, (soft, resource.RLIM_INFINITY))

    def begin(self):
        self.set_limit(self.LIMIT_BYTES)

    def end(self):
        self.set_limit(resource.RLIM_INFINITY)


@pytest.fixture
def full_disk(bare):
    bare.state.mkdir()
    mounting = bare.run("mount", "-t", "tmpfs", "-o", "size=4m,mode=711", "tmpfs", bare.state, check=None)
    if mounting.returncode != 0:
        pytest.skip(f"needs to mount a tmpfs: {mounting.stderr.strip()}")
    with contextlib.ExitStack() as stack:
        stack.callback(bare.run, "umount", "--lazy", bare.state)
        stack.callback(bare.close)
        disk = FullDisk(bare.configure().start())
        stack.callback(disk.end)
        yield disk


@pytest.fixture
def failing_writes(machine):
    return FailingWrites(machine)


@pytest.fixture(params=[pytest.param("full_disk", marks=pytest.mark.root), "failing_writes"])
def outage(request):
    return request.getfixturevalue(request.param)


def outcomes(machine):
    return {job["id"]: (job["state"], job["exit_code"]) for job in machine.json("ps", "--all")}


def test_a_submission_is_refused_whole_and_works_again_afterwards(bare, outage):
    before = bare.submit("true")
    bare.allot("wait", before)
    outage.begin()
    for command in ("submit", "run"):
        assert outage.COMPLAINT in bare.refusal(command, "-g", 1, "--", "touch", "ran")
    assert list(outcomes(bare)) == [before]

    outage.end()
    after = bare.submit("true", "-g", 4)
    bare.allot("wait", after)
    bare.kill()
    assert outcomes(bare.start()) == {before: ("done", 0), after: ("done", 0)}
    assert not (bare.dir / "ran").exists()


@pytest.mark.parametrize("crash", [False, True], ids=["daemon stays", "daemon killed"])
def test_jobs_end_meanwhile_and_nothing_about_them_is_lost(bare, outage, crash):
    ending = bare.hold("ending", "-g", 2, then="exit 7")
    cancelled = bare.hold("cancelled", "-g", 2)
    waiting = bare.submit("echo ran >> runs", "-g", 4)
    pids = bare.pid_of("ending"), bare.pid_of("cancelled")
    outage.begin()
    bare.let_go("ending")
    # It may say that the cancel is not on disk, but it must act: the job may be what filled the disk.
    bare.allot("cancel", "--no-wait", cancelled, check=None)
    eventually(lambda: not any(map(is_alive, pids)))

    if crash:
        bare.kill()
        bare.start()
    outage.end()
    bare.allot("wait", "--all", check=1)
    assert outcomes(bare) == {ending: ("failed", 7), cancelled: ("cancelled", 143), waiting: ("done", 0)}
    assert (bare.dir / "runs").read_text() == "ran\n"


def test_a_job_does_not_start_until_its_grant_is_on_disk(machine, failing_writes):
    machine.hold("first", "-g", 4)
    waiting = machine.submit("touch ran", "-g", 4)
    machine.pid_of("first")
    failing_writes.begin()
    machine.let_go("first")
    eventually(lambda: failing_writes.COMPLAINT in machine.show(waiting)["reason"])
    assert not (machine.dir / "ran").exists()
    failing_writes.end()
    machine.allot("wait", waiting)


@pytest.mark.root
def test_a_cancel_on_a_full_disk_is_acknowledged(bare, full_disk):
    job = bare.hold("filler", "-g", 4)
    bare.pid_of("filler")
    full_disk.begin()
    bare.allot("cancel", job)
    assert outcomes(bare) == {job: ("cancelled", 143)}


@pytest.mark.root
@pytest.mark.parametrize("how", ["kill", "stop"])
def test_the_daemon_comes_back_on_a_full_disk_and_learns_how_a_job_ended(bare, full_disk, how):
    job = bare.hold("ending", then="exit 7")
    pid = bare.pid_of("ending")
    getattr(bare, how)()
    full_disk.begin()
    bare.let_go("ending")
    eventually(lambda: not is_alive(pid))
    bare.start()
    full_disk.end()
    bare.allot("wait", job, check=7)
