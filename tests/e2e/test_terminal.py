"""allot on real terminals, alone and under an interactive shell."""

import os
import re
import select
import signal
import struct
import termios
import time
from fcntl import ioctl

import pytest
from harness import ALICE, IDLE, eventually, is_alive, is_stopped, until_exists

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
PROMPT = "shell> "
RETITLE = "\x1b]0;retitled\x07"


class Terminal:
    """A pty, seen from the side of the person who types at it."""

    def __init__(self, machine):
        self.machine = machine
        self.master, self.slave = os.openpty()
        self.name = os.ttyname(self.slave)
        self.unread = ""
        self.resize(30, 200)

    def start(self, *argv, **options):
        """Starts a program in a new session that this terminal controls."""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave) | options
        variables = {"TERM": "dumb", "PS1": PROMPT}
        return self.machine.spawn(
            "setsid", "--ctty", "env", "--default-signal", *argv, env=variables, **streams
        )

    def run(self, script, *flags, **options):
        return self.start("allot", "run", *flags, "--", "sh", "-c", script, **options)

    def output_of(self, *args):
        self.start("sh", "-c", 'allot "$@"; echo "[status $?]"', "sh", *args)
        return self.expect(r"(?s)(.*)\[status 0\]")[1]

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern):
        """Reads up to the end of the pattern's first match."""
        deadline = time.monotonic() + 20
        while not (match := re.search(pattern, self.unread)):
            ready = select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0]
            assert ready, f"{pattern!r} never came after {self.unread[-2000:]!r}"
            self.unread += os.read(self.master, 1 << 16).decode("latin-1")
        self.unread = self.unread[match.end() :]
        return match

    def resize(self, rows, columns):
        ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.master)

    def await_relay(self):
        """Waits until keys go to the job's terminal uninterpreted."""
        eventually(lambda: not self.modes()[3] & termios.ISIG)

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            os.close(self.slave)
        self.master = None


class Shell:
    """An interactive bash, with job control."""

    def __init__(self, terminal):
        self.terminal = terminal
        terminal.start("bash", "--norc", "--noprofile", "-i")
        terminal.expect(PROMPT)

    def enter(self, line):
        """Returns once the shell has taken the line, so that its echo is never mistaken for output."""
        self.terminal.type(f"{line}\n")
        self.terminal.expect("\n")

    def status(self):
        self.terminal.expect(PROMPT)
        self.enter("echo status=$?")
        return int(self.terminal.expect(rf"(?s)status=(\d+).*?{PROMPT}")[1])


@pytest.fixture
def terminal(machine):
    terminal = Terminal(machine)
    yield terminal
    terminal.hang_up()


@pytest.fixture
def shell(terminal):
    return Shell(terminal)


def test_the_job_has_a_controlling_terminal_of_its_own(terminal):
    client = terminal.run("test -t 0 -a -t 1 -a -t 2 && echo on $(tty). > /dev/tty")
    assert terminal.expect(r"on (/dev/pts/\d+)\.")[1] != terminal.name
    assert client.wait(20) == 0


def test_lines_are_edited_echoed_once_and_ended_by_ctrl_d(terminal):
    client = terminal.run("echo ready; tr a-z A-Z; echo over")
    terminal.expect("ready\r\n")
    terminal.await_relay()
    terminal.type("helx\x7flo\r")
    assert terminal.expect("(?s)(.*)HELLO\r\n")[1].count("hel") == 1
    terminal.type(CTRL_D)
    terminal.expect("over")
    assert client.wait(20) == 0


def test_what_is_typed_during_the_wait_reaches_the_job(machine, terminal):
    machine.hold("holder", "-g", "4")
    client = terminal.run("cat > typed", "-g", "1")
    terminal.expect("is waiting")
    terminal.type(f"early\r{CTRL_D}")
    terminal.expect("early")
    machine.let_go("holder")
    assert client.wait(20) == 0
    assert (machine.dir / "typed").read_text() == "early\n"


def test_the_last_of_a_long_output_is_not_lost(terminal):
    terminal.run("echo begin; seq 20000; echo end")
    terminal.expect("begin")
    assert terminal.expect("(?s)\\A(.*)end")[1].split() == [str(n) for n in range(1, 20001)]


def test_the_job_has_the_callers_size_and_hears_of_a_resize(terminal):
    terminal.run(f"trap 'stty size' WINCH; stty size; {IDLE}")
    assert terminal.expect(r"(\d+ \d+)\r\n")[1] == "30 200"
    terminal.resize(41, 133)
    assert terminal.expect(r"(\d+ \d+)\r\n")[1] == "41 133"


@pytest.mark.parametrize("ending", ["exit 0", "kill -KILL $$"])
def test_the_callers_modes_reach_the_job_and_are_restored(machine, terminal, ending):
    callers = machine.run("sh", "-c", "stty erase ^H -ixon; stty -g", stdin=terminal.slave).stdout
    before = terminal.modes()
    terminal.run(f"stty -g > modes; stty raw -echo; {ending}").wait(20)
    assert (machine.dir / "modes").read_text() == callers
    assert terminal.modes() == before


def test_modes_are_restored_when_the_client_is_terminated(terminal):
    before = terminal.modes()
    client = terminal.run("exec sleep 600")
    terminal.await_relay()
    client.terminate()
    assert client.wait(20) == 128 + signal.SIGTERM
    assert terminal.modes() == before


def test_closing_the_terminal_ends_the_job(machine, terminal):
    client = terminal.run("echo pid $$.; exec sleep 600")
    pid = int(terminal.expect(r"pid (\d+)\.")[1])
    terminal.hang_up()
    assert client.wait(20) == 128 + signal.SIGHUP
    assert not is_alive(pid)


def test_a_job_may_catch_ctrl_c_and_carry_on(terminal):
    client = terminal.run("trap 'caught=1' INT; echo ready; until [ $caught ]; do sleep 0.02; done; exit 5")
    terminal.expect("ready")
    terminal.type(CTRL_C)
    assert client.wait(20) == 5


@pytest.mark.parametrize("redirection", ["", "< /dev/null"], ids=["own-terminal", "passed-through"])
@pytest.mark.parametrize("caller", ["eval", "bash -c"])
def test_ctrl_c_ends_the_job_and_the_loop_around_it(machine, terminal, shell, caller, redirection):
    (machine.dir / "job").write_text("echo ready; exec sleep 600")
    shell.enter(f"{caller} 'for i in 1 2; do allot run -- sh job {redirection}; done'")
    terminal.expect("ready")
    terminal.type(CTRL_C)
    assert shell.status() == 128 + signal.SIGINT
    assert [job["exit_code"] for job in machine.json("ps", "--all")] == [128 + signal.SIGINT]


def test_ctrl_c_withdraws_a_waiting_job(machine, terminal, shell):
    machine.hold("holder", "-g", "4")
    shell.enter("allot run -g 1 -- true")
    terminal.expect("is waiting")
    terminal.type(CTRL_C)
    assert shell.status() == 128 + signal.SIGINT
    assert machine.await_state(2, "cancelled")["devices"] == []


@pytest.mark.parametrize("redirection", ["", "| cat"], ids=["own-terminal", "passed-through"])
def test_ctrl_z_stops_the_job_and_fg_resumes_it(machine, terminal, shell, redirection):
    (machine.dir / "job").write_text("echo pid $$.; read line; echo got $line")
    shell.enter(f"allot run -- sh job {redirection}")
    pid = terminal.expect(r"pid (\d+)\.")[1]
    terminal.type(CTRL_Z)
    terminal.expect("Stopped")
    assert shell.status() == 128 + signal.SIGTSTP
    assert is_stopped(pid)

    shell.enter("fg")
    eventually(lambda: not is_stopped(pid))
    terminal.type("more\n")
    terminal.expect("got more")
    assert shell.status() == 0


def test_a_job_in_the_background_prints_and_leaves_the_keyboard_to_the_shell(machine, terminal, shell):
    (machine.dir / "job").write_text(f"{until_exists('go')}; echo ready; read line; exit $line")
    shell.enter("allot run -- sh job &")
    assert shell.status() == 0
    (machine.dir / "go").touch()
    terminal.expect("ready")
    shell.enter("(exit 3)")
    assert shell.status() == 3

    shell.enter("fg")
    terminal.await_relay()
    terminal.type("7\r")
    assert shell.status() == 7


def test_a_shell_as_the_job_has_job_control(terminal):
    client = terminal.start("allot", "run", "--", "bash", "--norc", "--noprofile", "-i")
    assert "job control" not in terminal.expect(f"(?s)(.*){PROMPT}")[1]
    terminal.await_relay()
    terminal.type("sh -c 'echo ready $((1+1)); exec sleep 600'\r")
    terminal.expect("ready 2")
    terminal.type(CTRL_Z)
    terminal.expect(f"(?s)Stopped.*{PROMPT}")
    terminal.type("disown; exit 4\r")
    assert client.wait(20) == 4


@pytest.mark.parametrize(
    ("redirection", "terminals"),
    [("< /dev/null", "12"), ("> out", "02"), ("2> out", "01"), ("| cat", "02"), ("&> out", "0")],
)
def test_only_the_streams_left_on_the_terminal_are_terminals(machine, shell, redirection, terminals):
    (machine.dir / "job").write_text("for n in 0 1 2; do test -t $n && all=$all$n; done; echo $all > found")
    shell.enter(f"allot run -- sh job {redirection}")
    assert shell.status() == 0
    assert (machine.dir / "found").read_text().strip() == terminals


def test_a_job_whose_output_goes_to_a_file_can_still_prompt(machine, terminal, shell):
    (machine.dir / "job").write_text("echo password: > /dev/tty; read line < /dev/tty; echo $line")
    shell.enter("allot run -- sh job > out")
    terminal.expect("password:")
    terminal.await_relay()
    terminal.type("hush\r")
    assert shell.status() == 0
    assert (machine.dir / "out").read_bytes() == b"hush\n"


def test_redirected_output_gains_no_carriage_returns(machine, shell):
    shell.enter("allot run -- seq 2 > out && allot run -- sh -c 'seq 3 4 >&2' 2> err")
    assert shell.status() == 0
    assert (machine.dir / "out").read_bytes() == b"1\n2\n"
    assert (machine.dir / "err").read_bytes().endswith(b"3\n4\n")


def test_a_waiting_job_says_why_on_a_terminal_and_then_erases_it(machine, terminal):
    holder = machine.hold("holder", "-g", "3")
    client = machine.spawn(
        "allot", "run", "-g", "2", "--", "sh", "-c", "echo out; echo err >&2", stderr=terminal.slave
    )
    terminal.expect(f"job 2 is waiting: needs 2 gpu, 1 of 4 free; held by job {holder}")
    machine.let_go("holder")
    assert terminal.expect("(?s)(.*)err\r\n")[1].endswith("\r\x1b[K")
    assert client.communicate(timeout=20)[0] == "out\n"


def test_a_waiting_job_says_nothing_on_a_pipe(machine):
    machine.hold("holder", "-g", "4")
    client = machine.spawn("allot", "run", "-g", "1", "--", "true")
    machine.await_job(2)
    machine.let_go("holder")
    said = "".join(client.communicate(timeout=20))
    assert [line for line in said.splitlines() if "advisory" not in line] == []


def test_escape_codes_from_users_stay_text(machine, terminal):
    directory = machine.dir / RETITLE
    directory.mkdir()
    options = {"cwd": directory, "env": {"NOTE": RETITLE}}
    failed = int(machine.allot("submit", "-o", RETITLE, "--", RETITLE, "\x9b2J", **options).stdout)
    machine.allot("wait", failed, check=127)
    machine.allot("drain", "--reason", RETITLE, "gpu0")
    waiting = machine.submit("true", "--device", "gpu0")

    for listing in (
        ["ps", "--all"],
        ["show", "--env", failed],
        ["why", failed],
        ["why", waiting],
        ["devices"],
    ):
        for form in ([], ["--json"]):
            shown = terminal.output_of(*listing, *form)
            assert "retitled" in shown, listing
            assert not re.search("[\x1b\x07\x9b]", shown), listing

    terminal.run("true", "--device", "gpu0")
    assert "\x1b" not in terminal.expect("is waiting(.*)retitled")[1]


@pytest.mark.root
def test_only_ones_own_logs_may_use_escape_codes(machine, terminal):
    own, others = (machine.submit(f"printf '{RETITLE}\\n'", user=user) for user in (None, ALICE))
    machine.allot("wait", own, others)
    assert RETITLE in terminal.output_of("logs", own)
    assert terminal.output_of("logs", others).strip() == r"\x1b]0;retitled\x07"
