"""No way into the daemon gives one user another's job, or root's rights. See also test_users.py."""

import os
import re
import socket
from pathlib import Path

import pytest
from bench_cards import ONE, Cards
from callers import connect_as, frame
from harness import ALICE, BOB, REPO, eventually, is_alive, note_pid

pytestmark = pytest.mark.root

SECRET = "hush-hush"
TRUE = {"argv": ["true"]}
RUNNING, ENDED, LEASE, WAITING = JOBS = 1, 2, 3, 4

# What Bob sends with each method. Every method must be in one of these three.
FOR_THE_OWNER = {
    "AddContainer": [{"id": RUNNING, "pid": 1}],
    "Attach": [{"id": RUNNING}],
    "Cancel": [{"id": job, "grace_usec": 0} for job in JOBS],
    "Exec": [{"id": RUNNING, "command": TRUE}],
    "GetRuntimeSpec": [{"job": RUNNING}, {"devices": ["gpu0"]}],
    "OpenLog": [{"id": RUNNING}, {"id": ENDED}],
    "Release": [{"id": LEASE}],
    "Retry": [{"id": ENDED}],
    "Show": [{"id": job, "environment": True} for job in JOBS],
    "Update": [{"id": job, "time_limit_usec": 1} for job in (RUNNING, LEASE, WAITING)],
}
AS_ALICE = {"user": {"uid": ALICE, "gid": ALICE, "groups": []}}
FOR_ADMINS = {
    "Acquire": [{"request": {"pool": "yarn"}}],
    "Claim": [{"pool": "yarn", "name": "pod", "devices": ["gpu2"]}],
    "Drain": [{"device": "gpu0"}],
    "GetPool": [{"pool": "yarn"}],
    "Hold": [{"request": AS_ALICE}],
    "Reload": [{}],
    "Resume": [{"device": "gpu3"}],
    "Run": [{"more": True, "command": TRUE, "request": AS_ALICE}],
    "SetLoginFence": [{"on": False}],
    "StartYarnAgent": [{}],
    "Submit": [{"command": TRUE, "request": AS_ALICE}],
}
FOR_ANYONE = {
    "CancelAll": [{"filter": {}}, {"filter": {"uid": ALICE}}],
    "GetLoginFence": [{}],
    "GetMachine": [{}],
    "GetReport": [{}],
    "GetTopology": [{}],
    "GetYarn": [{}],
    "ListClaims": [{"pool": "yarn"}],
    "ListDevices": [{"refresh": True}],
    "ListJobs": [{"all": True}],
    "ListQueues": [{}],
    "ListRuns": [{}],
    "Show": [{"id": job, "estimate": True} for job in JOBS],
    # With the token of Alice's job, which must not lead to it.
    "Submit": [{"command": TRUE, "request": {"token": "alices", "retry": True}}],
    "Wait": [{"id": ENDED}, {"id": RUNNING, "start": True}],
    "WaitAll": [{"except": RUNNING}],
    "Watch": [{"more": True}],
}


def test_every_method_is_classified():
    declared = re.findall(r"^method (\w+)", (REPO / "src/protocol/io.allot.varlink").read_text(), re.M)
    served = re.findall(r'"io\.allot\.(\w+)"', (REPO / "src/daemon/service.c").read_text())
    assert set(declared) == set(served) == {*FOR_THE_OWNER, *FOR_ADMINS, *FOR_ANYONE}


@pytest.fixture
def alices(bare):
    """A machine on which Alice has a job of each kind, with a secret in its variables, directory and log."""
    (folder := bare.dir / SECRET).mkdir()
    yarn = (
        f"pools: {{yarn: [gpu2]}}\nyarn: {{user: 61009, local-dirs: [{bare.dir}], log-dirs: [{bare.dir}]}}\n"
    )
    bare.configure(extra="resources: {vcores: 16}\n" + yarn).start().allot("drain", "gpu3")
    options = {"user": ALICE, "env": {"TOKEN": SECRET}, "cwd": folder}
    script = f"echo $TOKEN; cd ..; {note_pid('j')}; exec sleep 600"
    bare.submit(script, "--tty", "--device", "gpu0", **options)
    bare.allot("wait", bare.submit("echo $TOKEN; false", **options), check=1)
    (alice,) = connect_as(bare, ALICE)
    alice.call("Acquire", request={"devices": ["gpu1"]})
    alice.call("Submit", command=TRUE, request={"devices": ["gpu3"], "token": "alices"})
    bare.pid_of("j")
    return bare


def what_alice_has(machine):
    jobs = [job for job in machine.json("ps", "--all") if job["user"] == str(ALICE)]
    return jobs, {name: device["state"] for name, device in machine.devices().items()}


def test_no_method_lets_another_user_read_signal_join_or_alter_a_job(alices):
    before = what_alice_has(alices)
    assert [job["state"] for job in before[0]] == ["running", "failed", "running", "waiting"]
    for calls in (FOR_THE_OWNER, FOR_ADMINS, FOR_ANYONE):
        for method, parameters in [(name, each) for name in calls for each in calls[name]]:
            (bob,) = connect_as(alices, BOB)
            ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            with ours, theirs:
                bob.send(frame(method, **parameters), [theirs.fileno()])
                bob.unread, fds, *_ = socket.recv_fds(bob.socket, 1, 1)
                message = bob.receive()
            expected = None if calls is FOR_ANYONE else "io.allot.NotPermitted"
            assert (message.get("error"), fds) == (expected, []), (method, message)
            assert SECRET not in str(message) and message["parameters"].get("id") not in JOBS, method
    assert what_alice_has(alices) == before and is_alive(alices.pid_of("j"))


def helpers_of(machine):
    """The daemon and all that descends from it."""
    found = [machine.daemon.pid]
    for pid in found:
        found += map(int, machine.run("pgrep", "-P", pid, check=None).stdout.split())
    return found


def test_a_jobs_helpers_have_no_socket_or_file_that_another_user_can_reach(alices):
    pids = helpers_of(alices)
    assert "allot-console" in alices.run("ps", "-o", "comm=", *pids).stdout
    held = {os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.is_symlink()}
    rows = [row.split() for row in Path("/proc/net/unix").read_text().splitlines()]
    named = {row[7] for row in rows if len(row) > 7 and f"socket:[{row[6]}]" in held} - {str(alices.socket)}
    # So none is abstract, and the console has none.
    assert named and all(name.startswith(f"{alices.state}/shims/") for name in named)

    connect = "import socket, sys; socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect(sys.argv[1])"
    for name in named:
        for user in (ALICE, BOB):
            assert "PermissionError" in alices.run("python3", "-c", connect, name, user=user, check=1).stderr

    terminal = os.readlink(f"/proc/{alices.pid_of('j')}/fd/0")
    paths = [terminal, *(f"/proc/{pid}/{name}" for pid in pids for name in ("environ", "mem", "fd/0"))]
    opens = 'for path; do (: < "$path") 2> /dev/null && echo "$path"; done; :'
    assert alices.run("sh", "-c", opens, "sh", *paths, user=BOB).stdout == ""
    signals = 'for pid; do kill -0 "$pid" 2> /dev/null && echo "$pid"; done; :'
    assert alices.run("sh", "-c", signals, "sh", *pids, user=BOB).stdout == ""


@pytest.fixture
def roots(bare):
    """A file of root's in a folder of root's, and Alice's links to them. Her folder is not a sticky one, in
    which the kernel itself might refuse to follow them."""
    (folder := bare.dir / "roots").mkdir(0o700)
    (path := folder / "1.aocx").write_text(SECRET)
    bare.run("ln", "-s", path, "1.aocx", user=ALICE)
    bare.run("ln", "-s", folder, "folder", user=ALICE)
    yield path
    assert list(folder.iterdir()) == [path] and path.read_text() == SECRET and path.stat().st_uid == 0


@pytest.mark.parametrize(
    "flags",
    [("-o", "1.aocx"), ("-o", "folder/new"), ("-o", "1.aocx", "--tty"), ("-o", "%a.aocx", "--array", "1")],
    ids=["link", "new file", "terminal", "array"],
)
def test_output_through_a_link_is_written_with_the_users_rights(machine, roots, flags):
    machine.allot("wait", machine.submit("echo spoiled", *flags, user=ALICE), check=None)
    last = machine.json("ps", "--all")[-1]
    assert last["state"] == "failed" and "Permission denied" in last["reason"]
    assert SECRET not in machine.allot("logs", last["id"], user=ALICE, check=None).stdout


def test_output_cannot_name_a_descriptor_of_the_shims(machine):
    for fd in range(3, 16):
        machine.submit("echo spoiled", "-o", f"/proc/self/fd/{fd}", user=ALICE)
    machine.allot("wait", "--all", user=ALICE, check=None)
    assert machine.run("grep", "-rlx", "spoiled", machine.state, "--exclude-dir=logs", check=1).stdout == ""
    assert machine.allot("run", "--", "echo", "ran", user=BOB).stdout == "ran\n"


def test_a_directory_and_a_list_through_a_link_are_read_with_the_users_rights(machine, roots):
    assert "Permission denied" in machine.refusal("submit", "--each", "1.aocx", "--", "echo", user=ALICE)
    (alice,) = connect_as(machine, ALICE)
    job = alice.call("Submit", command={"argv": ["cat", "1.aocx"], "directory": f"{machine.dir}/folder"})[
        "id"
    ]
    assert "Permission denied" in alice.call("Wait", id=job)["job"]["reason"]


def test_a_bitstream_through_a_link_is_read_with_the_users_rights(bare, roots):
    Cards(bare, 1)
    (alice,) = connect_as(bare, ALICE)
    through_daemon = f"/proc/{bare.daemon.pid}/root{roots}"
    for path in (f"{bare.dir}/1.aocx", f"{bare.dir}/folder/1.aocx", through_daemon, "/proc/self/fd/3"):
        alice.send(frame("Submit", command=TRUE, request={"resources": {"fpga": 1}, "bitstream": path}))
        assert "cannot read the bitstream" in alice.complaint()
    by_variable = {"REQUESTED_FPGA_IP_ID": "1"}
    assert "Permission denied" in bare.refusal("run", *ONE, "--", "true", user=ALICE, env=by_variable)
    assert not list(bare.state.glob("bitstreams/*"))


def test_a_user_cannot_put_a_link_in_place_of_a_log(machine, roots):
    machine.allot("wait", job := machine.submit("echo own", user=ALICE))
    for name in (job, job + 1, ".spare-0"):
        said = machine.run("ln", "-sf", roots, machine.state / f"logs/{name}", user=ALICE, check=1)
        assert "Permission denied" in said.stderr
    assert machine.allot("logs", job, user=ALICE).stdout == "own\n"


def test_a_jobs_variables_reach_no_process_of_roots(bare):
    cards = Cards(bare, 1)
    # The loader leaves a file for each process that gets these, owned by that process's user.
    (traces := bare.dir / "traces").mkdir()
    traces.chmod(0o777)
    names = ["LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "GCONV_PATH", "BASH_ENV", "ENV", "PYTHONPATH"]
    variables = dict.fromkeys(names, f"/{SECRET}") | {
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": f"{traces}/trace",
    }
    options = {"user": ALICE, "env": variables | {"ASAN_OPTIONS": "verify_asan_link_order=0"}}

    cards.run("fft", **options)
    job = bare.hold("j", "--tty", *cards.asking("other"), **options)
    assert SECRET.encode() in Path(f"/proc/{bare.pid_of('j')}/environ").read_bytes()
    bare.spawn("allot", "exec", job, "--", "sh", "-c", f"{note_pid('e')}; exec sleep 600", **options)
    bare.pid_of("e")
    bare.submit("true", *ONE, "--array", "1-2", **options)

    def environments_of_root():
        command = 'for pid; do [ -O /proc/$pid ] && echo $pid $(tr "\\0" " " < /proc/$pid/environ); done; :'
        return bare.run("sh", "-c", command, "sh", *helpers_of(bare)).stdout.splitlines()

    seen = eventually(lambda: len(found := environments_of_root()) >= 4 and found)
    assert SECRET not in "".join(seen)
    bare.let_go("j")
    bare.allot("wait", "--all", user=ALICE)
    assert {trace.stat().st_uid for trace in traces.iterdir()} == {ALICE}
