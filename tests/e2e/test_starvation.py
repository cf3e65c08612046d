"""One user cannot take the daemon, or its disk, from another."""

import contextlib
import os
import socket
import struct
import sys
from pathlib import Path

import pytest
from bench_cards import ONE, Cards
from callers import MIB, connect_as, frame, paused
from harness import ALICE, BOB, eventually, note_pid
from raw_calls import submit_each

pytestmark = pytest.mark.root

TRUE = {"argv": ["true"]}
WANT_STDIO, STDIO = 1, 2


def bob_is_served(machine):
    assert machine.allot("run", "-g", 1, "--", "echo", "ran", user=BOB, timeout=30).stdout == "ran\n"


@pytest.fixture
def pass_lingering():
    """Sends sockets whose last close waits for ten minutes, and keeps no copy of them."""
    with socket.create_server(("127.0.0.1", 0)) as deaf:

        def send(channel, data, count=1, flags=0):
            with contextlib.ExitStack() as stack:
                sockets = [
                    stack.enter_context(socket.create_connection(deaf.getsockname())) for _ in range(count)
                ]
                for lingering in sockets:
                    with pytest.raises(BlockingIOError):
                        while True:
                            lingering.send(bytes(MIB), socket.MSG_DONTWAIT)
                    lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
                rights = struct.pack(f"{count}i", *(lingering.fileno() for lingering in sockets))
                channel.sendmsg([data], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], flags)

        yield send


@pytest.mark.parametrize("how", ["alone", "several", "replaced", "unread", "urgent"])
def test_a_lingering_socket_does_not_hold_the_daemon_up(machine, pass_lingering, how):
    (alice,) = connect_as(machine, ALICE)
    with paused(machine):
        if how == "unread":
            alice.send(b"garbage\0" + b" " * 50_000)
        if how == "replaced":
            pass_lingering(alice.socket, frame("ListJobs"))
        flags = socket.MSG_OOB if how == "urgent" else 0
        pass_lingering(alice.socket, frame("ListJobs"), 3 if how == "several" else 1, flags)
        alice.socket.shutdown(socket.SHUT_WR)
    with contextlib.suppress(ConnectionResetError):
        while alice.socket.recv(MIB):
            pass
    bob_is_served(machine)


def start_run(machine, command, request):
    (alice,) = connect_as(machine, ALICE)
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        alice.send(frame("Run", more=True, command=command, request=request), [theirs.fileno()])
    ours.settimeout(60)
    return alice, ours


def test_nor_does_one_in_the_lifeline_of_a_waiting_job(machine, pass_lingering):
    machine.allot("drain", "gpu0")
    alice, lifeline = start_run(machine, TRUE, {"devices": ["gpu0"]})
    with lifeline:
        job = alice.reply()["job"]["id"]
        pass_lingering(lifeline, b"x")
        machine.allot("cancel", job, timeout=30)
    bob_is_served(machine)


@contextlib.contextmanager
def running_in_foreground(machine):
    """Gives the lifeline of job 1."""
    script = f"cd {machine.dir}; {note_pid('j')}; exec sleep 600"
    _alice, lifeline = start_run(machine, {"argv": ["sh", "-c", script]}, {})
    with lifeline, open(os.devnull, "r+") as null:
        kind, asker = struct.unpack_from("I8xI", lifeline.recv(4096))
        assert kind == WANT_STDIO
        socket.send_fds(lifeline, [struct.pack("I8xI", STDIO, asker)], [null.fileno()] * 3)
        machine.pid_of("j")
        yield lifeline


def test_nor_does_one_keep_a_shim_from_ending_its_job(machine, pass_lingering):
    with running_in_foreground(machine) as lifeline:
        shim = machine.run("ps", "-o", "ppid=", machine.pid_of("j")).stdout.strip()
        machine.run("kill", "-STOP", shim)
        pass_lingering(lifeline, b"x", 4)
        machine.run("kill", "-CONT", shim)
        machine.allot("cancel", 1, timeout=30)
    bob_is_served(machine)


@pytest.fixture
def hung_file(machine):
    """A descriptor, and the output of the server that will not let allot close it."""
    (path := machine.dir / "hung").touch()
    server = machine.spawn(sys.executable, Path(__file__).with_name("hung_file.py"), path)
    if server.stdout.readline() != "mounted\n":
        pytest.skip("needs FUSE")
    fd = os.open(path, os.O_RDONLY)
    machine.run("umount", "--lazy", path)
    yield fd, server.stdout
    os.close(fd)
    server.kill()


def test_a_file_system_that_never_answers_costs_the_daemon_one_thread(machine, hung_file):
    fd, server_output = hung_file
    for alice in connect_as(machine, ALICE, 5):
        alice.send(frame("ListJobs"), [fd] * 3)
        alice.reply()
    assert server_output.readline() == "holding\n"
    bob_is_served(machine)
    assert len(os.listdir(f"/proc/{machine.daemon.pid}/task")) == 2


def test_nor_does_it_keep_a_shim_from_ending_its_job(machine, hung_file):
    with running_in_foreground(machine) as lifeline:
        socket.send_fds(lifeline, [b"x"], [hung_file[0]])
        machine.allot("cancel", 1, timeout=30)
    assert machine.states(1) == ["cancelled"]


def test_a_small_call_does_not_wait_behind_another_users_costly_ones(machine):
    machine.allot("drain", "gpu0")
    submit_each(machine, [{"devices": ["gpu0"]}] * 500)
    bobs, alices = connect_as(machine, BOB, 2), connect_as(machine, ALICE, 40)
    # Connections are accepted in order.
    machine.allot("info")
    with paused(machine):
        for bob, half in zip(bobs, (alices[:20], alices[20:]), strict=True):
            for alice in half:
                alice.send(frame("ListJobs", skip=0))
            bob.send(frame("Submit", command=TRUE, request={"devices": ["gpu0"]}))
    # A listing's total tells whether it came before a job of Bob's.
    assert sum(alice.reply()["total"] < 502 for alice in alices) <= 2


def test_a_page_of_very_long_commands_is_cut_short_and_none_is_missed(machine):
    machine.allot("drain", "gpu0")
    jobs = submit_each(machine, [{"devices": ["gpu0"]}] * 8, script="#" * 3 * MIB)
    assert len(connect_as(machine, BOB)[0].call("ListJobs")["jobs"]) < len(jobs)
    assert [job["id"] for job in machine.json("ps")] == jobs


@pytest.fixture
def small_disk(bare):
    """Mounts a disk of so many MiB for the state."""
    with contextlib.ExitStack() as stack:

        def mount(mib):
            bare.state.mkdir()
            options = f"size={mib}m,mode=711"
            if bare.run("mount", "-t", "tmpfs", "-o", options, "tmpfs", bare.state, check=None).returncode:
                pytest.skip("needs to mount a tmpfs")
            stack.callback(bare.run, "umount", "--lazy", bare.state)
            stack.callback(bare.close)

        yield mount


@pytest.mark.parametrize("restart", [False, True], ids=["daemon stays", "daemon restarts"])
def test_a_log_that_fills_the_disk_does_not_stop_the_store(bare, small_disk, restart):
    small_disk(96)
    bare.configure().start()
    # It takes any room that comes free, too.
    filling = "until [ -e enough ]; do head -c 100M /dev/zero; sleep 0.02; done"
    filler = bare.submit(f"{filling}; {note_pid('filler')}; exec sleep 600", user=ALICE)
    eventually(lambda: os.statvfs(bare.state).f_bavail == 0)
    if restart:
        bare.stop()
        eventually(lambda: os.statvfs(bare.state).f_bavail == 0)
        (bare.dir / "enough").touch()
        bare.pid_of("filler")
        bare.start()

    (bob,) = connect_as(bare, BOB)
    command = {"argv": ["true", "x" * 20_000], "output": str(bare.dir / "output")}
    for _ in range(250):
        assert bob.call("Wait", id=bob.call("Submit", command=command)["id"])["job"]["state"] == "done"
    bob_is_served(bare)
    bare.allot("cancel", filler)
    bare.run("sh", "-c", f"cat /dev/zero >> {bare.state}/logs/{filler}", user=ALICE, check=1)
    assert "log would be lost" in bare.refusal("submit", "--", "true", user=BOB)


def test_one_users_submissions_leave_room_for_others(bare, small_disk):
    small_disk(96)
    bare.configure().start().allot("drain", "gpu0")
    (alice,) = connect_as(bare, ALICE)
    call = frame("Submit", command={"argv": ["true", "x" * 3 * MIB]}, request={"devices": ["gpu0"]})
    for _ in range(32):
        alice.send(call)
        if "error" in (message := alice.receive()):
            break
    assert "the limit for one user is as much as is left" in message["parameters"]["message"]
    assert "limit for one user" in bare.refusal(
        "submit", "--array", "1-1000000", "true", "x" * 1000, user=BOB
    )
    assert bare.allot("logs", "-f", bare.submit("echo kept", user=BOB)).stdout == "kept\n"


def test_one_users_bitstreams_leave_room_for_others(bare, small_disk):
    small_disk(128)
    Cards(bare, 1)
    bare.allot("drain", "acl0")

    def submit(name, user):
        with (bare.dir / name).open("w") as file:
            file.write(name)
            file.truncate(8 * MIB)
        return bare.allot("submit", *ONE, "--bitstream", name, "--", "true", user=user, check=None)

    refusal = next(said.stderr for i in range(16) if (said := submit(f"{i}.aocx", ALICE)).returncode)
    assert "your jobs' bitstreams take" in refusal
    assert submit("bobs.aocx", BOB).returncode == 0
