"""What the daemon does for a service manager, and the packages' config. tests/guest has real systemd."""

import re
import socket

import pytest
from harness import REPO

# As systemd starts a service: the socket is descriptor 3, and the variables name the process itself.
ACTIVATE = 'exec 3<&0 </dev/null; export LISTEN_FDS=1 LISTEN_PID=$$; exec "$@"'


def listening(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


def activate(machine, listener):
    places = ["--config", machine.config, "--state", machine.state, "--socket", machine.socket]
    return machine.spawn("sh", "-c", ACTIVATE, "sh", "allotd", *places, stdin=listener)


def test_a_command_given_between_two_daemons_waits_for_the_second(bare):
    with listening(bare.configure().socket) as listener:
        for job in (1, 2):
            client = bare.spawn("allot", "run", "--", "printenv", "ALLOT_JOB_ID")
            bare.daemon = activate(bare, listener)
            assert client.communicate(timeout=60)[0] == f"{job}\n"
            assert bare.stop() == 0
            assert bare.socket.is_socket()


def test_a_socket_at_another_path_is_refused(bare):
    with listening(bare.configure().dir / "other.sock") as listener:
        daemon = activate(bare, listener)
        assert f"that must be {bare.socket}" in daemon.communicate(timeout=60)[1]
        assert daemon.returncode == 1


def test_only_the_journals_own_stream_gets_priorities(bare):
    bare.config.write_text("queus: {}\n")
    check = f"exec allotd --check --config {bare.config}"
    own = "export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/self/fd/2)"
    assert bare.run("sh", "-c", f"{own}; {check}", check=1).stderr.startswith(f"<3>{bare.config}:1")
    inherited = bare.run("sh", "-c", check, env={"JOURNAL_STREAM": "1:1"}, check=1)
    assert inherited.stderr.startswith("allotd: ")


@pytest.mark.parametrize("uncomments", [False, True])
def test_the_default_config_is_valid_and_so_are_its_examples(bare, uncomments):
    text = (bare.prefix / "share/allot/config.yaml").read_text()
    changed = re.sub(r"(?m)^#(?=\w|  )", "", text)
    assert "\nqueues:\n  vision:" in changed
    bare.config.write_text(changed if uncomments else text)
    bare.run("allotd", "--check", "--config", bare.config)


@pytest.mark.parametrize("is_in_use", [False, True])
def test_a_purge_spares_the_state_of_a_daemon_from_elsewhere(bare, is_in_use):
    root = bare.dir / "root"
    (state := root / "var/lib/allot").mkdir(parents=True)
    (state / "allot.db").touch()
    if is_in_use:
        (root / "run/allot").mkdir(parents=True)
    bare.run("sh", REPO / "packaging/debian/postrm", "purge", env={"DPKG_ROOT": str(root)})
    assert (state / "allot.db").exists() == state.exists() == is_in_use


@pytest.mark.parametrize("script", ["before-removal", "rpm/allot.spec"])
def test_a_package_stops_its_own_services_and_no_others(prefix, script):
    """A pattern would also match an admin's allot-nightly.service, and so cancel the job that it runs."""
    commands = re.findall(r"systemctl (?:stop|try-restart) .*", (REPO / "packaging" / script).read_text())
    named = set(re.findall(r"[\w*-]+\.service", " ".join(commands)))
    assert named == {unit.name for unit in (prefix / "lib/systemd/system").glob("*.service")}
