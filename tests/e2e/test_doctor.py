"""`allot doctor`, and what `allot fence` refuses. Only tests/guest ever turns the login fence on."""

import ctypes
import json
import os
import signal
import socket
from pathlib import Path

import pytest
import test_full_disk
from harness import ALICE, BOB, STANDIN_MAJOR, eventually, is_alive, make_node
from nvidia_machine import Nvidia, uuid
from scripted_devices import await_device, describe, serve

full_disk = test_full_disk.full_disk

IN_OPEN = 0x20


def examine(machine, **options):
    result = machine.allot("doctor", "--json", check=None, **options)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == ((1, False) if report["problems"] else (0, True)), result
    assert all(finding["fix"] for finding in report["problems"] + report["hints"])
    return report


def problems(report):
    """Less what depends on the machine that the tests run on."""
    return {found["code"]: found for found in report["problems"] if found["code"] != "limits"}


def hints(report):
    return {found["code"]: found for found in report["hints"]}


def proofs(report):
    return [(proof["device"], proof["result"]) for proof in report["proofs"]]


@pytest.mark.root
@pytest.mark.parametrize("user", [None, ALICE])
def test_denial_is_proved_with_real_jobs(limiting, user):
    report = examine(limiting, user=user)
    assert (report["ok"], report["isolation"]) == (True, "enforced")
    assert [proof["detail"] for proof in report["proofs"]] == [
        "a job with no device is denied 4 nodes",
        "a job with gpu0 can open its own and is denied the 3 other nodes",
    ]
    assert list(hints(report)) == ["logins-unfenced"]
    jobs = [(job["state"], job["uid"], job["devices"]) for job in limiting.json("ps", "--all")]
    assert jobs == [("done", user or 0, []), ("done", user or 0, ["gpu0"])]
    assert limiting.allot("doctor", user=user).stdout.endswith("No problems.\n")


@pytest.mark.root
def test_a_node_that_the_filter_misses_fails_the_proof(bare):
    machine = bare.configure(extra="").start()
    machine.nodes[2].unlink()
    make_node(machine.nodes[2], STANDIN_MAJOR, 77)

    report = examine(machine)
    assert proofs(report) == [(None, "failed"), ("gpu0", "failed")]
    assert problems(report)["not-denied"]["message"].endswith(f"can open {machine.nodes[2]}")


@pytest.mark.root
def test_no_node_is_opened(bare):
    # A node that really opens, since the kernel announces only an open that succeeds.
    node = make_node(bare.dir / "board", 1, 7)
    bare.config.write_text(f"devices: [{{plugin: static, resource: board, nodes: [{node}]}}]")
    bare.start()
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(node), IN_OPEN) > 0
        assert proofs(examine(bare)) == [(None, "passed"), ("board", "passed")]
        assert events.read() is None
        node.open().close()
        assert events.read()


@pytest.mark.root
def test_a_full_machine_is_examined_without_waiting_or_disturbing(machine):
    job = machine.hold("job", "-g", 4, "-c", 16)
    pid = machine.pid_of("job")
    waiting = machine.submit("true", "-g", 1)

    report = examine(machine)
    assert not problems(report)
    assert proofs(report) == [(None, "passed"), (None, "skipped")]
    assert is_alive(pid)
    assert machine.states(job, waiting) == ["running", "waiting"]


@pytest.mark.root
def test_it_never_preempts(bare):
    # The owner could take the lab's only GPU back, though another is free.
    lab = "{maximum: {gpu: 1}, capacity: {gpu: 1}, queues: {default: {capacity: {gpu: 1}}, guest: {}}}"
    machine = bare.configure(extra=f"preemption: {{grace: 1s}}\nqueues: {{lab: {lab}}}\n").start()
    job = machine.hold("job", "-g", 1, "-q", "guest")
    pid = machine.pid_of("job")

    assert proofs(examine(machine)) == [(None, "passed"), ("gpu1", "skipped")]
    assert is_alive(pid)
    assert machine.show(job)["preemptions"] == 0
    machine.submit("true", "--device", "gpu1")
    eventually(lambda: machine.show(job)["preemptions"] == 1)


@pytest.mark.root
def test_it_uses_a_queue_that_takes_the_caller(bare):
    machine = bare.configure(extra=f"queues: {{a: {{submit: [0]}}, b: {{submit: [{ALICE}]}}}}\n").start()
    assert proofs(examine(machine, user=ALICE)) == [(None, "passed"), ("gpu0", "passed")]
    assert {job["queue"] for job in machine.json("ps", "--all")} == {"b"}

    report = examine(machine, user=BOB)
    assert proofs(report) == [(None, "skipped"), ("gpu0", "skipped")]
    assert not problems(report)


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="the nodes would be real GPUs")
def test_index_minor_uuid_and_address_are_side_by_side(bare):
    nvidia = Nvidia(bare).install(minors=(2, 3, 0, 1))
    nvidia.start()

    rows = [
        [row[key] for key in ("name", "index", "minor", "uuid", "pci")] for row in examine(bare)["devices"]
    ]
    assert rows == [[f"gpu{i}", i, gpu["minor"], uuid(i), gpu["pci"]] for i, gpu in enumerate(nvidia.gpus)]
    lines = [line.split() for line in bare.allot("doctor", check=None).stdout.splitlines()]
    assert ["gpu3", "free", "3", "1", uuid(3), "0000:3d:00.0"] in lines


def test_with_no_daemon(bare):
    report = examine(bare)
    assert (report["daemon"], report["devices"], list(problems(report))) == (None, [], ["no-daemon"])
    said = bare.allot("doctor", check=1).stdout
    assert str(bare.socket) in said
    assert "fix:" in said
    assert said.endswith("1 problem.\n")


def test_a_daemon_that_is_stuck_is_reported(machine):
    machine.daemon.send_signal(signal.SIGSTOP)
    try:
        assert "did not answer" in problems(examine(machine))["no-daemon"]["message"]
    finally:
        machine.daemon.send_signal(signal.SIGCONT)


@pytest.mark.root
@pytest.mark.parametrize(
    ("user", "extra", "fix"), [(ALICE, "", "as root"), (None, "isolation: advisory\n", "remove 'isolation")]
)
def test_advisory_isolation_is_a_problem_with_its_own_fix(bare, user, extra, fix):
    bare.daemon_uid = user
    report = examine(bare.configure(extra=extra).start(), user=user)
    assert list(problems(report)) == ["advisory"]
    assert fix in problems(report)["advisory"]["fix"]
    assert proofs(report) == [(None, "skipped")]
    assert "isolation is advisory" in bare.refusal("fence", "on", user=user)
    assert not bare.json("fence", "status", user=user)["on"]


def test_devices_out_of_service_and_a_failed_plugin(bare):
    serve(bare, [{"id": "gpu0"}, {"id": "gpu1"}])
    bare.allot("drain", "--reason", "fan\x1b[2J", "gpu0")
    describe(bare, [{"id": "gpu0"}, {"id": "gpu1", "fault": "too hot"}])
    await_device(bare, "gpu1", "offline")

    report = examine(bare)
    assert problems(report)["offline"]["message"] == "gpu1 is offline: too hot"
    assert "allot resume gpu0" in hints(report)["drained"]["fix"]
    assert r"gpu0 is drained: fan\x1b[2J" in bare.allot("doctor", check=1).stdout

    describe(bare, [{"id": "gpu0"}, {"id": "gpu1", "failure": "bad memory"}])
    await_device(bare, "gpu1", "fenced")
    assert "allot resume gpu1" in problems(examine(bare))["fenced"]["fix"]

    (bare.dir / "devices.json").write_text("garbage")
    eventually(lambda: "plugin" in problems(examine(bare)))


@pytest.mark.root
def test_an_outsider_is_named_and_its_device_is_not_borrowed(bare):
    nodes = [make_node(bare.dir / f"b{i}", 1, minor) for i, minor in enumerate((7, 200))]
    bare.config.write_text(f"devices: [{{plugin: static, resource: board, nodes: [{nodes[0]}, {nodes[1]}]}}]")
    outsider = bare.spawn("sh", "-c", "exec sleep 600 3<b0", user=ALICE)
    eventually(lambda: Path(f"/proc/{outsider.pid}/comm").read_text() == "sleep\n")
    await_device(bare.start(), "b0", "occupied")

    report = examine(bare)
    assert f"sleep (pid {outsider.pid}, {ALICE})" in problems(report)["occupied"]["message"]
    assert proofs(report) == [(None, "passed"), ("b1", "passed")]


@pytest.mark.root
def test_node_modes_that_shut_users_out(machine):
    machine.nodes[3].chmod(0o660)
    os.chown(machine.nodes[3], 0, BOB)
    assert f"group {BOB}" in hints(examine(machine))["node-mode"]["message"]
    assert not problems(examine(machine, user=BOB))

    report = examine(machine, user=ALICE)
    assert f"add the users to group {BOB}" in problems(report)["node-mode"]["fix"]
    assert report["proofs"][0]["detail"].endswith("denied 3 nodes; 1 more could not be tried")

    machine.nodes[3].chmod(0o600)
    assert "only the jobs of root" in problems(examine(machine))["node-mode"]["message"]


@pytest.mark.root
def test_nodes_on_a_nodev_mount_and_a_node_that_is_missing(machine):
    remount = "mount --bind dev dev && mount -o remount,bind,nodev dev && exec allot doctor"
    result = machine.run("unshare", "--mount", "sh", "-c", remount, check=None)
    if not result.stdout:
        pytest.skip(f"needs to mount: {result.stderr.strip()}")
    assert f"nobody can open {machine.nodes[0]}, because its file system is mounted nodev" in result.stdout

    machine.nodes[3].unlink()
    assert str(machine.nodes[3]) in hints(examine(machine))["node-missing"]["message"]


@pytest.mark.root
def test_a_low_disk_and_then_a_full_one(full_disk, bare):
    assert list(problems(examine(bare))) == ["disk"]
    full_disk.begin()
    assert list(problems(examine(bare))) == ["disk", "job-failed"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["fence"], "needs on, off or status"),
        (["fence", "up"], "not 'up'"),
        (["fence", "on", "--exempt", "root,nobody-at-all"], "no user 'nobody-at-all'"),
        (["fence", "on", "--exempt", "@nobody-at-all"], "no group 'nobody-at-all'"),
        (["fence", "off", "--no-console"], "only with 'allot fence on'"),
        (["doctor", "now"], "unexpected argument"),
    ],
)
def test_mistakes_are_refused_before_any_daemon_is_asked(bare, words, complaint):
    assert complaint in bare.refusal(*words)


@pytest.mark.root
def test_only_admins_change_the_login_fence(machine):
    assert "only an admin" in machine.refusal("fence", "off", user=ALICE)
    assert not machine.json("fence", "status", user=ALICE)["on"]


@pytest.mark.parametrize(
    ("exempt", "complaint"),
    [
        ({"console": True, "users": ["alice"]}, "array of ids"),
        ({"console": True, "groups": [-1]}, "array of ids"),
        ({"console": True, "seats": []}, "takes 'console'"),
        ({"console": True, "users": list(range(4097))}, "the limit is 4096"),
    ],
)
def test_bad_exemptions_are_refused(machine, exempt, complaint):
    call = {"method": "io.allot.SetLoginFence", "parameters": {"on": False, "exempt": exempt}}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(machine.socket))
        connection.sendall(json.dumps(call).encode() + b"\0")
        assert complaint in connection.recv(4096).decode()
