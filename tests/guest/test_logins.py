"""The login fence, on real logind sessions. It changes the whole machine, so it is on only in the guest."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import ALICE, BOB, STANDIN_MAJOR, cgroup_of, eventually, make_node
from programs import await_lease
from scripted_devices import await_device, describe
from test_systemd import CGROUPS, PRINT_OPENABLE, bare, no_bus, prefix, system

__all__ = ["bare", "no_bus", "prefix", "system"]

CAROL, STAFF = 61003, 61100
ALL, NONE = "gpu0,gpu1,gpu2,gpu3", ""
SLICE = CGROUPS / "user.slice"
LOGIN = Path(__file__).with_name("login.py")


def login(uid, *argv, gid=None, seat=""):
    return [sys.executable, "-IS", LOGIN, uid, uid if gid is None else gid, seat, *argv]


def openable(machine, uid, **how):
    """The nodes that a new login can open."""
    return machine.run(*login(uid, "sh", "-c", PRINT_OPENABLE, **how)).stdout.strip()


class Shell:
    """A login that stays."""

    def __init__(self, machine, uid, **how):
        self.process = machine.spawn(*login(uid, "sh", **how))
        assert self.ask("id -u") == str(uid), self.process.stderr.read()

    def ask(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def openable(self):
        return self.ask(PRINT_OPENABLE)

    def leave(self):
        self.process.communicate()


def codes(machine, *argv, check):
    report = json.loads(machine.run(*argv, "allot", "doctor", "--json", check=check).stdout)
    return [finding["code"] for finding in report["problems"] + report["hints"]]


def set_staff(*members):
    others = [
        line for line in Path("/etc/group").read_text().splitlines() if not line.startswith("gpustaff:")
    ]
    Path("/etc/group").write_text("\n".join([*others, f"gpustaff:x:{STAFF}:{','.join(members)}\n"]))


@pytest.fixture(scope="module", autouse=True)
def accounts():
    """The guest's /etc is its own."""
    with Path("/etc/passwd").open("a") as passwd:
        for name, uid in (("alice", ALICE), ("bob", BOB), ("carol", CAROL)):
            print(f"guest-{name}:x:{uid}:{uid}::/:/bin/sh", file=passwd)


@pytest.fixture
def host(system):
    system.systemctl("start", "systemd-logind.service")
    yield system
    system.systemctl("stop", "systemd-logind.service", "user.slice")


@pytest.fixture
def fenced(host):
    host.configure().start().allot("fence", "on")
    return host


def test_logins_get_devices_only_through_allot(host):
    host.configure().start()
    earlier = Shell(host, ALICE)
    assert SLICE in cgroup_of(earlier.process.pid).parents
    assert earlier.openable() == ALL
    assert codes(host, check=0) == ["logins-unfenced"]

    assert "only through allot" in host.allot("fence", "on").stdout
    assert earlier.openable() == NONE
    assert openable(host, BOB) == NONE
    assert openable(host, 0) == ALL
    assert earlier.ask("head -c 1 /dev/zero | wc -c") == "1"
    assert earlier.ask(f"allot run -g 2 -- {PRINT_OPENABLE} </dev/null") == "gpu0,gpu1"
    assert codes(host, *login(BOB), check=0) == []

    assert "only an admin" in host.refusal("fence", "off", user=ALICE)
    assert earlier.openable() == NONE
    host.allot("fence", "off")
    assert earlier.openable() == ALL


def test_exemptions_hold_for_sessions_that_start_later(fenced):
    set_staff("guest-bob")
    said = fenced.allot("fence", "on", "--exempt", " guest-alice, @gpustaff,").stdout
    assert "root, guest-alice, @gpustaff" in said
    assert [openable(fenced, uid) for uid in (ALICE, BOB, CAROL)] == [ALL, ALL, NONE]
    assert openable(fenced, CAROL, gid=STAFF) == ALL

    set_staff("guest-carol")
    assert "have changed" in fenced.allot("fence", "status").stderr
    assert codes(fenced, check=1) == ["login-fence-stale"]
    assert fenced.allot("fence", "on").stderr == ""
    assert [openable(fenced, uid) for uid in (ALICE, BOB, CAROL)] == [ALL, NONE, ALL]

    # An exemption is from the login fence, and not from a job's filter.
    assert fenced.run(*login(ALICE, "allot", "run", "--", "sh", "-c", PRINT_OPENABLE)).stdout == "\n"
    fenced.allot("fence", "on", "--exempt", "")
    assert openable(fenced, ALICE) == NONE


def test_the_longest_list_of_exemptions_loads(fenced):
    uids = ",".join(map(str, [*range(70000, 74000), ALICE]))
    fenced.allot("fence", "on", "--exempt", uids, "--json")
    assert [openable(fenced, uid) for uid in (ALICE, BOB)] == [ALL, NONE]


def test_whoever_is_at_the_console_is_exempt_until_they_leave(fenced):
    remote = Shell(fenced, ALICE)
    desktop = Shell(fenced, ALICE, seat="seat0")
    # Well before the daemon's own check, every ten seconds, would be sure to come round.
    eventually(lambda: desktop.openable() == ALL, timeout=5)
    assert "there now: guest-alice" in fenced.allot("fence", "status").stdout
    assert openable(fenced, BOB) == NONE

    fenced.allot("fence", "on", "--no-console")
    assert desktop.openable() == NONE
    fenced.allot("fence", "on", "--console")
    assert remote.openable() == ALL

    desktop.ask("sleep 600 0>&- 1>&- 2>&- 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- & echo left behind")
    desktop.leave()
    eventually(lambda: remote.openable() == NONE)


def test_it_outlasts_the_daemon_and_systemds_reloads(fenced):
    shell = Shell(fenced, ALICE)
    shell.ask(f"(until [ -e stop ]; do {PRINT_OPENABLE}; done >seen; touch stopped) & echo watching")

    for upset in (fenced.restart, fenced.kill, fenced.reload_systemd, fenced.reexecute_systemd):
        upset()
    fenced.stop()
    fenced.reload_systemd()
    assert openable(fenced, BOB) == NONE

    (fenced.dir / "stop").touch()
    eventually((fenced.dir / "stopped").exists)
    assert set((fenced.dir / "seen").read_text().splitlines()) == {NONE}

    # Each daemon took over the one filter, so there is no other left when it goes.
    fenced.start().allot("fence", "off")
    assert shell.openable() == ALL
    fenced.restart()
    assert shell.openable() == ALL


def test_it_returns_at_boot_before_there_is_any_login(fenced):
    # The kernel is then as after a reboot: no cgroup, and so no filter.
    fenced.stop()
    fenced.systemctl("stop", "systemd-logind.service", "user.slice")
    assert not SLICE.exists()

    fenced.start()
    fenced.stop()
    fenced.systemctl("start", "systemd-logind.service")
    assert openable(fenced, ALICE) == NONE


def test_it_returns_when_its_cgroup_is_removed(fenced):
    before = SLICE.stat().st_ino
    fenced.systemctl("stop", "systemd-logind.service", "user.slice")
    fenced.systemctl("start", "systemd-logind.service")
    assert SLICE.stat().st_ino != before
    assert openable(fenced, ALICE) == NONE


def test_it_follows_devices_that_come_and_go(host):
    host.configure(gpus=0)
    gpus = [
        {"id": f"gpu{i}", "nodes": [str(make_node(host.dir / f"dev/gpu{i}", STANDIN_MAJOR, i))]}
        for i in (0, 1)
    ]
    describe(host, gpus[:1])
    command = f"[/bin/cat, {host.dir}/devices.json]"
    host.config.write_text(f"devices: [{{plugin: script, resource: gpu, command: {command}, interval: 1s}}]")
    await_device(host.start(), "gpu0", "free")
    host.allot("fence", "on")
    shell = Shell(host, ALICE)
    assert shell.openable() == "gpu1"

    describe(host, gpus)
    await_device(host, "gpu1", "free")
    assert shell.openable() == NONE

    host.config.write_text(f"devices: [{{plugin: static, resource: gpu, nodes: {gpus[1]['nodes']}}}]")
    host.restart()
    eventually(lambda: shell.openable() == "gpu0")


def test_a_lease_opens_its_own_device_to_its_user_while_it_lasts(fenced):
    script = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
        """s.send(b'{"method":"io.allot.Acquire","parameters":{"request":{"devices":["gpu2"]}}}\\0');"""
        "assert b'running' in s.recv(65536); print('lease', 1, flush=True); input()"
    )
    alice = Shell(fenced, ALICE)
    holder = fenced.spawn(*login(ALICE, "python3", "-ISc", script, fenced.socket))
    job = await_lease(holder)
    assert alice.openable() == "gpu2"
    assert openable(fenced, BOB) == NONE
    fenced.restart()
    assert alice.openable() == "gpu2"

    holder.communicate("\n")
    fenced.allot("wait", job)
    assert alice.openable() == NONE


def test_teardown_removes_it_and_no_other_filter(fenced):
    policy = ["DevicePolicy=closed", *(f"DeviceAllow=/dev/char/{STANDIN_MAJOR}:{i} rw" for i in (0, 1))]
    fenced.systemctl("set-property", "--runtime", "user.slice", *policy)
    try:
        assert openable(fenced, ALICE) == NONE
        fenced.stop()
        fenced.run("allotd", "--teardown")
        assert openable(fenced, ALICE) == "gpu0,gpu1"
        assert not fenced.start().json("fence", "status")["on"]
    finally:
        fenced.systemctl("revert", "user.slice")


def test_a_daemon_started_from_a_login_keeps_its_jobs_outside(fenced):
    fenced.stop()
    fenced.daemon = fenced.spawn(*login(0, "allotd"))
    eventually(lambda: fenced.allot("info", check=None).returncode == 0)

    assert SLICE in cgroup_of(fenced.daemon_pid()).parents
    assert fenced.allot("run", "-g", 1, "--", "sh", "-c", PRINT_OPENABLE, user=ALICE).stdout == "gpu0\n"
    assert openable(fenced, ALICE) == NONE
    fenced.daemon.terminate()
    fenced.daemon.wait()


def test_it_is_lifted_when_jobs_have_to_run_inside_a_login(fenced, no_bus):
    fenced.stop()
    fenced.systemctl("start", "user.slice")
    (SLICE / "by-hand").mkdir()
    fenced.daemon = fenced.spawn("sh", "-c", f"echo $$ >{SLICE}/by-hand/cgroup.procs; exec allotd")
    eventually(lambda: fenced.allot("info", check=None).returncode == 0)

    assert fenced.allot("run", "-g", 1, "--", "sh", "-c", PRINT_OPENABLE, user=ALICE).stdout == "gpu0\n"
    assert "on, but not in force" in fenced.allot("fence", "status").stdout
    assert "login-fence" in codes(fenced, check=1)
    fenced.allot("fence", "off")
    assert "run allotd as a service" in fenced.refusal("fence", "on")
    assert not fenced.json("fence", "status")["on"]
    fenced.daemon.terminate()
    fenced.daemon.wait()


def test_the_doctor_finds_a_session_that_the_fence_misses(fenced):
    assert SLICE not in cgroup_of(os.getpid()).parents
    as_alice = ["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]
    assert codes(fenced, *as_alice, check=1) == ["login-escapes"]


def test_the_doctor_finds_a_cgroup_that_denies_jobs_their_devices(host):
    host.configure().start()
    host.systemctl("set-property", "--runtime", *host.scopes(), "DevicePolicy=closed")
    assert codes(host, check=1) == ["own-denied", "logins-unfenced"]
