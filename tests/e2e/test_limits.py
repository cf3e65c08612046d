"""Input past each limit in allotd(8) is refused, by name, by a daemon that has little memory."""

import resource
import select
from pathlib import Path

import pytest
from bench_cards import Cards
from callers import MIB, connect_as, frame
from harness import ALICE, BOB, BUILD, eventually

pytestmark = pytest.mark.root

TRUE = {"argv": ["true"]}
IS_SANITIZED = b"__asan_init" in (BUILD / "stage/sbin/allotd").read_bytes()


def cap_memory(machine, mib):
    """An allocation past it fails, and the daemon then aborts. A sanitizer reserves terabytes."""
    if not IS_SANITIZED:
        resource.prlimit(machine.daemon.pid, resource.RLIMIT_DATA, (mib * MIB, resource.RLIM_INFINITY))


def cpu_seconds(machine):
    """Unlike the time on the clock, it does not depend on what else the machine is doing."""
    return int(Path(f"/proc/{machine.daemon.pid}/schedstat").read_text().split()[0]) / 1e9


def others_are_served(machine):
    assert machine.allot("run", "--", "echo", "ran", user=BOB).stdout == "ran\n"


def submitting(**request):
    return frame("Submit", command=TRUE, request=request)


def with_parameters(text):
    return b'{"method":"io.allot.Submit","parameters":' + text + b"}\0"


REQUESTS = {
    "size": (lambda: frame("Submit", command={"argv": ["x" * 5 * MIB]}), "limit of 4 MiB"),
    "endless": (lambda: b" " * 100 * MIB, "limit of 4 MiB"),
    "nesting": (lambda: with_parameters(b"[" * MIB + b"]" * MIB), "objects than the limit of 1024"),
    "objects": (lambda: with_parameters(b"[" + b"{}," * MIB + b"{}]"), "objects than the limit of 1024"),
    "values": (lambda: with_parameters(b"[" + b"0," * 2_000_000 + b"0]"), "values than the limit of 1048576"),
    "tasks": (lambda: submitting(array="1-10000001"), "limit of 10000000"),
    "tasks in parts": (lambda: submitting(array="1-9000000,10000000-19000000"), "limit of 10000000"),
    "dependencies": (lambda: submitting(after=[1] * 100_000), "up to 1000 others"),
    "devices": (lambda: submitting(devices=["gpu0"] * 100_000), "limit of 1024"),
    "resources": (lambda: submitting(resources={f"r{i}": 1 for i in range(50_000)}), "32"),
    "conditions": (
        lambda: submitting(resources={"gpu": 1}, conditions=[f"a{i}=b" for i in range(100_000)]),
        "up to 32 conditions",
    ),
    "retries": (lambda: submitting(retries=101), "up to 100 retries"),
    "name": (lambda: submitting(name="x" * MIB), "128 bytes"),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_request_past_a_limit_is_refused_quickly(machine, kind):
    make, limit = REQUESTS[kind]
    cap_memory(machine, 48)
    (alice,) = connect_as(machine, ALICE)
    before = cpu_seconds(machine)
    alice.send(make())
    assert limit in alice.complaint()
    assert IS_SANITIZED or cpu_seconds(machine) - before < 1
    others_are_served(machine)


def test_the_largest_list_that_fits_is_taken_and_brackets_in_strings_do_not_count(machine):
    cap_memory(machine, 128)
    machine.allot("drain", "gpu0")
    (alice,) = connect_as(machine, ALICE)
    job = alice.call("Submit", command=TRUE | {"lines": ["x"] * 1_000_000}, request={"devices": ["gpu0"]})[
        "id"
    ]
    assert machine.show(job)["tasks"]["total"] == 1_000_000
    assert alice.call("Submit", command={"argv": ["true", '\\"{[,' * 2000]})["id"] == job + 1


CONFIGS = {
    "size": (lambda: "#" * 50 * MIB, "limit of 1 MiB"),
    "nesting": (lambda: "admins: " + "[" * 500_000, "limit of 32"),
    "aliases": (lambda: "admins: [&a [0, 0]" + ", *a" * 100_000 + "]", "limit of 256"),
    "queue depth": (lambda: "queues: {q: {" * 13 + "}}" * 13, "nested 12 deep"),
    "queues": (
        lambda: (
            "queues:\n"
            + "".join(
                f"  p{i}: {{queues: {{{', '.join(f'q{n}: {{}}' for n in range(64))}}}}}\n" for i in range(65)
            )
        ),
        "limit of 4096",
    ),
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_config_past_a_limit_is_refused_and_the_old_one_stays(machine, kind):
    make, limit = CONFIGS[kind]
    cap_memory(machine, 64)
    machine.config.write_text(make())
    before = cpu_seconds(machine)
    assert limit in machine.refusal("reload")
    assert IS_SANITIZED or cpu_seconds(machine) - before < 1
    others_are_served(machine)


def test_connections_are_limited_for_each_user(bare):
    bare.configure().start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    cap_memory(bare, 48)
    alices = connect_as(bare, ALICE, 300)
    assert all("limit of 32 connections" in alice.complaint() for alice in alices[32:])
    assert all(alice.call("GetMachine") for alice in alices[:32])
    others_are_served(bare)


def answered(callers):
    ready = select.select([caller.socket for caller in callers], [], [], 0)[0]
    return [caller for caller in callers if caller.socket in ready]


def test_unfinished_requests_are_limited_for_each_user(machine):
    cap_memory(machine, 192)
    alices = connect_as(machine, ALICE, 100)
    for alice in alices:
        alice.send(b" " * 3 * MIB)
    eventually(lambda: len(answered(alices)) >= 100 - 64 // 3)
    assert all("limit of 64 MiB" in alice.complaint() for alice in answered(alices))
    others_are_served(machine)


def test_unread_replies_are_limited_for_each_user(machine):
    cap_memory(machine, 192)
    machine.allot("drain", "gpu0")
    alices = connect_as(machine, ALICE, 100)
    job = alices[0].call("Submit", command={"argv": ["x" * 3 * MIB]}, request={"devices": ["gpu0"]})["id"]
    for alice in alices:
        alice.send(frame("Show", id=job))
    eventually(lambda: len(answered(alices)) == 100)
    others_are_served(machine)
    refusals = [message for alice in alices if "error" in (message := alice.receive())]
    assert len(refusals) > 70 and all("limit of 64 MiB" in str(message) for message in refusals)


def test_calls_that_must_wait_count_too(bare):
    cards = Cards(bare, 1)
    cards.run("first")
    cap_memory(bare, 192)
    # A lease keeps whatever opens the file waiting, and the calls with it.
    cards.asking("leased")
    take_lease = (
        "import fcntl, os, signal, sys; signal.signal(signal.SIGIO, signal.SIG_IGN);"
        "fcntl.fcntl(os.open('leased.aocx', os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK);"
        "print(flush=True); sys.stdin.read()"
    )
    assert bare.spawn("python3", "-c", take_lease).stdout.readline() == "\n"
    request = {"resources": {"fpga": 1}, "bitstream": str(bare.dir / "leased.aocx")}
    alices = connect_as(bare, ALICE, 30)
    for alice in alices:
        alice.send(frame("Submit", command={"argv": ["x"] * 100_000}, request=request))
    eventually(lambda: len(answered(alices)) >= 20, timeout=180)
    # The kernel breaks the lease after 45 s, so on a very slow machine some get through.
    refusals = [reply for alice in answered(alices) if "error" in (reply := alice.receive())]
    assert refusals and all("limit of 64 MiB" in reply["parameters"]["message"] for reply in refusals)
    others_are_served(bare)


def test_unfinished_jobs_are_limited_for_each_user(machine):
    cap_memory(machine, 320)
    machine.allot("drain", "gpu0")
    alices = connect_as(machine, ALICE, 16)
    first = alices[0].call("Submit", command=TRUE, request={"devices": ["gpu0"]})["id"]
    # Each counts as 32 jobs.
    call, taken, refusal = submitting(after=[first] * 1000), [], None
    while not refusal:
        assert len(taken) < 200_000 // 32 + 1
        for alice in alices:
            alice.send(call)
        for message in [alice.receive() for alice in alices]:
            if "error" in message:
                refusal = message["parameters"]["message"]
            else:
                taken.append(message["parameters"]["id"])
    assert "limit of 200000 unfinished jobs" in refusal and len(taken) == (200_000 - 1) // 32
    others_are_served(machine)
    machine.allot("cancel", taken[0], user=ALICE)
    alices[0].send(call)
    assert alices[0].reply()["id"] > max(taken)


@pytest.mark.parametrize(
    ("key", "limit"), [("max-waiting", "allows 5 waiting"), ("user-max-waiting", "each user 5 waiting")]
)
def test_a_queues_depth_is_limited_as_the_config_says(bare, key, limit):
    bare.configure(extra=f"queues: {{default: {{{key}: 5}}}}\n").start().allot("drain", "gpu0")
    cap_memory(bare, 48)
    for _ in range(5):
        bare.submit("true", "--device", "gpu0", user=ALICE)
    assert limit in bare.refusal("submit", "--", "true", user=ALICE)
