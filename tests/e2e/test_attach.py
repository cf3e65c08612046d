"""Background jobs with a terminal of their own, and allot attach."""

import os
import signal

import pytest
from harness import ALICE, BOB, IDLE, eventually, is_alive, is_stopped, note_pid, until_exists
from test_exec import on_either_isolation
from test_recovery import shim_of
from test_terminal import CTRL_C, CTRL_D, CTRL_Z, Terminal

ESCAPE = "\x1d"
DETACH = ESCAPE + "d"
SHOUT = 'echo ready; while read -r line; do echo "$line" | tr a-z A-Z; done; exit 6'


@pytest.fixture
def terminals(machine):
    both = [Terminal(machine), Terminal(machine)]
    yield both
    for terminal in both:
        terminal.hang_up()


@pytest.fixture
def terminal(terminals):
    return terminals[0]


def submit(machine, script, *flags, **options):
    return machine.submit(script, "--tty", *flags, **options)


def attach(terminal, job, **options):
    client = terminal.start("allot", "attach", job, **options)
    terminal.expect("Ctrl-] then d detaches\r\n")
    terminal.await_relay()
    return client


def log_of(machine, job):
    return machine.allot("logs", job, text=False).stdout.decode()


@on_either_isolation
def test_the_job_has_a_terminal_whose_output_is_logged_with_nobody_attached(machine):
    job = submit(machine, "test -t 0 -a -t 1 -a -t 2 && stty size > /dev/tty; seq 30000 >&2; exit 4")
    machine.allot("wait", job, check=4)
    assert log_of(machine, job) == "24 80\r\n" + "".join(f"{n}\r\n" for n in range(1, 30001))


def test_the_job_inherits_no_descriptor_child_or_blocked_signal(machine):
    script = "ls /proc/$$/fd | cat; exec grep -E '^(SigBlk|SigIgn|ShdPnd)' /proc/self/status"
    jobs = submit(machine, script), machine.submit(script)
    machine.allot("wait", *jobs)
    assert log_of(machine, jobs[0]).split()[-6:] == log_of(machine, jobs[1]).split()[-6:]
    job = submit(machine, f"{note_pid('j')}; exec sleep 600")
    pid = machine.pid_of("j")
    eventually(lambda: machine.run("ps", "-o", "comm=", pid).stdout == "sleep\n")
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
    machine.run("pgrep", "--parent", pid, check=1)
    machine.allot("cancel", job)


def test_a_job_that_closes_its_terminal_runs_on_and_can_open_it_again(machine):
    job = submit(machine, "exec <&- >&- 2>&-; sleep 0.1; echo back > /dev/tty")
    machine.allot("wait", job)
    assert log_of(machine, job) == "back\r\n"


def test_a_command_that_is_not_found_says_so_in_the_log(machine):
    job = int(machine.allot("submit", "--tty", "--", "absent").stdout)
    machine.allot("wait", job, check=127)
    assert "absent: command not found" in log_of(machine, job)


@pytest.mark.root
def test_the_output_file_and_the_terminal_are_the_users(machine):
    machine.allot("wait", submit(machine, "stat -c %u $(tty)", "--output", "out", user=ALICE))
    assert (machine.dir / "out").read_text() == f"{ALICE}\n"
    assert (machine.dir / "out").stat().st_uid == ALICE
    for forbidden in (machine.config, machine.nodes[0]):
        job = submit(machine, "true", "--output", forbidden, user=ALICE)
        machine.allot("wait", job, check=125)
        assert "permi" in machine.show(job)["reason"].lower()


@on_either_isolation
def test_attach_shows_recent_output_relays_input_and_exits_with_the_job(machine, terminal):
    job = submit(machine, f"seq 100000; {SHOUT}")
    eventually(lambda: machine.allot("logs", job, check=None).stdout.endswith("ready\n"))
    before = terminal.modes()
    client = attach(terminal, job)
    recent = [int(line) for line in terminal.expect(r"(?s)\A(.*)ready")[1].split()]
    assert 1000 < len(recent) < 10000 and recent == list(range(recent[0], 100001))
    terminal.type("helx\x7flo\r")
    terminal.expect("HELLO")
    terminal.type(CTRL_D)
    assert client.wait(20) == 6
    assert terminal.modes() == before and machine.show(job)["state"] == "failed"
    assert log_of(machine, job).endswith("HELLO\r\n")


def test_the_size_and_ctrl_c_reach_the_job_and_ctrl_z_does_not_stop_it(machine, terminal):
    job = submit(machine, f"trap 'stty size' WINCH; {note_pid('j')}; {IDLE}")
    pid = machine.pid_of("j")
    client = attach(terminal, job)
    terminal.expect("30 200")
    terminal.type(CTRL_Z)
    terminal.expect(r"\^Z")
    terminal.resize(41, 133)
    terminal.expect("41 133")
    assert not is_stopped(pid)
    terminal.type(CTRL_C)
    terminal.expect("killed by signal 2")
    assert client.wait(20) == 130


@pytest.mark.parametrize("how", ["keys", "term", "kill", "hang up"])
def test_the_job_runs_on_when_the_client_goes_and_can_be_attached_again(machine, terminals, how):
    first, second = terminals
    job = submit(machine, SHOUT)
    before = first.modes()
    client = attach(first, job)
    first.type("one\r")
    first.expect("ONE")
    if how == "keys":
        first.type(DETACH)
        first.expect(f"detached; job {job} runs on")
        assert client.wait(20) == 0
    elif how == "hang up":
        first.hang_up()
    else:
        client.send_signal(signal.SIGTERM if how == "term" else signal.SIGKILL)
    client.wait(20)
    assert how in ("kill", "hang up") or first.modes() == before

    attach(second, job)
    second.type("two\r")
    second.expect("(?s)ONE.*TWO")


def test_the_escape_key_can_be_typed(machine, terminal):
    job = submit(machine, "stty raw -echo; echo ready; head -c 4 | od -An -tx1")
    attach(terminal, job)
    terminal.expect("ready")
    terminal.type(f"{ESCAPE}{ESCAPE}d{ESCAPE}x")
    terminal.expect("1d 64 1d 78")


def test_a_second_attach_takes_over(machine, terminals):
    first, second = terminals
    job = submit(machine, SHOUT)
    earlier, later = attach(first, job), attach(second, job)
    first.expect("detached by another attach")
    assert earlier.wait(20) == 0
    second.type(f"mine\r{CTRL_D}")
    second.expect("MINE")
    assert later.wait(20) == 6


def test_a_script_can_attach_with_pipes_and_loses_nothing(machine):
    lines = "".join(f"{n}{ESCAPE}d\n" for n in range(100000))
    job = submit(machine, f"stty raw -echo; {note_pid('j')}; head -c {len(lines)} > got; cat got; exit 3")
    machine.pid_of("j")
    assert machine.allot("attach", job, input=lines, check=3).stdout == lines


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_job_and_attachment_live_through_a_restart(machine, terminals, how):
    first, second = terminals
    job = submit(machine, SHOUT)
    attach(first, job)
    machine.stop(how)
    first.type("down\r")
    first.expect("DOWN")
    machine.start()
    first.type("up\r")
    first.expect("UP")

    client = attach(second, job)
    machine.stop(how)
    second.type(CTRL_D)
    assert client.wait(20) == 6
    machine.start().allot("wait", job, check=6)
    assert "DOWN" in log_of(machine, job)


@on_either_isolation
@pytest.mark.parametrize("ending, status", [("cancel", 5), ("time limit", 124)])
def test_what_a_job_says_when_it_is_ended_is_shown_and_logged(machine, terminal, ending, status):
    job = submit(machine, f"trap 'echo farewell; exit 5' TERM; echo ready; {IDLE}")
    client = attach(terminal, job)
    terminal.expect("ready")
    machine.allot(*(["cancel", job] if ending == "cancel" else ["update", job, "-t", "1ms"]))
    terminal.expect(f"(?s)farewell.*job {job}")
    assert client.wait(20) == status and "farewell" in log_of(machine, job)


def test_a_stalled_client_holds_up_neither_the_job_nor_its_log(machine, terminal):
    job = submit(machine, f"{until_exists('go')}; seq 300000; exit 3")
    client = attach(terminal, job)
    client.send_signal(signal.SIGSTOP)
    (machine.dir / "go").touch()
    machine.allot("wait", job, check=3)
    assert len(log_of(machine, job).split()) == 300000
    client.send_signal(signal.SIGCONT)
    terminal.expect("300000\r\n")
    assert client.wait(20) == 3


def test_a_client_can_detach_from_a_job_that_takes_no_input(machine, terminal):
    job = submit(machine, "stty raw -echo; echo ready; exec sleep 600")
    client = attach(terminal, job)
    terminal.expect("ready")
    for _ in range(1000):
        terminal.type("x" * 1000)
    terminal.type(DETACH)
    assert client.wait(20) == 0


def test_a_full_disk_loses_only_the_log(machine, terminal):
    client = attach(terminal, submit(machine, SHOUT, "--output", "/dev/full"))
    terminal.type(f"still\r{CTRL_D}")
    terminal.expect("STILL")
    assert client.wait(20) == 6


@on_either_isolation
def test_an_output_that_blocks_does_not_hold_up_a_cancel(machine):
    os.mkfifo(machine.dir / "pipe")
    unread = os.open(machine.dir / "pipe", os.O_RDWR)
    job = submit(machine, f"head -c 70000 /dev/zero; {note_pid('j')}; exec yes", "--output", "pipe", "-g", 4)
    pid = machine.pid_of("j")
    machine.allot("cancel", "--grace", "50ms", job)
    machine.allot("run", "-g", 4, "--", "true")
    assert not is_alive(pid)
    os.close(unread)


@pytest.mark.root
def test_a_job_keeps_its_terminal_and_its_client_when_its_shim_is_killed(machine, terminal):
    job = submit(machine, f"{note_pid('j')}; {SHOUT}")
    client = attach(terminal, job)
    os.kill(shim_of(machine.pid_of("j")), signal.SIGKILL)
    eventually(lambda: "lost its shim" in machine.log.read_text())
    assert "lost its first shim" in machine.refusal("attach", job)
    terminal.type(f"alive\r{CTRL_D}")
    terminal.expect("(?s)ALIVE.*unknown")
    assert client.wait(20) == 125


def test_what_cannot_be_attached_is_refused_with_the_cause(machine):
    ended = submit(machine, "true")
    machine.allot("wait", ended)
    plain = machine.hold("plain", "-g", 4)
    waiting = submit(machine, "true", "-g", 1)
    for words, cause in [
        ([], "needs a job id"),
        ([99], "no job 99"),
        ([ended], "has ended"),
        ([plain], "no terminal"),
        ([waiting], "has not started"),
    ]:
        assert cause in machine.refusal("attach", *words)


@pytest.mark.root
def test_only_the_owner_may_attach(machine):
    job = submit(machine, SHOUT, user=ALICE)
    for other in (BOB, None):
        assert "only its owner" in machine.refusal("attach", job, user=other)
    assert "HERS" in machine.allot("attach", job, user=ALICE, input=f"hers\n{CTRL_D}", check=6).stdout


@pytest.mark.root
def test_a_daemon_that_is_not_root_serves_attach_and_exec(bare):
    bare.daemon_uid = ALICE
    machine = bare.configure().start()
    job = submit(machine, SHOUT, "--device", "gpu1", user=ALICE)
    assert machine.allot("exec", job, "printenv", "ALLOT_DEVICES", user=ALICE).stdout == "gpu1\n"
    assert "HERS" in machine.allot("attach", job, user=ALICE, input=f"hers\n{CTRL_D}", check=6).stdout
