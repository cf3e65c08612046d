"""The commands around a job and the machine: what they print, what they exit with, and what they refuse."""

import os
import pwd
import re
import signal

import pytest
from harness import IDLE, eventually, is_alive, is_stopped, note_pid, until_exists

COMMANDS = "run submit wait cancel update ps show why logs devices drain resume info".split()
TERMINATED, KILLED = 128 + signal.SIGTERM, 128 + signal.SIGKILL


def own_name():
    return next(
        (account.pw_name for account in pwd.getpwall() if account.pw_uid == os.geteuid()), str(os.geteuid())
    )


def rows(listing):
    return [line.split() for line in listing.stdout.splitlines()]


def hold_stubbornly(machine):
    """A running job that notes TERM in a file, and carries on."""
    script = f"trap 'touch termed' TERM; {note_pid('j')}; {IDLE}"
    return machine.submit(script), machine.pid_of("j")


def test_submit_prints_only_the_id_and_the_job_has_no_input(machine):
    assert machine.allot("submit", "--", "cat", input="not for the job").stdout == "1\n"
    assert machine.allot("submit", "-q", "default", "--", "true").stdout == "2\n"
    machine.allot("wait", 1)
    assert machine.allot("logs", 1).stdout == ""


def test_wait_for_one_job_gives_its_status_as_often_as_asked(machine):
    job = machine.hold("j", then="exit 7")
    waiters = [machine.spawn("allot", "wait", job) for _ in range(2)]
    machine.pid_of("j")
    assert [waiter.poll() for waiter in waiters] == [None, None]
    machine.let_go("j")
    assert [waiter.wait(20) for waiter in waiters] == [7, 7]
    machine.allot("wait", job, check=7)


def test_wait_for_several_succeeds_only_if_all_do(machine):
    good, bad, also_good = machine.submit("true"), machine.submit("exit 3"), machine.submit("true")
    machine.allot("wait", good, also_good)
    assert f"job {bad} failed" in machine.allot("wait", good, bad, also_good, check=1).stderr


def test_wait_reports_a_mistyped_id_without_waiting_for_the_others(machine):
    assert "no job 99" in machine.refusal("wait", machine.hold("j"), 99)


def test_killing_a_waiter_leaves_the_job_alone(machine):
    job = machine.hold("j")
    machine.run("timeout", "0.1", "allot", "wait", job, check=124)
    machine.let_go("j")
    machine.allot("wait", job)


def test_wait_all_covers_waiting_jobs_and_judges_each_batch_afresh(machine):
    machine.allot("wait", "--all")
    jobs = [machine.submit(f"sleep 0.05; exit {status}", "-g", "4") for status in (0, 3, 0)]
    assert "1 of 3" in machine.allot("wait", "--all", check=1).stderr
    assert machine.states(*jobs) == ["done", "failed", "done"]
    machine.submit("true")
    machine.allot("wait", "--all")


def test_wait_all_in_a_job_does_not_wait_for_that_job(machine):
    machine.allot("run", "--", "sh", "-c", "allot submit -- true && allot wait --all")
    assert machine.states(1, 2) == ["done", "done"]


def test_cancel_returns_when_the_job_has_gone(machine):
    job = machine.hold("j", "-g", "1")
    pid = machine.pid_of("j")
    machine.allot("cancel", job)
    assert not is_alive(pid)
    assert machine.states(job) == ["cancelled"]
    machine.allot("wait", job, check=TERMINATED)


def test_a_cancelled_job_may_clean_up_but_never_counts_as_a_success(machine):
    trap = "trap 'sleep 0.1; echo saved; exit 0' TERM"
    job = machine.submit(f"{trap}; {note_pid('j')}; {IDLE}")
    machine.pid_of("j")
    machine.allot("cancel", job)
    assert "saved" in machine.allot("logs", job).stdout
    machine.allot("wait", job, check=TERMINATED)


def test_kill_follows_the_grace_which_a_second_cancel_can_shorten(machine):
    job, pid = hold_stubbornly(machine)
    machine.allot("cancel", "--no-wait", "--grace", "1h", job)
    eventually((machine.dir / "termed").exists)
    assert is_alive(pid) and machine.states(job) == ["running"]
    machine.allot("cancel", "--grace", "50ms", job)
    machine.allot("wait", job, check=KILLED)


def test_cancel_wakes_a_stopped_job_to_take_its_term(machine):
    job = machine.hold("j")
    pid = machine.pid_of("j")
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: is_stopped(pid))
    machine.allot("cancel", "--grace", "1h", job)
    machine.allot("wait", job, check=TERMINATED)


def test_cancelling_a_job_and_those_behind_it_starts_none_of_them(machine):
    jobs = [machine.hold("j", "-g", "4"), *(machine.submit("touch ran", "-g", "4") for _ in range(3))]
    machine.allot("cancel", *jobs)
    assert machine.states(*jobs) == ["cancelled"] * 4
    machine.allot("run", "-g", "4", "--", "test", "!", "-e", "ran")


def test_cancel_leaves_an_ended_job_as_it_is(machine):
    job = machine.submit("true")
    machine.allot("wait", job)
    assert "already ended" in machine.allot("cancel", job).stderr
    assert machine.states(job) == ["done"]


def test_an_unknown_id_does_not_stop_the_other_cancels(machine):
    first, second = machine.hold("first"), machine.hold("second")
    assert "no job 99" in machine.refusal("cancel", first, 99, second)
    assert machine.states(first, second) == ["cancelled", "cancelled"]


def test_every_command_that_takes_an_id_names_an_unknown_one(machine):
    for command in (["wait"], ["cancel"], ["show"], ["why"], ["logs"], ["update", "-t", "1h"]):
        for job in (0, 99):
            assert f"no job {job}" in machine.refusal(*command, job)


def test_ps_shows_who_holds_what_and_ended_jobs_only_when_asked(machine):
    assert machine.json("ps") == []
    machine.allot("run", "--", "false", check=1)
    machine.hold("j", "--device", "gpu1,gpu3")
    machine.allot("submit", "-g", "4", "--", "echo", "it's", "")
    machine.pid_of("j")

    heading, running, waiting = machine.allot("ps").stdout.splitlines()
    assert heading.split()[:4] == ["ID", "USER", "QUEUE", "STATE"]
    assert running.split()[:6] == ["2", own_name(), "default", "running", "gpu=2", "gpu1,gpu3"]
    assert "echo 'it'\\''s' ''" in waiting and "held by job 2" in waiting
    assert [row[3] for row in rows(machine.allot("ps", "--all"))[1:]] == ["failed", "running", "waiting"]


def test_ps_lists_more_jobs_than_fit_in_one_reply(machine):
    machine.allot("drain", "gpu0")
    for added, total in ((500, 500), (3, 503)):
        machine.run("sh", "-c", f"seq {added} | xargs -P 4 -n 1 allot submit --device gpu0 -- true")
        assert [job["id"] for job in machine.json("ps")] == list(range(1, total + 1))
    machine.allot("cancel", 250)
    assert [int(row[0]) for row in rows(machine.allot("ps"))[1:]] == [n for n in range(1, 504) if n != 250]
    assert len(machine.json("ps", "--all")) == 503


def test_show_and_ps_have_the_documented_json_in_every_state(machine):
    machine.allot("run", "--device", "gpu2", "--", "true")
    machine.allot("run", "--", "sh", "-c", "exit 3", check=3)
    machine.allot("run", "-t", "1ms", "--", "sleep", "600", check=124)
    machine.hold("j", "-g", "4")
    machine.submit("true", "-g", "1")
    machine.allot("cancel", machine.submit("true", "-g", "1"))
    machine.pid_of("j")
    expected = [
        ("done", 0, ["gpu2"], False),
        ("failed", 3, [], False),
        ("timeout", 124, [], True),
        ("running", None, ["gpu0", "gpu1", "gpu2", "gpu3"], False),
        ("waiting", None, [], True),
        ("cancelled", TERMINATED, [], True),
    ]
    for jobs in (machine.json("ps", "--all"), [machine.show(job) for job in range(1, 7)]):
        assert [job["id"] for job in jobs] == [1, 2, 3, 4, 5, 6]
        assert [
            (job["state"], job["exit_code"], job["devices"], bool(job["reason"])) for job in jobs
        ] == expected
        assert {(job["user"], job["queue"], job["preemptions"]) for job in jobs} == {
            (own_name(), "default", 0)
        }


def test_show_describes_a_job_and_its_environment_only_when_asked(machine):
    job = machine.submit("exit 3", "--device", "gpu1", "-m", "1Gi", "-t", "90m", env={"TOKEN": "hush"})
    machine.allot("wait", job, check=3)
    text = machine.allot("show", job).stdout
    fields = dict(re.split(r"\s{2,}", line.strip(), maxsplit=1) for line in text.splitlines())
    assert (
        fields.items()
        >= {
            "command": "sh -c 'exit 3'",
            "state": "failed",
            "exit status": "3",
            "devices": "gpu1",
            "time limit": "1h30m",
            "directory": str(machine.dir),
        }.items()
    )
    assert "memory=1Gi" in fields["asked"]
    assert "hush" not in text + str(machine.show(job))
    assert "TOKEN=hush" in machine.allot("show", "--env", job).stdout


def test_why_says_what_blocks_a_job_and_how_it_ended(machine):
    holder = machine.hold("j", "-g", "3", then="exit 4")
    large, small = machine.submit("true", "-g", "2"), machine.submit("true", "-g", "1")
    assert f"needs 2 gpu, 1 of 4 free; held by job {holder}" in machine.allot("why", large).stdout
    assert f"kept for job {large}" in machine.json("why", small)["reason"]
    machine.pid_of("j")
    assert "running" in machine.allot("why", holder).stdout
    machine.let_go("j")
    machine.allot("wait", holder, check=4)
    assert "exit status 4" in machine.allot("why", holder).stdout


def test_logs_has_both_streams_in_order_byte_for_byte(machine):
    job = machine.submit(r"echo one; echo two >&2; printf '\377\0\033'; seq 100000")
    machine.allot("wait", job)
    numbers = "".join(f"{n}\n" for n in range(1, 100001)).encode()
    assert machine.allot("logs", job, text=False).stdout == b"one\ntwo\n\xff\0\x1b" + numbers


def test_logs_says_why_a_command_could_not_run(machine):
    job = int(machine.allot("submit", "--", "no-such-command").stdout)
    machine.allot("wait", job, check=127)
    assert "no-such-command: command not found" in machine.allot("logs", job).stdout


@pytest.mark.parametrize("flags", [[], ["-o", "out"]], ids=["kept-by-allot", "own-file"])
def test_following_a_log_goes_from_before_the_start_to_the_end(machine, flags):
    machine.hold("ahead", "-g", "4")
    job = machine.submit(f"echo first; {until_exists('j.go')}; echo last", "-g", "1", *flags)
    assert "has not started" in machine.allot("logs", job).stderr
    follower = machine.spawn("allot", "logs", "--follow", job)
    machine.let_go("ahead")
    assert follower.stdout.readline() == "first\n"
    assert machine.allot("logs", job).stdout == "first\n"
    machine.let_go("j")
    assert follower.communicate(timeout=20)[0] == "last\n"
    assert follower.returncode == 0


def test_following_carries_on_after_the_job_truncates_its_log(machine):
    job = machine.submit(f"echo a long line; {until_exists('j.go')}; echo last > /dev/stderr")
    follower = machine.spawn("allot", "logs", "-f", job)
    assert follower.stdout.readline() == "a long line\n"
    machine.let_go("j")
    assert follower.communicate(timeout=20)[0] == "last\n"


def test_following_ends_when_the_job_is_cancelled_unstarted(machine):
    machine.allot("drain", "gpu0")
    job = machine.submit("true", "--device", "gpu0")
    follower = machine.spawn("allot", "logs", "-f", job)
    machine.allot("cancel", job)
    assert "cancelled" in follower.communicate(timeout=20)[1]


def test_an_output_file_is_replaced_and_follows_the_umask(machine):
    (machine.dir / "old").write_text("a much longer earlier text\n")
    machine.run(
        "sh", "-ec", "umask 027; for f in old new; do allot submit -o $f -- sh -c 'echo a; echo b >&2'; done"
    )
    machine.allot("wait", "--all")
    assert (machine.dir / "old").read_text() == machine.allot("logs", 2, cwd="/").stdout == "a\nb\n"
    assert (machine.dir / "new").stat().st_mode & 0o777 == 0o640


def test_a_job_whose_output_cannot_be_opened_fails_without_running(machine):
    job = machine.submit("touch ran", "-o", "missing/out")
    assert "missing/out: No such file" in machine.allot("wait", job, check=125).stderr
    assert not (machine.dir / "ran").exists()


def test_a_foreground_job_has_no_log(machine):
    machine.allot("run", "--", "true")
    assert "has no log" in machine.refusal("logs", 1)


def test_devices_shows_each_holder(machine):
    job = machine.hold("j", "--device", "gpu2")
    machine.pid_of("j")
    assert [(d["id"], d["resource"], d["state"], d["jobs"]) for d in machine.json("devices")] == [
        ("gpu0", "gpu", "free", []),
        ("gpu1", "gpu", "free", []),
        ("gpu2", "gpu", "busy", [job]),
        ("gpu3", "gpu", "free", []),
    ]
    assert ["gpu2", "gpu", "busy", str(job), own_name()] in rows(machine.allot("devices"))


def test_a_drain_lets_the_job_finish_and_lasts_until_resumed(machine):
    job = machine.hold("j", "--device", "gpu1")
    machine.pid_of("j")
    drained = machine.allot("drain", "--reason", "bad fan", "gpu0", "gpu1")
    assert drained.stdout == "gpu0 is drained\ngpu1 is draining\n"
    machine.let_go("j")
    machine.allot("wait", job)
    eventually(lambda: machine.devices()["gpu1"]["state"] == "drained")
    assert "bad fan" in machine.allot("devices").stdout
    assert machine.allot("resume", "gpu1", "gpu2").stdout == "gpu1 is free\ngpu2 is free\n"
    assert [device["state"] for device in machine.json("devices")] == ["drained", "free", "free", "free"]


def test_info_describes_the_daemon_and_what_is_in_use(machine):
    machine.hold("j", "-g", "3", "-c", "5")
    machine.pid_of("j")
    info = machine.json("info")
    assert (info["pid"], info["isolation"]) == (
        machine.daemon.pid,
        "advisory" if os.geteuid() else "enforced",
    )
    assert {"name": "gpu", "total": 4, "used": 3} in info["resources"]
    assert re.search(r"vcores +5 of 16 in use", machine.allot("info").stdout)


def test_a_listing_that_cannot_be_written_is_a_failure(machine):
    for command in ("devices", "ps --json"):
        assert "cannot write" in machine.run("sh", "-c", f"allot {command} > /dev/full", check=125).stderr


def test_the_overview_lists_every_command(bare):
    overview = bare.allot("--help").stdout
    assert set(re.findall(r"^  (\w+) ", overview, re.MULTILINE)) >= set(COMMANDS)
    assert bare.refusal() == overview
    assert re.fullmatch(r"allot \d+\.\d+\.\d+\n", bare.allot("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_that_needs_no_daemon(bare, command):
    text = bare.allot(command, "--help").stdout
    assert f"Usage: allot {command}" in text
    assert bare.allot(command, "-h").stdout == bare.allot("help", command).stdout == text
    assert "unknown flag '--bogus'" in bare.refusal(command, "--bogus")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", "unknown command 'frobnicate'"),
        ("run", "needs a command"),
        ("submit -g 1 --", "needs a command"),
        ("run -g", "a value must follow '-g'"),
        ("run --time", "a value must follow '--time'"),
        ("run -x true", "unknown flag '-x'"),
        ("ps --json -xa", "unknown flag '-x'"),
        ("run -g two true", "--gpus: 'two' is not a whole number"),
        ("run -g -1 true", "--gpus: '-1'"),
        ("run -g 0,5 true", "--gpus: '0,5'"),
        ("run -g 99999999999999999999 true", "too large"),
        ("run -m 8Qi true", "--memory: '8Qi' is not an amount of memory"),
        ("run -t 2x true", "--time: '2x' is not a duration"),
        ("run -t 1:30 true", "ambiguous"),
        ("run -t 9999d true", "ten years"),
        ("run --wait-timeout soon true", "--wait-timeout: 'soon'"),
        ("run -o out true", "--output is for submit"),
        ("cancel --grace never 1", "--grace: 'never'"),
        ("cancel", "needs a job id"),
        ("wait", "needs a job id"),
        ("wait --all 1", "unexpected argument '1'"),
        ("show first", "'first' is not a job id"),
        ("show 1 2", "unexpected argument '2'"),
        ("update 1", "something to change"),
        ("drain", "needs a device"),
    ],
)
def test_bad_usage_names_its_cause(bare, line, cause):
    assert cause in bare.refusal(*line.split())


def test_bad_requests_name_the_cause_or_the_limit_and_make_no_job(bare):
    machine = bare.configure(extra="resources: {vcores: 16, memory: 8Gi, matlab: 2}").start()
    for flags, cause in {
        "-g 5": "5 gpu, but this machine has 4",
        "-c 17": "17 vcores, but this machine has 16",
        "-m 9Gi": "9Gi memory, but this machine has 8Gi",
        "-r matlab=3": "3 matlab, but this machine has 2",
        "-r fpga=1": "1 fpga, but this machine has 0",
        "-r gpu": "'gpu' is not NAME=AMOUNT",
        "-r memory=lots": "'lots' is not an amount of memory",
        "-r 2x=1": "'2x' is not a resource name",
        "-g 1 -r yarn.io/gpu=2": "gpu is given twice",
        "--device gpu9": "no device 'gpu9'",
        "--device=": "list of devices is empty",
        "-g 1 --device gpu0,gpu1": "asks for 1 gpu, but names 2",
        "-q vision": "no queue 'vision'",
    }.items():
        for command in ("run", "submit"):
            assert cause in machine.refusal(command, *flags.split(), "--", "true")
    assert "no device 'gpu9'" in machine.refusal("drain", "gpu9")
    assert machine.json("ps", "--all") == []


def test_amounts_may_be_written_in_any_usual_way(bare):
    machine = bare.configure(extra="resources: {vcores: 16, memory: 8Gi}").start()
    machine.allot("drain", "gpu0", "gpu1", "gpu2", "gpu3")
    for flags in (
        "-g 2 -m 1536 -t 5400",
        "--gpus=2 --memory=1.5G --time=1.5h",
        "-r gpus=2,memory=1536Mi -t 1h30m",
        "-r [memory-mb=1536,yarn.io/gpu=2] -t 01:30:00",
        "-r GPU=2 -r Memory=1.5gib -t 90min",
    ):
        job = machine.show(machine.submit("true", *flags.split()))
        assert (job["resources"], job["time_limit_usec"]) == ({"gpu": 2, "memory": 1536}, 5400_000_000), flags
