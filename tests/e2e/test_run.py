"""`allot run` without a terminal: the job behaves as it would have in the caller's shell."""

import os
import random
import signal
import subprocess

import pytest
from harness import ALICE, IDLE, escapee, eventually, is_alive, is_stopped, note_pid

ODD_BYTES = b"\xff\xfe caf\xc3\xa9 \xc0\x80 \xed\xa0\x80 \\u0000 \"'\n\t\x1b \xc3"


def start(machine, script, *flags, wrapper=("env", "--default-signal"), **options):
    """Returns the client, and the job's pid, once the script has printed that."""
    client = machine.spawn(*wrapper, "allot", "run", *flags, "--", "sh", "-c", script, **options)
    return client, int(client.stdout.readline())


def test_the_three_streams_stay_apart(machine):
    result = machine.allot("run", "--", "sh", "-c", "tr a-z A-Z; echo problem >&2", input="hello\n")
    assert result.stdout == "HELLO\n"
    assert [line for line in result.stderr.splitlines() if "advisory" not in line] == ["problem"]


def test_large_binary_data_passes_unchanged(machine):
    data = random.Random(1).randbytes(32 << 20)
    is_unchanged = machine.allot("run", "--", "cat", input=data, text=False).stdout == data
    assert is_unchanged


def test_input_that_the_job_does_not_read_is_left_for_the_next_command(machine):
    script = "allot run -- sh -c 'read line; echo job $line'; cat"
    assert machine.run("sh", "-c", script, input="one\ntwo\n").stdout == "job one\ntwo\n"


def test_jobs_can_be_piped_together(machine):
    script = "allot run -g 1 -- seq 3 | allot run -g 1 -- tac | allot run -- tr -d '\\n'"
    assert machine.run("sh", "-c", script).stdout == "321"


def test_a_closed_pipe_ends_the_job_quietly(machine):
    result = machine.run("bash", "-c", "allot run -- yes | head -n 1; echo ${PIPESTATUS[0]}")
    assert result.stdout == "y\n141\n"
    assert "job 1" not in result.stderr


def test_a_redirected_file_shares_its_offset_with_the_caller(machine):
    machine.run("sh", "-c", "{ echo before; allot run -- echo job; echo after; } > out")
    assert (machine.dir / "out").read_text() == "before\njob\nafter\n"


def test_closed_standard_descriptors_do_no_harm(machine):
    machine.run("sh", "-c", "allot run -- sh -c 'cat; echo lost; echo kept > out' <&- >&- 2>&-")
    assert (machine.dir / "out").read_text() == "kept\n"


def test_flags_after_the_command_are_the_commands_own(machine):
    assert machine.allot("run", "echo", "-g", "99", "--help").stdout == "-g 99 --help\n"


@pytest.mark.parametrize(("status", "state"), [(0, "done"), (1, "failed"), (124, "failed"), (255, "failed")])
def test_the_jobs_own_status_is_returned_and_recorded(machine, status, state):
    assert "job 1" not in machine.allot("run", "--", "sh", "-c", f"exit {status}", check=status).stderr
    job = machine.show(1)
    assert (job["state"], job["exit_code"]) == (state, status)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
def test_death_by_signal_is_128_plus_its_number(machine, number):
    result = machine.allot("run", "--", "sh", "-c", f"ulimit -c 0; kill -{number:d} $$", check=128 + number)
    assert f"signal {number:d}" in result.stderr


def test_the_time_limit_gives_124_even_if_the_job_then_succeeds(machine):
    result = machine.allot("run", "-t", "200ms", "--", "sh", "-c", f"trap 'exit 0' TERM; {IDLE}", check=124)
    assert "time limit of 200ms" in result.stderr
    assert machine.show(1)["state"] == "timeout"


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("no-such-command", 127, "not found"),
        ("", 127, "not found"),
        ("./missing", 127, "No such file"),
        ("./config.yaml", 126, "Permission denied"),
        ("/", 126, "Permission denied"),
    ],
)
def test_a_command_that_cannot_run_gives_the_shells_status(machine, command, status, cause):
    said = machine.allot("run", "-g", "4", "--", command, check=status).stderr
    assert f"{command}: " in said and cause in said
    machine.allot("run", "-g", "4", "--", "true")


@pytest.mark.parametrize("timeout", ["0", "100ms"])
def test_the_wait_timeout_gives_75_and_the_job_never_runs(machine, timeout):
    holder = machine.hold("holder", "-g", "4")
    result = machine.allot("run", "-g", "1", "--wait-timeout", timeout, "--", "touch", "ran", check=75)
    assert f"held by job {holder}" in result.stderr
    machine.let_go("holder")
    machine.allot("run", "-g", "4", "--", "test", "!", "-e", "ran")


def test_the_wait_timeout_does_not_limit_a_job_that_has_started(machine):
    script = "sleep 0.1; echo ran"
    assert machine.allot("run", "-g", "1", "--wait-timeout", "0", "--", "sh", "-c", script).stdout == "ran\n"


def test_the_command_is_looked_up_in_the_callers_path(machine):
    script = machine.dir / "bin/greet"
    script.parent.mkdir()
    script.write_text("echo no interpreter line\n")
    script.chmod(0o755)
    path = {"PATH": f"bin:{machine.env['PATH']}"}
    assert machine.allot("run", "--", "greet", env=path).stdout == "no interpreter line\n"


def test_arguments_are_bytes(machine):
    words = [ODD_BYTES, b"", bytes(range(1, 256)), b"$HOME *", b""]
    output = machine.allot("run", "--", "printf", r"%s\0", *words, text=False).stdout
    assert output.split(b"\0")[:-1] == words


def test_the_environment_is_the_callers_and_three_variables_more(machine):
    extra = {b"ODD": ODD_BYTES, b"N\xe4ME": b"=a=b", b"EMPTY": b"", b"ALLOT_DEVICES_OF_MINE": b"1"}
    direct, as_job = (
        set(machine.run(*prefix, "env", "-0", env=extra, text=False).stdout.split(b"\0"))
        for prefix in ((), ("allot", "run", "--"))
    )
    assert as_job == direct | {b"ALLOT_JOB_ID=1", b"ALLOT_DEVICES=", b"ALLOT_DEVICE_NODES="}


@pytest.mark.parametrize("name", [ODD_BYTES, b"/".join([b"d" * 200] * 18)], ids=["not-utf-8", "long"])
def test_the_directory_is_the_callers(machine, name):
    directory = os.path.join(bytes(machine.dir), name)
    os.makedirs(directory)
    assert machine.allot("run", "--", "pwd", cwd=directory, text=False).stdout == directory + b"\n"


def test_a_deleted_directory_is_refused(machine):
    result = machine.run("sh", "-c", "mkdir gone; cd gone; rmdir ../gone; allot run -- true", check=125)
    assert "current directory" in result.stderr


@pytest.mark.parametrize("word", [b"x" * 100_000, b"\xff" * 25_000], ids=["ascii", "not-utf-8"])
def test_arguments_and_environment_may_be_huge(machine, word):
    variables = {f"BIG{i}": word for i in range(8)}
    script = 'printf %s "$@" "$BIG0" "$BIG7" | wc -c'
    result = machine.allot("run", "--", "sh", "-c", script, "sh", *[word] * 10, env=variables)
    assert int(result.stdout) == 12 * len(word)


def test_a_request_that_is_too_large_once_encoded_is_refused_with_the_limit(machine):
    assert "once encoded, than the limit of 4 MiB" in machine.refusal("run", "true", *[b"\xff" * 100_000] * 6)
    assert machine.json("ps", "--all") == []


def test_very_many_arguments_pass(machine):
    assert machine.allot("run", "--", "sh", "-c", "echo $#", "sh", *range(50_000)).stdout == "50000\n"


def test_the_job_is_told_its_id_and_devices_whatever_the_caller_had_set(machine):
    machine.hold("first", "-g", "1")
    names = ["ALLOT_JOB_ID", "ALLOT_DEVICES", "ALLOT_DEVICE_NODES"]
    result = machine.allot("run", "-g", "2", "--", "printenv", *names, env=dict.fromkeys(names, "stale"))
    held = machine.show(2)["devices"]
    nodes = [str(node) for node in machine.nodes if node.name in held]
    assert len(held) == 2
    assert result.stdout.splitlines() == ["2", ",".join(held), ",".join(nodes)]


@pytest.mark.parametrize("command", ["run", "submit"])
def test_the_job_has_no_stray_descriptors(machine, command):
    flags = ["-g", "1", "-m", "256", "-c", "1"]
    machine.spawn("allot", command, *flags, "--", "sh", "-c", f"{note_pid('j')}; exec sleep 600")
    descriptors = f"/proc/{machine.pid_of('j')}/fd"
    # The loader has one more open for a moment.
    assert eventually(lambda: sorted(os.listdir(descriptors)) == ["0", "1", "2"])


def test_the_job_has_no_blocked_or_ignored_signals(machine):
    status = machine.allot("run", "--", "cat", "/proc/self/status").stdout
    masks = [line.split()[1] for line in status.splitlines() if line.startswith(("SigBlk", "SigIgn"))]
    assert [int(mask, 16) for mask in masks] == [0, 0]


def test_the_job_has_the_callers_umask_limits_and_multi_line_variable(machine):
    report = "sh -c 'umask; cat /proc/self/limits; printenv POEM'"
    setup = "umask 002; ulimit -Ss 65536; ulimit -n 300; ulimit -Sn 200; ulimit -c 0"
    direct, as_job, as_batch = (
        machine.run("sh", "-ec", f"{setup}; {command}", env={"POEM": "one\n\ntwo"}).stdout
        for command in (report, f"allot run -- {report}", f"allot logs -f $(allot submit -- {report})")
    )
    assert direct.startswith("0002\n") and direct.endswith("one\n\ntwo\n") and str(65536 << 10) in direct
    assert as_job == as_batch == direct


@pytest.mark.root
def test_the_job_has_the_callers_extra_groups(machine):
    result = machine.allot("run", "--", "id", "-G", user=ALICE, groups=[61100, 61101])
    assert result.stdout.split() == [str(ALICE), "61100", "61101"]


def test_niceness_is_the_callers_and_does_not_pass_to_the_next_job(machine):
    assert int(machine.run("nice", "-n", "7", "allot", "run", "--", "nice").stdout) == min(os.nice(0) + 7, 19)
    assert int(machine.allot("run", "--", "nice").stdout) == os.nice(0)


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_signals_are_forwarded(machine, name):
    client, _ = start(machine, f"ulimit -c 0; trap 'echo caught; exit 9' {name}; echo $$; {IDLE}")
    client.send_signal(signal.Signals[f"SIG{name}"])
    assert client.communicate(timeout=20)[0] == "caught\n"
    assert client.returncode == 9


def test_a_job_under_nohup_outlives_a_hangup(machine):
    client, _ = start(machine, f"trap 'exit 9' USR1; echo $$; {IDLE}", wrapper=["nohup"])
    client.send_signal(signal.SIGHUP)
    client.send_signal(signal.SIGUSR1)
    assert client.wait(20) == 9


def test_suspending_the_client_suspends_the_job(machine):
    # In a group of its own the client is not orphaned, so the kernel lets TSTP stop it.
    client, pid = start(machine, "echo $$; exec cat", preexec_fn=os.setpgrp)
    client.send_signal(signal.SIGTSTP)
    eventually(lambda: is_stopped(pid) and is_stopped(client.pid))
    client.send_signal(signal.SIGCONT)
    assert client.communicate("awake\n", timeout=20)[0] == "awake\n"
    assert client.returncode == 0


def test_the_job_ends_when_its_client_is_killed(machine):
    client, pid = start(machine, "echo $$; exec sleep 600", "-g", "4")
    client.kill()
    assert "client" in machine.await_state(1, "cancelled")["reason"]
    assert not is_alive(pid)
    machine.allot("run", "-g", "4", "--", "true")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_waiting_job_never_starts_once_its_client_has_gone(machine, number):
    machine.hold("holder", "-g", "4")
    client = machine.spawn("allot", "run", "-g", "1", "--", "touch", "ran")
    machine.await_job(2)
    client.send_signal(number)
    machine.await_state(2, "cancelled")
    machine.let_go("holder")
    machine.allot("run", "-g", "4", "--", "test", "!", "-e", "ran")


def test_a_cancelled_job_tells_its_client(machine):
    client, _ = start(machine, "echo $$; exec sleep 600")
    machine.allot("cancel", 1)
    assert "cancelled by its owner" in client.communicate(timeout=20)[1]
    assert client.returncode == 128 + signal.SIGTERM


def test_leftovers_are_gone_when_run_returns_and_the_status_is_the_main_processs(machine):
    client = machine.spawn(
        "allot", "run", "--", "sh", "-c", f"{escapee('left')}; exit 3", stdout=subprocess.DEVNULL
    )
    assert client.wait(20) == 3
    assert not is_alive(machine.pid_of("left"))


def test_a_job_can_run_jobs(machine):
    script = "allot run -g 1 -- printenv ALLOT_JOB_ID ALLOT_DEVICES"
    result = machine.allot("run", "--device", "gpu0", "--", "sh", "-c", script)
    assert result.stdout.split() == ["2", *machine.show(2)["devices"]] != ["2", "gpu0"]
