"""Processes outside allot that use its devices. Terminals stand in for boards, since they can be opened."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import ALICE, eventually, is_alive, note_pid, until_exists
from programs import build_program
from scripted_devices import await_device, describe, granted, serve

ISOLATIONS = pytest.mark.parametrize("isolation", ["", "isolation: advisory\n"], ids=["default", "advisory"])


class Boards:
    """Two boards, whose plugin is not asked again while a test lasts."""

    def __init__(self, machine):
        self.machine = machine
        self.masters = []
        for name in ("b0", "b1"):
            master, slave = os.openpty()
            os.fchmod(slave, 0o666)
            (machine.dir / name).symlink_to(os.ttyname(slave))
            os.close(slave)
            self.masters.append(master)

    def configure(self, extra="", settings=""):
        entry = f"{{plugin: static, resource: gpu, nodes: [b0, b1], interval: 1h, {settings}}}"
        self.machine.config.write_text(f"devices: [{entry}]\nresources: {{vcores: 16}}\n{extra}")
        return self.machine

    def open(self, board, name="sleep", **options):
        """Returns a process of this name that has the board open."""
        program = self.machine.dir / name
        if not program.exists():
            shutil.copy("/bin/sleep", program)
        process = self.machine.spawn("sh", "-c", f'exec "$0" 600 3<{board}', program, **options)
        eventually(lambda: os.readlink(f"/proc/{process.pid}/exe") == str(program))
        return process

    def await_look(self):
        """Returns once every process has been looked at, by the second board."""
        process = self.open("b1")
        eventually(lambda: outsiders(self.machine, "b1"))
        process.kill()
        eventually(lambda: not outsiders(self.machine, "b1"))


@pytest.fixture
def boards(bare):
    boards = Boards(bare)
    yield boards
    for master in boards.masters:
        os.close(master)


def outsiders(machine, device):
    return [process["pid"] for process in machine.devices()[device]["outsiders"]]


def lookout_of(machine):
    pid = machine.daemon.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next(int(child) for child in children if b"lookout" in Path(f"/proc/{child}/cmdline").read_bytes())


def test_a_process_outside_any_job_is_named_and_its_device_is_not_handed_out(boards):
    """https://github.com/ROCm/spur/issues/799"""
    machine = boards.configure().start()
    uid = ALICE if os.geteuid() == 0 else os.geteuid()
    session = boards.open("b0", "train.py", user=ALICE if os.geteuid() == 0 else None)
    named = f"train.py (pid {session.pid}, uid {uid})"

    device = await_device(machine, "b0", "occupied")
    assert [(each["pid"], each["uid"], each["name"]) for each in device["outsiders"]] == [
        (session.pid, uid, "train.py")
    ]
    assert named in device["reason"]
    assert f"train.py (pid {session.pid})" in machine.allot("devices").stdout
    assert granted(machine, "-g", 1) == "b1"

    machine.hold("other", "-g", 1)
    machine.pid_of("other")
    requests = (["-g", 1], ["-g", 2], ["--device", "b0"], ["-g", 1, "--with", "plugin=static"])
    jobs = [machine.submit("true", *flags) for flags in requests]
    for job in jobs:
        assert named in machine.show(job)["reason"]

    assert is_alive(session.pid)
    session.kill()
    machine.allot("wait", jobs[0])
    assert machine.show(jobs[0])["devices"] == ["b0"]


def test_a_job_that_waited_through_a_restart_does_not_get_an_occupied_device(boards):
    machine = boards.configure().start()
    boards.open("b0")
    await_device(machine, "b0", "occupied")
    job = machine.submit("true", "--device", "b0")
    machine.kill()
    await_device(machine.start(), "b0", "occupied")
    assert machine.show(job)["state"] == "waiting"


def test_closing_the_node_frees_it(boards):
    machine = boards.configure().start()
    process = machine.spawn("sh", "-c", "exec 3<b0; read line; exec 3<&-; read line")
    await_device(machine, "b0", "occupied")
    process.stdin.write("\n")
    process.stdin.flush()
    assert await_device(machine, "b0", "free")["outsiders"] == []
    assert is_alive(process.pid)


def test_a_child_that_inherits_the_node_keeps_the_device_occupied(boards):
    machine = boards.configure().start()
    parent = machine.spawn("sh", "-c", "exec 3<b0 4<&0; read line; cat <&4 & echo $!")
    await_device(machine, "b0", "occupied")
    job = machine.submit("true", "--device", "b0")
    parent.stdin.write("\n")
    parent.stdin.flush()
    child = int(parent.stdout.readline())
    eventually(lambda: outsiders(machine, "b0") == [child])
    assert machine.show(job)["state"] == "waiting"
    parent.stdin.close()
    machine.allot("wait", job)


@pytest.mark.parametrize(
    "name", ["nvidia-smi", "Xorg", "nvidia-persistenced", "our-long-named-agent", "probe7"]
)
def test_monitors_and_display_servers_do_not_count(boards, name):
    machine = boards.configure("outsiders: {ignore: [/opt/our-long-named-agent, 'probe*']}\n").start()
    boards.open("b0", name)
    boards.await_look()
    assert (machine.devices()["b0"]["state"], outsiders(machine, "b0")) == ("free", [])


def test_a_reload_can_have_outsiders_only_shown(boards):
    machine = boards.configure().start()
    process = boards.open("b0")
    await_device(machine, "b0", "occupied")
    boards.configure("outsiders: {block: false}\n").allot("reload")
    assert granted(machine, "--device", "b0") == "b0"
    assert outsiders(machine, "b0") == [process.pid]


def test_a_name_stays_text(boards):
    machine = boards.configure().start()
    boards.open("b0", "\x1b[2J%s%n")
    assert "\\x1b[2J%s%n" in await_device(machine, "b0", "occupied")["reason"]
    assert "\x1b" not in machine.allot("devices").stdout + machine.log.read_text()


def test_a_holder_is_warned_once_and_the_device_does_not_pass_on(boards):
    machine = boards.configure().start()
    job = machine.hold("holder", "--device", "b0")
    machine.pid_of("holder")
    first = boards.open("b0")
    assert f"pid {first.pid}" in eventually(lambda: machine.show(job).get("warning"))
    second = boards.open("b0", "again")
    eventually(lambda: second.pid in outsiders(machine, "b0"))
    assert machine.devices()["b0"]["state"] == "busy"

    following = machine.submit("true", "--device", "b0")
    machine.let_go("holder")
    machine.allot("wait", job)
    await_device(machine, "b0", "occupied")
    assert machine.show(following)["state"] == "waiting"
    assert machine.allot("logs", job).stdout.count("outside allot") == 1


@ISOLATIONS
def test_a_job_and_its_orphans_are_no_outsiders_even_after_a_restart(boards, isolation):
    machine = boards.configure(isolation).start()
    orphan = f"(setsid sh -c '{note_pid('orphan')}; exec sleep 600' &)"
    job = machine.submit(f"exec 3<b0; {orphan}; {until_exists('go')}", "--device", "b0")
    machine.pid_of("orphan")
    for _ in range(2):
        boards.await_look()
        assert (outsiders(machine, "b0"), machine.show(job).get("warning")) == ([], None)
        machine.kill()
        machine.start()
    (machine.dir / "go").touch()
    assert granted(machine, "--device", "b0") == "b0"
    assert "b0 is in use outside" not in machine.log.read_text()


@ISOLATIONS
def test_a_command_in_a_hold_is_no_outsider(boards, isolation):
    machine = boards.configure(isolation).start()
    hold = int(machine.allot("hold", "--device", "b0", "-t", "1h").stdout)
    machine.spawn("allot", "exec", hold, "--", "sh", "-c", f"exec 3<b0; {note_pid('in')}; exec sleep 600")
    machine.pid_of("in")
    boards.await_look()
    assert outsiders(machine, "b0") == []


def test_a_clean_up_is_no_outsider(boards):
    script = f"exec 3<b0; (sleep 600 &); {note_pid('cleaner')}; {until_exists('go')}"
    machine = boards.configure(settings=f"cleanup: '{script}'").start()
    machine.submit("true", "--device", "b0")
    machine.pid_of("cleaner")
    boards.await_look()
    assert outsiders(machine, "b0") == []
    (machine.dir / "go").touch()
    await_device(machine, "b0", "free")


def test_a_process_is_no_outsider_for_as_long_as_it_has_a_lease(boards):
    machine = boards.configure().start()
    program = build_program(machine.prefix, "examples/hold-devices.c")
    script = f"exec 3<b0; read line; (exec sleep 600 <&- >&-) & echo $!; exec {program} gpu=2"
    process = machine.spawn("sh", "-c", script)
    await_device(machine, "b0", "occupied")
    process.stdin.write("\n")
    process.stdin.flush()
    child = int(process.stdout.readline())
    try:
        assert "holds b0 b1" in process.stdout.readline()
        boards.await_look()
        assert outsiders(machine, "b0") == []
        process.stdin.close()
        eventually(lambda: outsiders(machine, "b0") == [child])
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_jobs_own_opens_cause_few_looks(boards):
    machine = boards.configure().start()
    machine.submit(f"{note_pid('busy')}; while :; do : <b0; sleep 0.005; done", "--device", "b0")
    machine.pid_of("busy")
    status = Path(f"/proc/{lookout_of(machine)}/status")

    def waits():
        return int(status.read_text().partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    time.sleep(2)
    before = waits()
    time.sleep(2)
    assert waits() - before < 20


def test_jobs_start_while_the_lookout_is_stuck_and_it_is_replaced_when_it_ends(boards):
    machine = boards.configure().start()
    boards.await_look()
    lookout = lookout_of(machine)
    os.kill(lookout, signal.SIGSTOP)
    assert granted(machine, "-g", 2) == "b0,b1"
    os.kill(lookout, signal.SIGKILL)
    boards.open("b0")
    await_device(machine, "b0", "occupied")


def test_a_node_that_everything_has_open_is_not_occupied(bare):
    serve(bare, [{"id": "sink", "nodes": ["/dev/null"]}])
    assert granted(bare, "-g", 1) == "sink"


def test_a_reported_process_occupies_its_device_until_it_ends(bare):
    process = bare.spawn("sleep", 600)
    serve(bare, [{"id": "g0", "processes": [{"pid": process.pid, "memory": 512}]}], "interval: 1h")
    assert await_device(bare, "g0", "occupied")["outsiders"][0]["memory"] == 512
    process.kill()
    assert granted(bare, "-g", 1) == "g0"


def test_a_pid_that_cannot_be_a_user_is_passed_over(bare):
    zombie = bare.spawn("true")
    eventually(lambda: not is_alive(zombie.pid))
    serve(bare, [{"id": "g0", "processes": [{"pid": pid} for pid in (1, zombie.pid, 2**31 - 1)]}])
    assert granted(bare, "-g", 1) == "g0"


def test_a_wrong_pid_for_a_jobs_process_is_not_held_against_anyone(boards):
    machine = boards.machine
    devices = [{"id": name, "nodes": [str(machine.dir / name)]} for name in ("b0", "b1")]
    serve(machine, devices, "interval: 1h")
    job = machine.hold("holder", "--device", "b0")
    machine.pid_of("holder")
    innocent = machine.spawn("sleep", 600)
    describe(machine, [devices[0] | {"processes": [{"pid": innocent.pid}]}, devices[1]])
    machine.stop()
    machine.start()
    eventually(lambda: machine.devices()["b0"]["processes"])
    boards.await_look()
    machine.let_go("holder")
    machine.allot("wait", job)
    boards.await_look()
    assert (machine.devices()["b0"]["state"], machine.show(job).get("warning")) == ("free", None)
    assert is_alive(innocent.pid)


@pytest.mark.parametrize(
    "setting, cause",
    [
        ("outsiders: {block: maybe}", "maybe"),
        ("outsiders: {allow: [x]}", "expected ignore or block"),
        ("outsiders: {ignore: {a: b}}", "ignore"),
        ("idle: {grace: 1m}", "needs 'after'"),
        ("idle: {after: 0}", "more than 0"),
        ("idle: {after: soon}", "soon"),
        ("idle: {after: 1m, kill: yes}", "expected after or grace"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(bare, setting, cause):
    bare.config.write_text(f"devices: []\n{setting}\n")
    said = bare.run("allotd", "--check", "--config", bare.config, check=1).stderr
    assert "config.yaml:2" in said and cause in said
