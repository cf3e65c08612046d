"""The .deb, from its installation through a busy afternoon to its purge."""

import os
import shutil
import signal
import time
import urllib.request
from pathlib import Path

import pytest
from conftest import open_folder
from harness import ALICE, BUILD, cgroup_of, eventually, is_alive, note_pid, use_memory
from test_attach import attach
from test_systemd import KILLED, MIB, PRINT_OPENABLE, SERVICE, SystemMachine, limits_of
from test_terminal import Terminal

SOCKET = "allotd.socket"
UNITS = Path("/lib/systemd/system")
DPKG_PATIENCE_S = 600


class PackagedMachine(SystemMachine):
    def __init__(self, folder):
        super().__init__(Path("/usr"), folder)
        self.env["PATH"] += ":/sbin"
        (self.deb,) = BUILD.glob("allot_*.deb")

    def dpkg(self, *args, **options):
        return self.run("dpkg", *args, timeout=DPKG_PATIENCE_S, **options)

    def install(self):
        self.dpkg("--install", self.deb)

    def upgrade(self, **options):
        """To the same programs under a later version number, which replaces every file."""
        tree, later = self.dir / "unpacked", self.dir / "later.deb"
        if not tree.exists():
            self.run("dpkg-deb", "--raw-extract", self.deb, tree)
        self.run("sed", "-i", "s/^Version: .*/&.1/", tree / "DEBIAN/control")
        self.run("dpkg-deb", "-Znone", "--build", tree, later)
        return self.dpkg("--install", later, **options)

    def restart(self):
        # These tests start it more often than systemd allows.
        self.systemctl("reset-failed", SERVICE)
        super().restart()

    def journal(self, *flags):
        return self.run("journalctl", "--output=cat", "--identifier=allotd", *flags).stdout

    def is_(self, quality, *units):
        return self.systemctl(f"is-{quality}", *units, check=None).split()


@pytest.fixture(scope="module")
def installed():
    machine = PackagedMachine(open_folder(0o777))
    shutil.copy(BUILD / "tests/tools/can-open", "/usr/local/bin")
    machine.systemctl("start", "systemd-journald.service")
    machine.run(Path(__file__).with_name("prepare-dpkg"))
    machine.install()
    yield machine
    print(machine.journal())
    machine.systemctl("stop", SOCKET, check=None)
    machine.run("sh", "-c", "allotd --teardown --force", check=None)
    machine.dpkg("--purge", "allot")
    machine.systemctl("reset-failed")
    shutil.rmtree(machine.dir)


@pytest.fixture
def host(installed):
    """With four stand-in GPUs."""
    if not installed.nodes:
        installed.configure().restart()
    yield installed
    for client in installed.clients:
        client.kill()
        client.wait()
    installed.run("sh", "-c", "allot cancel --all-users --grace 0s; rm -f job.* now openable", check=None)


@pytest.fixture
def terminals(host):
    both = [Terminal(host), Terminal(host)]
    yield both
    for terminal in both:
        terminal.hang_up()


def test_installing_is_all_the_set_up(installed):
    assert installed.is_("enabled", SERVICE, SOCKET) == ["enabled", "enabled"]
    assert installed.is_("active", SERVICE, SOCKET) == ["active", "active"]
    others = [unit.name for unit in UNITS.glob("allot-*")]
    assert "allot-web.service" in others
    assert set(installed.is_("enabled", *others) + installed.is_("active", *others)) == {
        "disabled",
        "inactive",
    }
    assert "systemd-user-sessions.service" in installed.property(SERVICE, "Before")

    result = installed.allot("run", "-m", "32Mi", "--", "id", "-u", user=ALICE)
    assert (result.stdout, result.stderr) == (f"{ALICE}\n", "")
    installed.allot("doctor")
    installed.systemctl("reload", SERVICE)

    serving = "serving /run/allot/allot.sock; isolation is enforced"
    assert installed.property(SERVICE, "StatusText") == serving
    eventually(lambda: serving in installed.journal().splitlines())
    for path in ("man/man1/allot.1.gz", "bash-completion/completions/allot", "doc/allot/install.md"):
        assert Path("/usr/share", path).exists()


def test_a_job_inherits_no_sandbox_from_the_unit(host):
    shutil.copy("/usr/bin/id", host.dir / "setuid-id")
    (host.dir / "setuid-id").chmod(0o4755)
    script = (
        "./setuid-id -u; cat /proc/self/oom_score_adj; readlink /proc/self/ns/*;"
        "grep -E 'NoNewPrivs|Seccomp|CapBnd|SigIgn' /proc/self/status;"
        "env | grep -E 'NOTIFY|LISTEN|JOURNAL'; :"
    )
    outside = host.run("sh", "-c", script, user=ALICE).stdout
    assert outside.startswith("0\n")
    assert host.allot("run", "--", "sh", "-c", script, user=ALICE).stdout == outside


def test_memory_and_cpu_limits_bind(host):
    result = host.allot("run", "-g", 1, "-m", "32Mi", "--", *use_memory(64).split(), check=KILLED)
    assert "memory limit of 32" in result.stderr

    # The guest has two CPUs, and each loop would fill one.
    began = time.monotonic()
    job = host.submit(f"while :; do :; done & {note_pid('job')}; while :; do :; done", "-c", 1)
    statistics = cgroup_of(host.pid_of("job")) / "cpu.stat"

    def is_held_to_one_cpu():
        stat = {key: int(value) for key, value in map(str.split, statistics.read_text().splitlines())}
        return stat["nr_throttled"] >= 10 and stat["usage_usec"] / 1e6 <= time.monotonic() - began

    eventually(is_held_to_one_cpu)
    host.allot("cancel", job)
    host.await_state(job, "cancelled")


@pytest.mark.parametrize("upset", ["restart", "kill", "reload_systemd", "upgrade"])
def test_a_limited_job_and_terminals_live_through(host, terminals, upset):
    # All the while it opens its own device and the others, and notes what it could.
    script = (
        f"while :; do {PRINT_OPENABLE}; sleep 0.05; done > openable & {note_pid('job')}; "
        f'while read -r line; do eval "$line"; echo "status $?."; done'
    )
    job = host.submit(script, "--tty", "--device", "gpu1", "-m", "32Mi", "-c", 1, user=ALICE)
    pid = host.pid_of("job")
    waiting = host.submit("true", "--device", "gpu1")
    attached, foreground = terminals
    attach_client = attach(attached, job, user=ALICE)
    run_client = foreground.run("echo ready; read -r status; exit $status", "-g", 1, user=ALICE)
    foreground.expect("ready")
    daemon, socket = host.daemon_pid(), host.socket.stat().st_ino
    # YARN's containers have their sockets here.
    neighbour = host.socket.with_name("neighbour")
    neighbour.touch()

    getattr(host, upset)()

    assert (host.daemon_pid() == daemon) == (upset == "reload_systemd")
    assert host.socket.stat().st_ino == socket
    neighbour.unlink()
    assert host.states(job, waiting) == ["running", "waiting"]
    assert limits_of(pid) == (str(32 * MIB), "100000 100000")
    attached.type(f"{PRINT_OPENABLE} >> now; {use_memory(64)}\n")
    attached.expect(rf"status {KILLED}\.")
    assert host.allot("exec", job, "sh", "-c", PRINT_OPENABLE, user=ALICE).stdout == "gpu1\n"

    attached.type("exit 7\n")
    foreground.type("9\n")
    assert (attach_client.wait(60), run_client.wait(60)) == (7, 9)
    host.allot("wait", waiting)
    assert set((host.dir / "openable").read_text().splitlines()) == {"gpu1"}
    assert (host.dir / "now").read_text() == "gpu1\n"


def test_a_command_starts_a_stopped_daemon_unless_the_socket_is_stopped_too(host):
    host.stop()
    assert host.allot("run", "-g", 1, "--", "sh", "-c", PRINT_OPENABLE, user=ALICE).stdout == "gpu0\n"
    host.systemctl("stop", SOCKET)
    assert "no daemon is listening" in host.refusal("ps")
    host.start()


def test_jobs_outlive_a_restart_even_with_no_bus_to_give_them_a_scope(host):
    host.systemctl("stop", "dbus.socket", "dbus.service")
    try:
        host.restart()
        job = host.hold("job", "-g", 1, then=f"{PRINT_OPENABLE}; exit 7")
        assert SERVICE in cgroup_of(host.pid_of("job")).parts
        host.restart()
        host.let_go("job")
        host.allot("wait", job, check=7)
        assert host.allot("logs", job).stdout == "gpu0\n"
    finally:
        host.systemctl("start", "dbus.service")
        host.restart()


def test_the_watchdog_replaces_a_daemon_that_hangs(host):
    drop_in = Path(f"/run/systemd/system/{SERVICE}.d/quick.conf")
    drop_in.parent.mkdir(parents=True)
    drop_in.write_text("[Service]\nWatchdogSec=10s\n")
    try:
        host.reload_systemd()
        host.restart()
        job = host.hold("job", then="exit 7")
        daemon, fed = host.daemon_pid(), host.property(SERVICE, "WatchdogTimestampMonotonic")
        eventually(lambda: host.property(SERVICE, "WatchdogTimestampMonotonic") != fed)
        assert host.daemon_pid() == daemon

        os.kill(daemon, signal.SIGSTOP)
        eventually(lambda: not is_alive(daemon), timeout=60)
        host.let_go("job")
        host.allot("wait", job, check=7)
    finally:
        shutil.rmtree(drop_in.parent)
        host.reload_systemd()
        host.restart()


def test_a_bad_config_holds_up_an_upgrade_and_a_failed_start_says_why(host):
    daemon, good = host.daemon_pid(), host.config.read_text()
    host.config.write_text("queus: {}\n")
    assert "config.yaml:1" in host.upgrade(check=1).stderr
    assert host.daemon_pid() == daemon

    host.systemctl("restart", SERVICE, check=1)
    assert "config.yaml:1" in host.property(SERVICE, "StatusText")
    eventually(lambda: "config.yaml:1" in host.journal("--priority=err"))
    eventually(lambda: host.is_("active", SOCKET) == ["inactive"])
    assert "no daemon is listening" in host.refusal("ps")

    host.config.write_text(good)
    host.dpkg("--configure", "allot")
    host.allot("run", "-g", 4, "--", "true")


def test_the_web_unit_serves_once_it_is_started(host):
    def metrics():
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                "http://127.0.0.1:8742/metrics"
            ) as reply:
                return reply.read().decode()
        except OSError:
            return ""

    host.systemctl("start", "allot-web.service")
    eventually(lambda: 'device="gpu3"' in metrics(), timeout=60)


def test_removal_waits_for_running_jobs_and_a_purge_leaves_nothing(host):
    running = host.hold("job", "-g", 4, then="exit 7")
    pid = host.pid_of("job")
    host.allot("fence", "on")
    host.systemctl("reset-failed")

    said = host.dpkg("--remove", "allot", check=1).stderr
    assert f"job {running} is running" in said
    assert "allot was not removed" in said
    assert is_alive(pid)
    assert host.is_("active", SERVICE, SOCKET) == ["active", "active"]
    assert host.json("fence", "status")["on"]
    host.let_go("job")
    host.allot("wait", running, check=7)

    host.dpkg("--remove", "allot")
    host.assert_nothing_is_left()
    host.run("pgrep", "allot", check=1)
    assert not host.socket.parent.exists()
    assert host.config.exists()
    assert (host.state / "allot.db").exists()
    in_a_login = ["systemd-run", "--quiet", "--scope", "--slice=user.slice", "setpriv", f"--reuid={ALICE}"]
    assert host.run(*in_a_login, "sh", "-c", PRINT_OPENABLE).stdout == "gpu0,gpu1,gpu2,gpu3\n"

    host.dpkg("--purge", "allot")
    places = ["/etc/allot", "/var/lib/allot", "/usr/libexec/allot", "/usr/share/doc/allot"]
    assert [place for place in places if Path(place).exists()] == []
    assert [*Path("/etc/systemd").rglob("allot*"), *UNITS.glob("allot*")] == []
