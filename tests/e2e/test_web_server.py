"""`allot web` as a server: where it listens, as whom, and what it refuses."""

import json
import os
import pwd
import re
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from harness import ALICE, BOB, IDLE, eventually
from serving import Web
from test_private import TWO_GPUS, fresh, write_config  # noqa: F401

DOCUMENTS = ["/", "/main.js", "/overview.json", "/metrics", "/ws/v1/node/resources/gpu"]


@pytest.fixture
def web(machine):
    with Web(machine) as server:
        yield server


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def test_the_page_needs_nothing_from_elsewhere(web):
    wanted, seen = {"index.html"}, set()
    while wanted - seen:
        seen.add(name := (wanted - seen).pop())
        response = web.request(f"/{name}")
        assert response.status == 200, name
        assert response.headers["Content-Security-Policy"].startswith(
            "default-src 'none'; script-src 'self';"
        )
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        wanted |= set(re.findall(r'(?:src=|href=|from )"(?:\./)?([^"]+)"', response.text))
    assert {"style.css", "main.js", "timeline.js"} < seen


@pytest.mark.parametrize("listen", ["0", ":0", " LocalHost:0 "])
def test_a_port_alone_is_on_loopback(machine, listen):
    with Web(machine, listen=listen) as web:
        assert web.address[0] == "127.0.0.1"
        assert web.request("/").status == 200


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--listen", "127.0.0.1"], "does not end in a port"),
        (["--listen", "127.0.0.1:65536"], "does not end in a port"),
        (["--listen", ""], "does not end in a port"),
        (["--listen", "lab:0"], "'lab' is not an address"),
        (["--listen", "[::1:0"], "is not an address"),
        (["--listen", "0", "--user", "no-such-user"], "there is no user 'no-such-user'"),
        (["now"], "unexpected argument 'now'"),
    ],
)
def test_bad_flags_are_refused(bare, flags, cause):
    assert cause in bare.refusal("web", *flags)


def test_a_port_in_use_is_refused(machine, web):
    assert "is in use; choose another port" in machine.refusal("web", "--listen", web.address[1])


def test_it_only_reads(web):
    for path in DOCUMENTS:
        for method in ("POST", "PUT", "DELETE", "OPTIONS"):
            response = web.request(path, method)
            assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")
        response = web.request(path, "HEAD")
        assert (response.status, response.text) == (200, "")


def test_unknown_paths_and_spans_are_refused(web):
    for path in ("/logs/1", "/../meson.build", "/page/main.js", "/ws/v1/node"):
        assert web.request(path).status == 404
    for hours in ("0", "2", "-1", "six", ""):
        response = web.request(f"/overview.json?hours={hours}")
        assert (response.status, response.text) == (400, "hours must be 1, 6, 24 or 168\n")


def test_on_loopback_it_answers_only_to_loopbacks_names(web):
    for path in DOCUMENTS:
        for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]", "[::1]:8742"):
            assert web.request(path, headers={"Host": host}).status == 200
        for host in ("lab.example", "localhost.example:80", "127.0.0.1.example", "192.0.2.1", ""):
            assert web.request(path, headers={"Host": host}).status == 403


def test_a_request_past_the_limit_is_refused(web):
    assert web.request("/", headers={"Cookie": "a=" + "x" * 8000}).status == 200
    # It may hang up before the client has read why.
    with suppress(ConnectionError):
        assert web.request("/", headers={"Padding": "x" * 40000}).status == 431
    assert web.request("/").status == 200


def test_connections_past_the_limit_wait_their_turn(web):
    with ExitStack() as idle:
        for _ in range(300):
            last = idle.enter_context(socket.create_connection(web.address, timeout=30))
        last.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        waiting = last.dup()
    with waiting, waiting.makefile() as reply:
        assert "allot_up 1" in reply.read()


@pytest.mark.root
@pytest.mark.parametrize("flags", [[], ["--user", ALICE]])
def test_root_is_given_up(machine, flags):
    uid = ALICE if flags else pwd.getpwnam("nobody").pw_uid
    with Web(machine, *flags) as web:
        status = status_of(web.process.pid)
        assert status["Uid"] == [str(uid)] * 4
        assert "0" not in status["Gid"]
        assert (status["Groups"], int(status["CapPrm"][0], 16), status["NoNewPrivs"]) == ([], 0, ["1"])
        assert children_of(web.process.pid) == []
        assert len(web.overview()["devices"]) == 4


@pytest.mark.root
def test_others_stay_themselves(machine):
    with Web(machine, user=ALICE) as web:
        assert status_of(web.process.pid)["Uid"][0] == str(ALICE)
        assert len(web.overview()["devices"]) == 4
    assert "only root can" in machine.refusal("web", "--listen", 0, "--user", BOB, user=ALICE)


@pytest.mark.root
def test_a_socket_that_only_root_can_reach_is_served_through_a_porter(bare):
    (bare.dir / "closed").mkdir(0o700)
    bare.socket = bare.dir / "closed/allot.sock"
    bare.env["ALLOT_SOCKET"] = str(bare.socket)
    bare.configure().start()
    with Web(bare) as web:
        assert "0" not in status_of(web.process.pid)["Uid"]
        (porter,) = children_of(web.process.pid)
        assert status_of(porter)["Uid"][1] == status_of(web.process.pid)["Uid"][1]
        bare.kill()
        web.metrics(lambda series: series == {"allot_up": 0})
        bare.start()
        web.metrics(lambda series: series["allot_up"] == 1)
    assert not os.path.exists(f"/proc/{porter}")


def test_with_no_system_install_it_shows_the_private_daemon(fresh):  # noqa: F811
    write_config(fresh, TWO_GPUS)
    with Web(fresh) as web:
        assert "0" not in status_of(web.process.pid)["Uid"]
        assert len(web.overview()["devices"]) == 2


def test_it_outlasts_the_daemon(bare):
    with Web(bare) as web:
        for _ in range(2):
            down = eventually(lambda: (got := web.request("/overview.json")).status == 503 and got)
            assert down.text == "allotd is not running\n"
            assert web.request("/").status == 200
            (bare if bare.config.exists() else bare.configure()).start()
            assert len(web.overview()["devices"]) == 4
            bare.kill()


def test_a_hung_daemon_counts_as_down(machine, web):
    machine.daemon.send_signal(signal.SIGSTOP)
    try:
        down = eventually(lambda: (got := web.request("/overview.json")).status == 503 and got)
    finally:
        machine.daemon.send_signal(signal.SIGCONT)
    assert "has not answered in 3 seconds" in down.text
    web.metrics(lambda series: series["allot_up"] == 1)


# In a network of its own, with nothing but loopback in it, so that listening everywhere reaches nobody.
ON_EVERY_ADDRESS = """
import fcntl, http.client, socket, struct, subprocess, urllib.parse
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
web = subprocess.Popen(["allot", "web", "--listen", "0.0.0.0:0"], stdout=subprocess.PIPE, text=True)
try:
    connection = http.client.HTTPConnection("127.0.0.1", urllib.parse.urlsplit(web.stdout.readline()).port)
    connection.request("GET", "/overview.json", headers={"Host": "lab.example"})
    print(connection.getresponse().read().decode())
finally:
    web.terminate()
    web.wait()
"""


@pytest.mark.root
def test_off_loopback_any_name_will_do_and_commands_are_withheld(machine):
    if machine.run("unshare", "--net", "true", check=None).returncode != 0:
        pytest.skip("cannot make a network namespace")
    job = machine.submit(f"token=hunter2; {IDLE}", "-g", 1)
    machine.await_state(job, "running")
    result = machine.run("unshare", "--net", sys.executable, "-c", ON_EVERY_ADDRESS)
    assert [listed["id"] for listed in json.loads(result.stdout)["running"]] == [job]
    assert "hunter2" not in result.stdout
    assert "there is no login" in result.stderr
