"""allot exec: commands inside a hold or a running job."""

import os
import signal
import socket
import sqlite3
import struct
from pathlib import Path

import pytest
from harness import (
    ALICE,
    BOB,
    IDLE,
    cgroup_of,
    cpu_quota,
    escapee,
    eventually,
    is_alive,
    note_pid,
    until_exists,
    use_memory,
)
from scripted_devices import serve
from test_protocol import Connection, frame, shell
from test_recovery import shim_of
from test_terminal import CTRL_C, CTRL_Z, PROMPT, Shell, Terminal

SESSIONS_MAX = 64
WANT_STDIO, STDIO, ENDED = 1, 2, 5
MESSAGE = struct.Struct("IiIIQ256s")

on_either_isolation = pytest.mark.parametrize("machine", ["enforced", "advisory"], indirect=True)


@pytest.fixture
def terminal(machine):
    terminal = Terminal(machine)
    yield terminal
    terminal.hang_up()


def hold(machine, **request):
    client = Connection(machine)
    with client.socket:
        return client.call("Hold", request=request or {"resources": {"gpu": 1}})["id"]


def inside(machine, job, script, **options):
    return machine.allot("exec", job, "--", "sh", "-c", script, **options)


def start_inside(machine, job, name, prelude=":", **options):
    """Returns the client and the command's pid, once that is running."""
    script = f"{prelude}; {note_pid(name)}; {until_exists(f'{name}.go')}; exit 7"
    return machine.spawn("allot", "exec", job, "--", "sh", "-c", script, **options), machine.pid_of(name)


class SlowClient:
    """Calls Exec, and passes its descriptors only when told to."""

    def __init__(self, machine, job, script):
        self.lifeline, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.lifeline.settimeout(30)
        client = Connection(machine)
        with client.socket, far_end:
            command = shell(script) | {"directory": str(machine.dir)}
            socket.send_fds(client.socket, [frame("Exec", id=job, command=command)], [far_end.fileno()])
            client.reply("Exec")
        self.kind, _, _, self.asker, *_ = self.receive()

    def receive(self):
        return MESSAGE.unpack(self.lifeline.recv(MESSAGE.size))

    def pass_descriptors(self):
        with open(os.devnull, "r+b") as null:
            message = MESSAGE.pack(STDIO, 0, 0, self.asker, 0, b"")
            socket.send_fds(self.lifeline, [message], [null.fileno()] * 3)

    def status(self):
        with self.lifeline:
            while (message := self.receive())[0] != ENDED:
                pass
        return message[1]


@on_either_isolation
def test_a_command_has_the_callers_context_and_the_jobs_variables(machine):
    job = hold(machine, devices=["gpu2"])
    (machine.dir / "here").mkdir()
    script = "cat; echo $ALLOT_JOB_ID $ALLOT_DEVICES $MINE $PWD $(umask); echo aside >&2; exit 3"
    variables = {"MINE": "kept", "ALLOT_DEVICES": "stale"}
    result = inside(
        machine, job, script, input="fed\n", env=variables, cwd=machine.dir / "here", umask=0o27, check=3
    )
    assert result.stdout == f"fed\n{job} gpu2 kept {machine.dir}/here 0027\n"
    assert result.stderr.endswith("aside\n")
    assert ("advisory" in result.stderr) == (machine.json("info")["isolation"] == "advisory")
    assert [(shown["id"], shown["state"]) for shown in machine.json("ps", "--all")] == [(job, "running")]


def test_a_command_that_cannot_run_or_is_killed_says_so(machine):
    job = hold(machine)
    assert "command not found" in machine.allot("exec", job, "absent", check=127).stderr
    machine.allot("exec", job, "--", machine.config, check=126)
    assert "killed by signal 9" in inside(machine, job, "kill -KILL $$", check=137).stderr


def test_what_cannot_be_entered_is_refused_with_the_cause(machine):
    ended = machine.submit("true")
    machine.allot("wait", ended)
    running = hold(machine, resources={"gpu": 4})
    waiting = hold(machine)
    for words, cause in [
        ([], "needs a job id"),
        (["first"], "not a job id"),
        ([99], "no job 99"),
        ([0], "no job 0"),
        ([ended], "has ended"),
        ([waiting], "has not started"),
        ([running, "--"], "a command must follow"),
        ([running, "-g", 1], "unknown flag"),
    ]:
        assert cause in machine.refusal("exec", *words)

    client = Connection(machine)
    with client.socket:
        client.send(frame("Exec", id=running, command=shell("true")))
        assert client.error() == "InvalidRequest"


@pytest.mark.root
def test_only_the_owner_may_enter_and_has_the_groups_of_the_moment(machine):
    job = machine.hold("j", user=ALICE)
    for other in (BOB, None):
        assert "only its owner" in machine.refusal("exec", job, "true", user=other)
    assert inside(machine, job, "id -u; id -G", user=ALICE, groups=[7]).stdout == f"{ALICE}\n{ALICE} 7\n"


@pytest.mark.root
def test_a_command_opens_just_the_devices_that_the_job_has_now(machine):
    job = hold(machine, devices=["gpu1"])
    assert machine.allot("exec", job, "can-open", *machine.nodes).stdout == "gpu1\n"
    machine.allot("update", job, "--device", "gpu3")
    assert inside(machine, job, "can-open dev/*; echo $ALLOT_DEVICES").stdout == "gpu1,gpu3\n" * 2


def test_a_plugins_variables_follow_an_update_and_outlast_a_restart(bare):
    machine = serve(bare, [{"id": f"b{i}", "env": {"BOARD": i}} for i in range(3)])
    job = hold(machine, devices=["b2"])
    assert inside(machine, job, "echo $BOARD").stdout == "2\n"
    machine.allot("update", job, "--device", "b0")
    assert inside(machine, job, "echo $BOARD").stdout == "0,2\n"
    machine.kill()
    assert inside(machine.start(), job, "echo $BOARD").stdout == "0,2\n"


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_a_command_runs_on_the_jobs_numa_node(bare):
    bare.daemon_env["HWLOC_SYNTHETIC"] = "numa:2(memory=1GiB) pu:1"
    machine = serve(bare, [{"id": "near1", "attributes": {"numa": 1}}])
    assert os.sched_getaffinity(start_inside(machine, hold(machine), "c")[1]) == {1}


@pytest.mark.root
def test_a_command_is_under_the_jobs_limits_and_among_its_processes(limiting):
    job = hold(limiting, resources={"memory": 64, "vcores": 2})
    _, pid = start_inside(limiting, job, "c")
    is_v1 = cgroup_of(pid, "cpu") != cgroup_of(pid)
    processes = limiting.show(job)["pids"]
    assert pid in processes and cpu_quota(pid if is_v1 else processes[0]) == 2
    assert cgroup_of(pid).parent == cgroup_of(processes[0])
    inside(limiting, job, use_memory(8))
    inside(limiting, job, "exec " + use_memory(256), check=137)
    assert limiting.show(job)["state"] == "running"


@pytest.mark.root
def test_a_limit_that_is_set_while_a_client_delays_binds_its_command(limiting):
    job = hold(limiting)
    client = SlowClient(limiting, job, "exec " + use_memory(256))
    limiting.allot("update", job, "-m", "64Mi")
    client.pass_descriptors()
    assert client.status() == 137


@on_either_isolation
@pytest.mark.parametrize("how", ["exit", "signal", "client killed"])
def test_ending_a_command_ends_all_of_its_processes_and_no_others(machine, how):
    job = machine.hold("j")
    other, others_pid = start_inside(machine, job, "other")
    client, pid = start_inside(machine, job, "c", escapee("left") if how == "exit" else ":")
    if how == "exit":
        machine.let_go("c")
        assert client.wait(20) == 7 and not is_alive(machine.pid_of("left"))
    else:
        client.send_signal(signal.SIGTERM if how == "signal" else signal.SIGKILL)
        assert client.wait(20) == (143 if how == "signal" else -signal.SIGKILL)
    eventually(lambda: not is_alive(pid))
    assert is_alive(machine.pid_of("j")) and is_alive(others_pid)
    machine.let_go("other")
    assert other.wait(20) == 7


@pytest.mark.root
def test_a_commands_cgroup_goes_with_it(machine):
    client, pid = start_inside(machine, hold(machine), "c")
    cgroup = cgroup_of(pid)
    machine.let_go("c")
    eventually(lambda: not cgroup.exists())
    assert cgroup.parent.exists()


@on_either_isolation
@pytest.mark.parametrize("ending, status", [("cancel", 5), ("exit", 5), ("time limit", 124)])
def test_a_command_gets_term_when_the_job_ends(machine, ending, status):
    job = machine.hold("j")
    client, _ = start_inside(machine, job, "c", "trap 'echo term; exit 5' TERM")
    if ending == "exit":
        machine.let_go("j")
    else:
        machine.allot(*(["cancel", job] if ending == "cancel" else ["update", job, "-t", "1ms"]))
    output, errors = client.communicate(timeout=20)
    assert (client.returncode, output) == (status, "term\n")
    assert "ended because the job" in errors
    assert (machine.allot("wait", job, check=None).returncode == 0) == (ending == "exit")


def test_a_task_is_entered_by_its_place_in_the_array(machine):
    array = machine.hold("task", "-g", 1, "--array", "7")
    machine.pid_of("task")
    assert inside(machine, f"{array}.7", "echo $ALLOT_TASK_ID").stdout == "7\n"


@on_either_isolation
def test_the_next_holder_waits_until_a_board_that_a_command_has_open_is_closed(machine):
    """A user who is put off a board must not go on reading its console."""
    board = Terminal(machine)
    machine.stop()
    isolation = "isolation: advisory\n" * ("advisory" in machine.config.read_text())
    machine.config.write_text(
        f"devices: [{{plugin: static, resource: board, nodes: [{board.name}]}}]\n{isolation}"
        "outsiders: {block: false}  # this test has the board open too\n"
    )
    job = hold(machine.start(), resources={"board": 1})
    prelude = "trap 'echo >> termed' TERM; exec 3<> $ALLOT_DEVICE_NODES"
    client, pid = start_inside(machine, job, "reader", prelude)
    assert os.readlink(f"/proc/{pid}/fd/3") == board.name
    following = machine.submit(f"test ! -e /proc/{pid}/fd/3 && : <> {board.name}", "-r", "board=1")

    machine.spawn("allot", "cancel", "--grace", "10m", job)
    eventually((machine.dir / "termed").exists)
    assert "is ending" in machine.refusal("exec", job, "true")
    machine.kill()
    assert machine.start().states(job, following) == ["running", "waiting"] and is_alive(pid)

    machine.allot("cancel", "--grace", "0", job)
    machine.allot("wait", following)
    assert client.wait(20) == 137
    assert (machine.dir / "termed").read_text() == "\n"
    board.hang_up()


@on_either_isolation
def test_a_client_that_delays_holds_nothing_up_and_starts_nothing_late(machine):
    job = hold(machine, resources={"gpu": 4})
    client = SlowClient(machine, job, "touch ran")
    machine.allot("cancel", "--grace", "10m", job)
    machine.allot("run", "-g", 4, "--", "true")
    with pytest.raises(BrokenPipeError):
        client.pass_descriptors()
    assert client.status() == 143 and not (machine.dir / "ran").exists()


@pytest.mark.root
def test_nothing_is_born_late_even_if_the_jobs_shim_has_been_killed(machine):
    job = machine.hold("j", "-g", 4)
    client = SlowClient(machine, job, "touch ran")
    os.kill(shim_of(machine.pid_of("j")), signal.SIGKILL)
    machine.let_go("j")
    machine.hold("next", "-g", 4)
    machine.pid_of("next")
    client.pass_descriptors()
    assert client.status() == 125 and not (machine.dir / "ran").exists()


@pytest.mark.root
def test_commands_outlive_the_jobs_shim_and_still_get_term(machine):
    job = machine.hold("j")
    client, _ = start_inside(machine, job, "c", "trap 'exit 5' TERM")
    os.kill(shim_of(machine.pid_of("j")), signal.SIGKILL)
    eventually(lambda: inside(machine, job, "true", check=None).returncode == 0)
    machine.allot("cancel", "--grace", "10m", job)
    assert client.wait(20) == 5


@pytest.mark.parametrize("machine", ["advisory"], indirect=True)
def test_with_no_cgroup_a_command_goes_with_the_jobs_shim(machine):
    client, pid = start_inside(machine, machine.hold("j"), "c")
    os.kill(shim_of(machine.pid_of("j")), signal.SIGKILL)
    assert client.wait(20) in (137, 143) and not is_alive(pid)


@on_either_isolation
def test_a_command_whose_own_shim_is_killed_is_lost_and_the_job_runs_on(machine):
    job = hold(machine)
    client, pid = start_inside(machine, job, "c")
    os.kill(shim_of(pid), signal.SIGKILL)
    assert client.wait(20) == 125 and "unknown" in client.stderr.readlines()[-1]
    eventually(lambda: not is_alive(pid))
    inside(machine, job, "true")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_commands_live_through_a_restart_and_end_while_the_daemon_is_down(machine, how):
    job = hold(machine)
    first, second = (start_inside(machine, job, name)[0] for name in ("first", "second"))
    machine.stop(how)
    machine.let_go("first")
    assert first.wait(20) == 7
    inside(machine.start(), job, "true")
    assert second.poll() is None
    machine.allot("cancel", job)
    assert second.wait(20) == 143


def test_a_job_has_a_limited_number_of_commands_at_once(machine):
    job = hold(machine)
    clients = [SlowClient(machine, job, "true") for _ in range(SESSIONS_MAX)]
    assert {client.kind for client in clients} == {WANT_STDIO}
    assert f"limit of {SESSIONS_MAX} commands" in machine.refusal("exec", job, "true")
    for client in clients:
        client.lifeline.close()
    eventually(lambda: inside(machine, job, "true", check=None).returncode == 0)


def test_a_job_that_an_earlier_release_started_is_refused(machine):
    """Such a shim is known by its name, which is all that stands in for one here."""
    job = machine.hold("j")
    machine.pid_of("j")
    machine.stop()
    store = sqlite3.connect(machine.state / "allot.db")
    with store:
        (name,) = store.execute("SELECT witness FROM jobs").fetchone()
        store.execute("UPDATE jobs SET witness = ?", [name[1:]])
    store.close()
    Path(machine.state, "shims", f"{name}.sock").rename(machine.state / f"shims/{name[1:]}.sock")

    assert "earlier release" in machine.start().refusal("exec", job, "true")
    machine.let_go("j")
    machine.allot("wait", job)


def test_with_no_command_it_is_the_callers_shell_with_job_control(machine, terminal):
    job = hold(machine, devices=["gpu1"])
    before = terminal.modes()
    client = terminal.start("SHELL=/bin/dash", "allot", "exec", job)
    terminal.expect(PROMPT)
    terminal.await_relay()
    terminal.type("echo $0 has $ALLOT_DEVICES on $(stty size); sh -c 'echo $((6*7)); exec sleep 600'\r")
    terminal.expect("/bin/dash has gpu1 on 30 200\r\n42")
    terminal.type(CTRL_C)
    terminal.expect(PROMPT)
    terminal.type("exit 9\r")
    assert client.wait(20) == 9
    assert terminal.modes() == before and machine.show(job)["state"] == "running"


def test_a_command_is_resized_suspended_resumed_and_interrupted(machine, terminal):
    job = hold(machine)
    callers = Shell(terminal)
    (machine.dir / "loop").write_text(f"trap 'stty size' WINCH; trap 'echo back' CONT; echo ready; {IDLE}")
    callers.enter(f"allot exec {job} bash loop")
    terminal.expect("ready")
    terminal.await_relay()
    terminal.resize(41, 133)
    terminal.expect("41 133")
    terminal.type(CTRL_Z)
    terminal.expect(f"(?s)Stopped.*{PROMPT}")
    callers.enter("fg")
    terminal.expect("back")
    terminal.await_relay()
    terminal.type(CTRL_C)
    assert callers.status() == 130
    assert machine.show(job)["state"] == "running"
