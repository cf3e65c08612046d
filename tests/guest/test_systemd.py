"""allot under systemd on pure cgroup v2. Start these with `make test-guest`."""

import os
import re
import shutil
import signal
from pathlib import Path

import conftest
import pytest
from harness import ALICE, Machine, cgroup_of, eventually, is_alive, use_memory

if "allot.guest" not in Path("/proc/cmdline").read_text().split():
    pytest.skip("these change the whole machine, so they run only in the guest", allow_module_level=True)

# Taken by name, since pytest offers a conftest's fixtures only within its own folder.
prefix, bare = conftest.prefix, conftest.bare

CGROUPS = Path("/sys/fs/cgroup")
SERVICE = "allotd.service"
MIB = 1 << 20
KILLED = 128 + signal.SIGKILL
# Well short of the 90 s after which systemd kills what ignores it.
STOP_PATIENCE_S = 15

PRINT_OPENABLE = "can-open dev/gpu*"


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def scope_of(pid):
    return next(folder for folder in cgroup_of(pid).parents if folder.suffix == ".scope")


def limits_of(pid):
    return tuple((cgroup_of(pid) / name).read_text().strip() for name in ("memory.max", "cpu.max"))


class SystemMachine(Machine):
    """The daemon is a service, and it and its clients are told no paths."""

    def __init__(self, prefix, folder):
        super().__init__(prefix, folder)
        self.config = Path("/etc/allot/config.yaml")
        self.state = Path("/var/lib/allot")
        self.socket = Path("/run/allot/allot.sock")
        del self.env["ALLOT_SOCKET"]

    def configure(self, *args, **options):
        self.config.parent.mkdir(exist_ok=True)
        return super().configure(*args, **options)

    def systemctl(self, *args, **options):
        return self.run("systemctl", *args, **options).stdout.strip()

    def property(self, unit, name):
        return self.systemctl("show", "--value", "--property", name, unit)

    def start(self):
        # systemd forgets a stopped transient unit only once no other, such as the jobs' scope, refers to it.
        if self.property(SERVICE, "LoadState") == "loaded":
            self.systemctl("start", SERVICE)
            return self

        settings = ["Type=notify", "Restart=on-abort", f"StandardOutput=append:{self.log}"]
        flags = [f"--property={setting}" for setting in settings]
        self.run("systemd-run", "--collect", "--unit", SERVICE, *flags, self.prefix / "sbin/allotd")
        return self

    def daemon_pid(self):
        return self.json("info")["pid"]

    def stop(self):
        self.systemctl("stop", SERVICE)

    def restart(self):
        self.systemctl("restart", SERVICE)

    def kill(self):
        """Returns when systemd has started the next daemon."""
        pid = self.daemon_pid()
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: int(self.property(SERVICE, "MainPID")) not in (0, pid))
        self.systemctl("start", SERVICE)

    def reload_systemd(self):
        self.systemctl("daemon-reload")

    def reexecute_systemd(self):
        self.systemctl("daemon-reexec")

    def scopes(self):
        listing = self.systemctl("list-units", "--all", "--plain", "--no-legend", "allot-*.scope")
        return [line.split()[0] for line in listing.splitlines()]

    def assert_nothing_is_left(self):
        eventually(lambda: not self.scopes())
        assert not list(CGROUPS.rglob("allot-*"))

    def close(self):
        self.systemctl("stop", SERVICE, check=None)
        try:
            super().close()
            self.assert_nothing_is_left()
        finally:
            for folder in (self.config.parent, self.state, self.socket.parent):
                shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def system(bare):
    """A machine where allot has never run."""
    machine = SystemMachine(bare.prefix, bare.dir)
    yield machine
    machine.close()


@pytest.fixture
def service(system):
    return system.configure().start()


@pytest.fixture
def no_bus(system):
    """systemctl goes on working, as root has a socket of its own to systemd."""
    system.systemctl("stop", "dbus.socket", "dbus.service")
    yield
    system.systemctl("start", "dbus.service")


def test_the_guest_has_systemd_on_pure_cgroup_v2():
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    assert Path("/proc/1/cgroup").read_text() == "0::/init.scope\n"
    assert {"memory", "cpu"} <= set((CGROUPS / "cgroup.controllers").read_text().split())


def test_jobs_and_shims_are_in_a_delegated_scope(service):
    service.hold("job")
    pid = service.pid_of("job")
    shim = parent_of(pid)
    scope = scope_of(pid)

    assert service.scopes() == [scope.name]
    assert service.property(scope.name, "Delegate") == "yes"
    assert service.property(scope.name, "TasksMax") == "infinity"
    assert Path(f"/proc/{shim}/comm").read_text() == "allot-shim\n"
    assert scope_of(shim) == scope
    assert cgroup_of(shim) != cgroup_of(pid)

    info = service.json("info")
    assert cgroup_of(info["pid"]) == CGROUPS / "system.slice" / SERVICE
    assert (info["isolation"], info.get("notice")) == ("enforced", None)
    assert service.socket.is_socket()
    assert (service.state / "allot.db").exists()


def test_a_job_opens_only_its_own_devices(service):
    assert service.run("sh", "-c", PRINT_OPENABLE).stdout == "gpu0,gpu1,gpu2,gpu3\n"
    assert service.allot("run", "-g", 2, "--", "sh", "-c", PRINT_OPENABLE).stdout == "gpu0,gpu1\n"
    assert service.allot("run", "--", "sh", "-c", PRINT_OPENABLE).stdout == "\n"


def test_a_memory_limit_kills_and_says_so(service):
    daemon = service.daemon_pid()
    service.hold("bystander")
    bystander = service.pid_of("bystander")

    result = service.allot("run", "-m", "32Mi", "--", *use_memory(64).split(), check=KILLED)
    assert "memory limit of 32" in result.stderr

    # systemd's default is to stop a whole unit when the kernel kills anything in it for memory.
    assert service.allot("run", "-m", "32Mi", "--", *use_memory(8).split()).stderr == ""
    assert is_alive(bystander)
    assert service.daemon_pid() == daemon


def test_limits_are_set_and_update_changes_them(service):
    job = service.hold("job", "-m", "32Mi", "-c", 1, then=use_memory(64))
    pid = service.pid_of("job")
    assert limits_of(pid) == (str(32 * MIB), "100000 100000")

    service.allot("update", "-m", "128Mi", "-c", 3, job)
    assert limits_of(pid) == (str(128 * MIB), "300000 100000")
    service.let_go("job")
    service.allot("wait", job)


def test_update_limits_a_job_that_had_no_limits(service):
    job = service.hold("job", then=f"exec {use_memory(64)}")
    pid = service.pid_of("job")
    assert limits_of(pid) == ("max", "max 100000")

    service.allot("update", "-m", "32Mi", "-c", 2, job)
    assert limits_of(pid) == (str(32 * MIB), "200000 100000")
    service.let_go("job")
    service.allot("wait", job, check=KILLED)
    assert "memory limit of 32" in service.show(job)["reason"]


def test_update_refuses_a_limit_below_what_is_in_use(service):
    # dd keeps its buffer while it waits for a reader that never reads.
    job = service.submit("dd if=/dev/zero bs=48M | { head -c 1; touch full; sleep 600; }", "-m", "128Mi")
    eventually((service.dir / "full").exists)

    assert "already uses more" in service.allot("update", "-m", "16Mi", job, check=125).stderr
    shown = service.show(job)
    assert (shown["state"], shown["resources"]["memory"]) == ("running", 128)
    assert limits_of(shown["pids"][0])[0] == str(128 * MIB)


@pytest.mark.parametrize("upset", ["restart", "kill", "reload_systemd", "reexecute_systemd"])
def test_a_running_job_keeps_its_isolation_and_exit_status(service, upset):
    checks = f"{PRINT_OPENABLE} > openable; {use_memory(64)}; echo $? > greedy; exit 7"
    job = service.hold("job", "-g", 1, "-m", "32Mi", "-c", 1, then=checks)
    pid = service.pid_of("job")

    getattr(service, upset)()

    assert service.show(job)["state"] == "running"
    assert limits_of(pid) == (str(32 * MIB), "100000 100000")
    service.hold("next", "-g", 3, "-m", "48Mi", "-c", 2)
    next_pid = service.pid_of("next")
    assert limits_of(next_pid) == (str(48 * MIB), "200000 100000")
    assert scope_of(next_pid) == scope_of(parent_of(next_pid)) == scope_of(pid)

    service.let_go("job")
    service.allot("wait", job, check=7)
    assert (service.dir / "openable").read_text() == "gpu0\n"
    assert (service.dir / "greedy").read_text() == f"{KILLED}\n"


def test_a_job_that_ends_while_the_service_is_stopped_is_recorded(service):
    job = service.hold("job", "-m", "32Mi", then=f"exec {use_memory(64)}")
    pid = service.pid_of("job")
    shim = parent_of(pid)
    service.stop()
    assert is_alive(pid)
    service.let_go("job")
    eventually(lambda: not is_alive(shim))

    service.start().allot("wait", job, check=KILLED)
    assert "memory limit of 32" in service.show(job)["reason"]


def test_a_crash_with_no_jobs_leaves_no_second_scope(service):
    service.kill()
    eventually(lambda: len(service.scopes()) == 1)
    assert service.allot("run", "-m", "32Mi", "--", "true").stderr == ""


def test_the_scope_cannot_be_stopped_under_the_daemon(service):
    """The next job would be started in it as it stopped, and be killed."""
    running = service.hold("running", "-g", 4)
    service.pid_of("running")
    waiting = service.submit("true", "-g", 4)

    assert "refuse" in service.run("systemctl", "stop", *service.scopes(), check=4).stderr
    service.let_go("running")
    service.allot("wait", running, waiting)


def test_jobs_run_again_after_the_scope_is_killed(service):
    service.systemctl("kill", *service.scopes())
    eventually(lambda: not service.scopes())

    result = service.allot("run", "-g", 1, "-m", "32Mi", "--", "sh", "-c", PRINT_OPENABLE)
    assert (result.stdout, result.stderr) == ("gpu0\n", "")


def test_a_shutdown_starts_no_waiting_job(service):
    running = service.hold("running", "-g", 4)
    service.pid_of("running")
    waiting = service.submit("touch started", "-g", 4)

    # A shutdown stops all units at once, each after those that are ordered after it, such as this one.
    slow = ["--unit=slow.service", f"--property=After={SERVICE}", "--property=ExecStop=/bin/sleep 2"]
    service.run("systemd-run", "--remain-after-exit", *slow, "true")
    units = " ".join(["slow.service", SERVICE, *service.scopes()])
    service.run(
        "systemd-run",
        "--collect",
        f"--property=Conflicts={units}",
        f"--property=After={units}",
        "true",
        timeout=STOP_PATIENCE_S,
    )
    assert not (service.dir / "started").exists()

    service.start().allot("wait", running, check=128 + signal.SIGTERM)
    service.allot("wait", waiting)


def test_an_unprivileged_users_job_runs_as_that_user(service):
    script = f"id -u; {PRINT_OPENABLE}; cat {CGROUPS}$(cut -d: -f3 /proc/self/cgroup)/memory.max"
    result = service.allot("run", "-g", 1, "-m", "32Mi", "--", "sh", "-c", script, user=ALICE)
    assert result.stdout.split() == [str(ALICE), "gpu0", str(32 * MIB)]


def test_roots_first_run_starts_a_private_daemon_that_enforces_memory(system):
    try:
        result = system.allot("run", "-m", "32Mi", "--", *use_memory(64).split(), check=KILLED)
        assert "memory limit of 32" in result.stderr
        assert "advisory" not in result.stderr
        assert len(system.scopes()) == 1
        assert not system.state.exists()
    finally:
        os.kill(system.daemon_pid(), signal.SIGTERM)
    system.assert_nothing_is_left()


def test_stopping_with_no_jobs_leaves_nothing(service):
    service.allot("run", "-g", 1, "-m", "32Mi", "--", "true")
    service.stop()
    service.assert_nothing_is_left()


def test_teardown_leaves_nothing(service):
    service.hold("job", "-g", 1, "-m", "32Mi")
    pid = service.pid_of("job")
    service.stop()

    assert "is running" in service.run("allotd", "--teardown", check=1).stderr
    assert is_alive(pid)
    service.run("allotd", "--teardown", "--force")
    assert not is_alive(pid)
    service.assert_nothing_is_left()


def test_without_the_bus_devices_are_denied_and_limits_are_advisory(system, no_bus):
    system.configure().start()

    result = system.allot("run", "-g", 1, "-m", "32Mi", "-c", 1, "--", "sh", "-c", PRINT_OPENABLE)
    assert result.stdout == "gpu0\n"
    assert "memory and CPU limits are advisory" in result.stderr
    assert "limits are advisory" in system.json("info")["notice"]
    assert re.search(r"systemd did not start allot-\w+\.scope", system.log.read_text())
    system.stop()
    system.assert_nothing_is_left()
