"""The Varlink interface, as clients other than allot's own meet it."""

import contextlib
import json
import os
import socket

import pytest
import varlink
from callers import paused
from harness import REPO, eventually
from varlink import scanner

INTERFACE = varlink.Interface((REPO / "src/protocol/io.allot.varlink").read_text())
MIB = 1 << 20


def check_type(value, expected):
    """Stricter than the stock client, which passes over members that are missing or undeclared."""
    if isinstance(expected, scanner._Maybe):
        if value is not None:
            check_type(value, expected.element_type)
    elif isinstance(expected, scanner._CustomType):
        check_type(value, INTERFACE.members[expected.name].type)
    elif isinstance(expected, scanner._Struct):
        assert value.keys() <= expected.fields.keys()
        for name, field in expected.fields.items():
            check_type(value.get(name), field)
    elif isinstance(expected, scanner._Enum):
        assert value in expected.fields
    elif isinstance(expected, (scanner._Array, scanner._Dict)):
        assert isinstance(value, list if isinstance(expected, scanner._Array) else dict)
        for item in value if isinstance(value, list) else value.values():
            check_type(item, expected.element_type)
    else:
        # JSON has one kind of number, so a whole one will do for a float.
        assert type(value) is type(expected) or (type(value), type(expected)) == (int, float), value


def frame(method, flags=(), **parameters):
    message = {"method": f"io.allot.{method}", "parameters": parameters} | dict.fromkeys(flags, True)
    return json.dumps(message).encode() + b"\0"


def shell(script):
    return {"argv": ["sh", "-c", script]}


class Connection:
    """Checks every reply that it reads against the interface file."""

    def __init__(self, machine):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(str(machine.socket))
        self.unread = b""
        self.answered = set()

    def send(self, *frames):
        self.socket.sendall(b"".join(frames))

    def receive(self):
        """The next message, or None once the daemon has hung up."""
        with contextlib.suppress(ConnectionResetError):
            while b"\0" not in self.unread and (data := self.socket.recv(MIB)):
                self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message) if message else None

    def reply(self, method):
        message = self.receive()
        assert "error" not in message, message
        check_type(message["parameters"], INTERFACE.get_method(method).out_type)
        self.answered.add(method)
        return message["parameters"]

    def error(self):
        message = self.receive()
        name = message["error"].removeprefix("io.allot.")
        check_type(message["parameters"], INTERFACE.members[name].type)
        return name

    def call(self, method, **parameters):
        self.send(frame(method, **parameters))
        return self.reply(method)


@pytest.fixture
def connect(machine):
    with contextlib.ExitStack() as stack:

        def open_connection():
            connection = Connection(machine)
            stack.enter_context(connection.socket)
            return connection

        yield open_connection


def job_ids(machine):
    return [job["id"] for job in machine.json("ps", "--all")]


def test_the_stock_client_introspects_and_runs_a_job(machine):
    with varlink.Client(f"unix:{machine.socket}") as client:
        with client.open("org.varlink.service") as service:
            assert "io.allot" in service.GetInfo()["interfaces"]
            description = service.GetInterfaceDescription("io.allot")["description"]
        assert description == (machine.prefix / "share/allot/io.allot.varlink").read_text()

        with client.open("io.allot") as allot:
            job = allot.Submit(shell("echo $ALLOT_DEVICES; exit 7"), {"resources": {"gpu": 2}})["id"]
            ended = allot.Wait(job)["job"]
            with pytest.raises(varlink.VarlinkError, match="NeverFits"):
                allot.Submit(shell("true"), {"resources": {"gpu": 5}})
    assert (ended["state"], ended["exit_code"]) == ("failed", 7)
    assert machine.allot("logs", job).stdout == "gpu0,gpu1\n"


def test_every_method_replies_as_the_interface_says(machine, connect):
    client, runner = connect(), connect()
    lease = client.call("Acquire", request={"resources": {"gpu": 4}, "time_limit_usec": 10**9})["job"]["id"]
    job = client.call("Submit", command=shell("exit 1"), request={"resources": {"gpu": 1}})["id"]
    client.call("Update", id=job, time_limit_usec=10**9)

    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs:
        run = frame("Run", ["more"], command=shell("true"), request={"resources": {"gpu": 1}})
        socket.send_fds(runner.socket, [run], [theirs.fileno()])
        client.call("Cancel", id=runner.reply("Run")["job"]["id"])
        assert runner.reply("Run")["job"]["state"] == "cancelled"

    client.call("Drain", device="gpu0", reason="dusty")
    client.call("ListDevices")
    client.call("Resume", device="gpu0")
    client.call("ListJobs")
    client.call("Release", id=lease)
    client.call("Wait", id=job)
    assert client.call("WaitAll")["jobs"]
    client.call("Show", id=job, environment=True)
    client.call("OpenLog", id=job)
    client.call("GetMachine")
    client.call("ListQueues")
    client.call("GetLoginFence")
    client.call("SetLoginFence", on=False, exempt={"console": True, "users": [7]})
    assert len(client.call("GetTopology")["devices"]) == 4
    hold = client.call("Hold")["id"]
    assert client.call("CancelAll", filter={"first": hold, "last": hold})["ids"] == [hold]
    client.call("Retry", id=job)
    client.call("Reload")
    client.call("ListRuns")
    client.call("GetReport")
    client.call("GetRuntimeSpec", devices=["gpu0"])
    client.send(frame("Watch", ["more"]))
    client.reply("Watch")
    methods = {name for name, member in INTERFACE.members.items() if isinstance(member, scanner._Method)}
    # The tests of YARN, exec, attach, containers and Kubernetes call these.
    elsewhere = {
        "GetYarn",
        "StartYarnAgent",
        "Exec",
        "Attach",
        "AddContainer",
        "Claim",
        "ListClaims",
        "GetPool",
    }
    assert client.answered | runner.answered == methods - elsewhere


def test_a_bad_call_gets_a_declared_error_and_the_connection_lives_on(machine, connect):
    client = connect()
    command = shell("true")
    for expected, call in [
        ("NotFound", frame("Show", id=99)),
        ("NotFound", frame("Wait", id=2**63 - 1)),
        ("NotFound", frame("Drain", device="absent")),
        ("NeverFits", frame("Submit", command=command, request={"resources": {"gpu": 5}})),
        ("InvalidRequest", frame("Show")),
        ("InvalidRequest", frame("Show", id="1")),
        ("InvalidRequest", frame("Show", id=-1)),
        ("InvalidRequest", frame("ListJobs", misspelt=True)),
        ("InvalidRequest", frame("Submit", command={"argv": []})),
        ("InvalidRequest", frame("Submit", command={"argv": [1]})),
        ("InvalidRequest", frame("Submit", command={"argv": ["\0zz"]})),
        ("InvalidRequest", frame("Submit", command={"argv": ["a\0" + "00b"]})),
        ("InvalidRequest", frame("Submit", command=command | {"directory": "relative"})),
        ("InvalidRequest", frame("Submit", command=command, request={"resources": {"gpu": -1}})),
        ("InvalidRequest", frame("Submit", command=command, request={"token": "x" * 65})),
        ("InvalidRequest", frame("Run", ["more"], command=command)),
        ("InvalidRequest", b'{"method": "io.allot.ListJobs", "parameters": []}\0'),
    ]:
        client.send(call)
        assert client.error() == expected, call

    client.send(frame("Absent"))
    assert client.receive()["error"] == "org.varlink.service.MethodNotFound"
    assert client.call("ListJobs", all=True)["jobs"] == []


def test_bytes_that_are_not_utf8_reach_the_job_and_come_back(machine, connect):
    client = connect()
    escaped, raw = "caf\u00e9 \0ff\0c3.", b"caf\xc3\xa9 \xff\xc3."
    os.mkdir(bytes(machine.dir) + b"/" + raw)
    command = {
        "argv": ["/bin/sh", "-c", 'printf "%s|" "$0" "$NAME" "${PWD##*/}"', escaped],
        "environment": [f"NAME={escaped}"],
        "directory": f"{machine.dir}/{escaped}",
    }
    job = client.call("Submit", command=command)["id"]
    assert client.call("Wait", id=job)["job"]["command"] == command["argv"]
    assert machine.allot("logs", job, text=False).stdout == (raw + b"|") * 3


def test_pipelined_calls_are_answered_in_order_even_after_a_half_close(machine, connect):
    client = connect()
    for job in range(1, 11):
        client.send(frame("Submit", command=shell(f"exit {job}")), frame("Wait", id=job))
    client.socket.shutdown(socket.SHUT_WR)
    for job in range(1, 11):
        assert client.reply("Submit")["id"] == job
        assert client.reply("Wait")["job"]["exit_code"] == job
    assert client.receive() is None


def test_a_call_may_arrive_a_byte_at_a_time(machine, connect):
    client, other = connect(), connect()
    for byte in frame("ListDevices"):
        client.send(bytes([byte]))
        other.call("ListJobs")
    assert len(client.reply("ListDevices")["devices"]) == 4


def test_one_way_calls_get_no_reply_not_even_an_error(machine, connect):
    client = connect()
    client.send(frame("Submit", ["oneway"], command=shell("exit 7")), frame("Show", ["oneway"], id=99))
    assert client.call("Wait", id=1)["job"]["exit_code"] == 7


def test_one_way_calls_are_carried_out_after_their_client_has_left(machine, connect):
    with paused(machine):
        client = connect()
        client.send(frame("Submit", ["oneway"], command=shell("true")) * 3)
        client.socket.close()
    eventually(lambda: job_ids(machine) == [1, 2, 3], timeout=10)


GARBAGE = {
    "not JSON": b"GET / HTTP/1.1\r\n\r\n\0",
    "empty": b"\0",
    "not an object": b"[]\0",
    "not UTF-8": b'{"method": "\xff"}\0',
    "cut short": frame("ListJobs")[:20] + b"\0",
    "deeply nested": b'{"parameters": ' + b"[" * MIB + b"]" * MIB + b"}\0",
    "oversized": frame("Submit", command=shell("x" * 16 * MIB)),
}


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_costs_only_its_own_connection(machine, connect, kind):
    bystander, offender = connect(), connect()
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        offender.send(GARBAGE[kind])
    assert offender.error() == "InvalidRequest"
    assert offender.receive() is None
    assert bystander.call("ListJobs", all=True)["jobs"] == []


def test_stalled_clients_hold_up_nobody_and_leave_nothing_behind(machine, connect):
    def descriptors():
        return len(os.listdir(f"/proc/{machine.daemon.pid}/fd"))

    stalled = [connect() for _ in range(200)]
    with open(os.devnull) as attachment:
        for connection in stalled[::2]:
            socket.send_fds(connection.socket, [b'{"method": "io.al'], [attachment.fileno()] * 3)
    machine.allot("run", "-g", 1, "--", "true")
    for connection in stalled:
        connection.socket.close()
    eventually(lambda: descriptors() < 50)


def test_a_client_that_never_reads_is_made_to_wait_and_loses_no_reply(machine, connect):
    deaf, calls, call = connect(), 0, frame("ListDevices")
    deaf.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        while calls < 100_000:
            deaf.send(call)
            calls += 1
    machine.allot("run", "-g", 1, "--", "true")

    deaf.socket.settimeout(30)
    for _ in range(calls):
        deaf.reply("ListDevices")


def submission(token, retry):
    return {"command": shell("true"), "request": {"token": token, "retry": retry}}


def test_a_retry_finds_the_job_that_its_token_made_even_after_a_crash(machine, connect):
    job = connect().call("Submit", **submission("first", False))["id"]
    assert connect().call("Submit", **submission("first", True))["id"] == job
    machine.kill()
    machine.start()
    assert connect().call("Submit", **submission("first", True))["id"] == job
    other = connect().call("Submit", **submission("never arrived", True))["id"]
    assert job_ids(machine) == [job, other]


def test_a_first_call_that_its_retry_overtook_makes_no_second_job(machine, connect):
    job = connect().call("Submit", **submission("token", True))["id"]
    assert connect().call("Submit", **submission("token", False))["id"] == job
    assert job_ids(machine) == [job]


def test_a_retry_on_the_heels_of_its_first_call_makes_one_job(machine, connect):
    first, second = connect(), connect()
    second.call("ListJobs")
    with paused(machine):
        first.send(frame("Submit", **submission("token", False)))
        first.socket.close()
        second.send(frame("Submit", **submission("token", True)))
    assert [second.reply("Submit")["id"]] == job_ids(machine)
