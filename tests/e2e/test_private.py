"""With no system install the first command starts a private daemon; without root, isolation is advisory."""

import os
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import ALICE, BOB, escapee, eventually, is_alive

SYSTEM_INSTALL = ["/run/allot", "/var/lib/allot", "/etc/allot/config.yaml"]
TWO_GPUS = "devices: [{plugin: static, resource: gpu, count: 2}]\n"
ORDINARY_USER = ALICE if os.geteuid() == 0 else None


def instances(machine):
    return sorted(machine.dir.glob("**/allot/*/allot.db"))


def stop_daemon(state, how=signal.SIGTERM):
    with socket.socket(socket.AF_UNIX) as connection:
        # Through the directory, since the path may be too long for an address.
        directory = os.open(state, os.O_PATH)
        is_down = connection.connect_ex(f"/proc/self/fd/{directory}/allot.sock")
        os.close(directory)
        if is_down:
            return
        pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    os.kill(pid, how)
    eventually(lambda: not is_alive(pid))


def write_config(machine, text):
    path = machine.dir / ".config/allot/config.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def fresh(bare):
    """A machine on which nothing says where the daemon is."""
    if any(map(os.path.exists, SYSTEM_INSTALL)):
        pytest.skip("this machine has a system install")
    del bare.env["ALLOT_SOCKET"]
    yield bare
    # First, or a client would start the daemon again.
    for client in bare.clients:
        client.kill()
        client.wait()
    for database in instances(bare):
        stop_daemon(database.parent)
        # A daemon that lost the race to start may still be on its way out.
        eventually(
            lambda state=database.parent: (
                stop_daemon(state)
                or bare.run("allotd", "--teardown", "--force", "--state", state, check=None).returncode == 0
            )
        )


@pytest.fixture
def rootless(bare):
    bare.daemon_uid = ORDINARY_USER
    return bare.configure().start()


def test_the_first_command_just_works_and_later_ones_find_the_same_daemon(fresh):
    assert fresh.allot("run", "--", "cat", input="hello").stdout == "hello"
    assert fresh.submit("true") == 2
    assert [path.parents[2] for path in instances(fresh)] == [fresh.dir / ".local/state"]


def test_several_first_commands_at_once_share_one_daemon(fresh):
    clients = [fresh.spawn("allot", "run", "--", "printenv", "ALLOT_JOB_ID") for _ in range(8)]
    results = [client.communicate(timeout=60) for client in clients]
    assert sorted(output for output, _ in results) == [f"{n}\n" for n in range(1, 9)], results


def test_the_daemon_keeps_nothing_of_the_command_that_started_it(fresh):
    # The substitution ends only when every copy of its pipe is closed.
    fresh.run("sh", "-c", "umask 077; id=$(allot submit -- true 3>&1)", env={"FIRST": "1"})
    daemon = fresh.json("info")["pid"]
    assert os.getsid(daemon) == daemon
    assert Path(f"/proc/{daemon}/cwd").readlink() == Path("/")
    result = fresh.run("sh", "-c", "umask 002; allot run -- sh -c 'umask; echo ${FIRST-unset}'")
    assert result.stdout == "0002\nunset\n"


def test_a_dead_private_daemon_is_started_again_and_finds_its_jobs(fresh):
    write_config(fresh, TWO_GPUS)
    job = fresh.hold("j", "-g", "2", then="exit 7")
    fresh.pid_of("j")
    stop_daemon(instances(fresh)[0].parent, signal.SIGKILL)
    assert [device["jobs"] for device in fresh.json("devices")] == [[job], [job]]
    fresh.let_go("j")
    fresh.allot("wait", job, check=7)


def test_the_xdg_variables_are_followed_even_past_the_length_of_a_socket_address(fresh):
    state = fresh.dir / ("s" * 150)
    config = write_config(fresh, TWO_GPUS)
    variables = {
        "XDG_STATE_HOME": str(state),
        "XDG_CONFIG_HOME": str(config.parents[1]),
        "HOME": "/nonexistent",
    }
    assert (
        fresh.allot("run", "-g", "2", "--", "printenv", "ALLOT_DEVICES", env=variables).stdout
        == "gpu0,gpu1\n"
    )
    assert [path.parents[2] for path in instances(fresh)] == [state]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("isolation: advisory\ndevcies: []\n", ":2: unknown key 'devcies'"),
        ("devices:\n  - plugin: static\n    resource: gpu\n    count: many\n", ":4: "),
    ],
    ids=["found-by-the-daemon", "found-by-a-plugin"],
)
@pytest.mark.parametrize("count", [1, 6])
def test_a_bad_private_config_is_reported_to_every_first_command(fresh, text, cause, count):
    path = write_config(fresh, text)
    clients = [fresh.spawn("allot", "run", "--", "true") for _ in range(count)]
    for client in clients:
        assert f"{path}{cause}" in client.communicate(timeout=20)[1]
        assert client.returncode == 125
    write_config(fresh, TWO_GPUS)
    fresh.allot("run", "-g", "2", "--", "true")


@pytest.mark.parametrize(("home", "cause"), [("", "HOME"), ("/dev/null", "/dev/null/.local/state")])
def test_an_unusable_home_is_named(fresh, home, cause):
    assert cause in fresh.refusal("ps", env={"HOME": home})


def test_help_and_bad_usage_start_no_daemon(fresh):
    fresh.allot("run", "--help")
    fresh.refusal("run", "-g", "two", "--", "true")
    assert not (fresh.dir / ".local").exists()


def test_a_named_socket_that_is_dead_never_gets_a_private_rival(bare):
    assert f"no daemon is listening on {bare.socket}" in bare.refusal("run", "--", "true")
    bare.configure().start().kill()
    assert f"no daemon is listening on {bare.socket}" in bare.refusal("run", "--", "true")
    assert not (bare.dir / ".local").exists()


@pytest.mark.root
@pytest.mark.parametrize("directory", ["/run/allot", "/var/lib/allot"])
def test_a_system_daemon_that_is_merely_down_never_gets_a_private_rival(fresh, directory):
    if fresh.run("unshare", "--mount", "true", check=None).returncode:
        pytest.skip("needs a mount namespace")
    script = f"mount -n -t tmpfs none {Path(directory).parent} && mkdir {directory} && allot run -- true"
    result = fresh.run("unshare", "--mount", "--propagation", "private", "sh", "-c", script, check=125)
    assert "no daemon is listening on /run/allot/allot.sock" in result.stderr
    assert not (fresh.dir / ".local").exists()


@pytest.mark.root
def test_a_private_daemon_is_closed_to_other_users(fresh):
    fresh.allot("info")
    variables = {"ALLOT_SOCKET": str(instances(fresh)[0].with_name("allot.sock"))}
    assert "Permission denied" in fresh.refusal("run", "--", "true", user=BOB, env=variables)


def test_without_root_the_first_command_works_and_says_that_isolation_is_advisory(fresh):
    write_config(fresh, TWO_GPUS)
    result = fresh.allot("run", "-g", "1", "--", "printenv", "ALLOT_DEVICES", user=ORDINARY_USER)
    assert result.stdout == "gpu0\n"
    assert "isolation is advisory" in result.stderr and "not root" in result.stderr


def test_without_root_every_view_of_the_machine_says_advisory(rootless):
    assert rootless.json("info", user=ORDINARY_USER)["isolation"] == "advisory"
    for command in (["devices"], ["submit", "-g", "1", "--", "true"]):
        assert "isolation is advisory" in rootless.allot(*command, user=ORDINARY_USER).stderr
    assert "isolation is advisory" in rootless.log.read_text()


@pytest.mark.root
@pytest.mark.parametrize("user", [None, BOB], ids=["root", "another"])
def test_a_daemon_without_root_runs_no_job_for_anyone_else(rootless, user):
    said = rootless.refusal("run", "--", "touch", "ran", user=user)
    assert "only for its own user" in said or "Permission denied" in said
    assert rootless.json("ps", "--all") == []


def test_cancel_reaches_an_orphan_without_cgroups_and_nothing_else(rootless):
    bystander = rootless.hold("bystander", "-g", "1", user=ORDINARY_USER)
    job = rootless.submit(f"{escapee('orphan')}; sleep 600", "-g", "3", user=ORDINARY_USER)
    orphan = rootless.pid_of("orphan")
    following = rootless.submit(f"test ! -e /proc/{orphan}/fd/1", "-g", "3", user=ORDINARY_USER)
    rootless.allot("cancel", "--grace", "100ms", job, user=ORDINARY_USER)
    assert not is_alive(orphan)
    rootless.let_go("bystander")
    rootless.allot("wait", following, bystander)


def test_teardown_without_cgroups_refuses_and_then_by_force_ends_the_jobs(rootless):
    rootless.submit(f"{escapee('orphan')}; sleep 600", user=ORDINARY_USER)
    orphan = rootless.pid_of("orphan")
    rootless.stop()
    teardown = ["allotd", "--teardown", "--state", rootless.state]
    assert "job 1 is running" in rootless.run(*teardown, user=ORDINARY_USER, check=1).stderr
    assert is_alive(orphan)
    rootless.run(*teardown, "--force", user=ORDINARY_USER)
    assert not is_alive(orphan)
