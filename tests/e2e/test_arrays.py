"""Arrays: a task for each id or each line."""

import pytest
import queueing
import test_full_disk
import test_terminal
from harness import eventually, until_exists

terminal = test_terminal.terminal
full_disk, failing_writes, outage = (
    test_full_disk.full_disk,
    test_full_disk.failing_writes,
    test_full_disk.outage,
)

NOTE = "echo $ALLOT_TASK_ID >> ran"
GATED = f"{NOTE}; {until_exists('go')}"


def ran(machine):
    path = machine.dir / "ran"
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def await_ran(machine, *tasks):
    eventually(lambda: ran(machine) == list(tasks))


def let_go(machine):
    (machine.dir / "go").touch()


def counts(machine, array):
    return {name: count for name, count in machine.show(array)["tasks"].items() if count}


def output_of_each(machine, *words, **options):
    array = int(machine.allot("submit", "--each", *words, **options).stdout)
    machine.allot("wait", array)
    return machine.allot("logs", array).stdout


@pytest.mark.parametrize(
    "ranges, tasks",
    [("1-30", list(range(1, 31))), ("7", [7]), ("95, 0-25:10", [0, 10, 20, 95]), ("1-3%1", [1, 2, 3])],
)
def test_each_task_runs_once(machine, ranges, tasks):
    array = machine.submit(f"{NOTE}; echo $ALLOT_ARRAY_ID $#", "-g", 1, "--array", ranges)
    assert machine.allot("wait", array).stderr == ""
    assert ran(machine) == tasks
    assert counts(machine, array) == {"total": len(tasks), "done": len(tasks)}
    assert machine.allot("logs", f"{array}.{tasks[-1]}").stdout == f"{array} 0\n"
    assert [machine.show(f"{array}.{task}")["task"] for task in tasks] == tasks
    eventually(lambda: not any(machine.in_use().values()))


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--array", "5-1"], "from 5 to 1 is empty"),
        (["--array", ""], "empty"),
        (["--array", "%8"], "empty"),
        (["--array", "1-9:0"], "empty"),
        (["--array", "1-9%0"], "how many tasks may run at once"),
        (["--array", "1..9"], "write ids and ranges"),
        (["--array", "1-5,5-9"], "overlap at 5"),
        (["--array", "0-10000000"], "limit of 10000000"),
        (["--array", "1-2", "-o", "out"], "%a"),
        (["--array", "1-2", "-g", 5], "4"),
        (["--each", "absent"], "cannot read absent"),
        (["--each", "-"], "no lines"),
        (["--each", "config.yaml", "--array", "0-1"], "numbered from 1"),
        (["--retries", "101"], "up to 100"),
    ],
    ids=str,
)
def test_bad_input_is_refused_with_its_cause(machine, flags, cause):
    assert cause in queueing.refused(machine, *flags)
    assert machine.json("ps", "--all") == []


def test_an_array_is_not_for_the_foreground(machine):
    assert "allot submit" in machine.refusal("run", "--array", "1-2", "--", "true")


def test_a_million_tasks_are_one_row_beside_those_that_run(machine):
    array = machine.submit(GATED, "-g", 1, "--array", "1-1000000%2", "--name", "sweep")
    later = machine.submit("exec sleep 600", "-g", 2)
    machine.await_state(later, "running")
    await_ran(machine, 1, 2)
    rows = [row.split() for row in machine.allot("ps").stdout.splitlines()[1:]]
    assert [row[0] for row in rows] == [f"{array}", f"{array}.1", f"{array}.2", f"{later}"]
    assert rows[0][3:5] == ["running", "0/1000000"]
    assert "at most 2 at once" in queueing.why(machine, array)
    assert "2 running, 999998 not started" in machine.allot("show", array).stdout

    machine.allot("cancel", "--array", array)
    assert [job["id"] for job in machine.json("ps") if job["state"] == "running"] == [later]
    assert counts(machine, array) == {"total": 1000000, "failed": 2, "waiting": 999998}
    assert len(machine.allot("ps", "--all").stdout.splitlines()) == 3
    assert len(machine.allot("ps", "--array", array).stdout.splitlines()) == 4
    assert "never started" in machine.allot("wait", f"{array}.3", check=1).stderr


def test_tasks_are_addressed_by_their_array(machine):
    array = machine.submit(f"{GATED}; echo ended; exit $ALLOT_TASK_ID", "--array", "0,3,7%1")
    await_ran(machine, 0)
    waiter = machine.spawn("allot", "wait", f"{array}.7")
    follower = machine.spawn("allot", "logs", "-f", f"{array}.7")
    whole = machine.spawn("allot", "logs", "-f", array)
    assert f"task {array}.0 has been running" in queueing.why(machine, f"{array}.0")
    assert "at most 1 at once" in queueing.why(machine, f"{array}.7")
    assert "has not started" in machine.refusal("cancel", f"{array}.7")
    for command in ("show", "why", "logs", "wait", "cancel"):
        assert "has no task 4" in machine.refusal(command, f"{array}.4")
    assert "not an array" in machine.refusal("show", f"{array + 1}.0")

    machine.allot("cancel", f"{array}.0")
    let_go(machine)
    assert waiter.wait(30) == 7
    assert follower.communicate(timeout=30)[0] == "ended\n"
    assert whole.communicate(timeout=30)[0].count("ended\n") == 2
    assert machine.allot("wait", array, check=1).stderr.splitlines() == [
        f"allot: task {array}.0 cancelled: cancelled by its owner",
        f"allot: task {array}.3 failed with exit status 3",
        f"allot: task {array}.7 failed with exit status 7",
        f"allot: job {array} failed: 3 of its 3 tasks did not succeed",
    ]


def test_wait_all_names_the_first_tasks_that_failed(machine):
    array = machine.submit("[ $ALLOT_TASK_ID = 1 ]", "--array", "1-13")
    said = machine.allot("wait", "--all", check=1).stderr
    assert f"task {array}.2 failed" in said and "and 2 more" in said and f"{array}.1 " not in said


def test_each_task_has_its_own_output_file(machine):
    array = machine.submit("echo $ALLOT_TASK_ID", "--array", "1-2", "-o", "out-%a.txt")
    machine.allot("wait", array)
    assert (machine.dir / "out-2.txt").read_text() == "2\n"
    logs = machine.allot("logs", array)
    assert (logs.stdout, logs.stderr) == ("1\n2\n", f"==> {array}.1 <==\n==> {array}.2 <==\n")


@pytest.mark.parametrize(
    "content",
    [
        b"a b\n$(c) '\n",
        b"\xef\xbb\xbfa b\r\n$(c) '\r\n",
        b"\n a b\t\n \n\n$(c) '",
        b"a b\r$(c) '\r",
    ],
)
def test_a_line_is_one_argument_however_the_file_was_saved(machine, content):
    (machine.dir / "list").write_bytes(content)
    show = ["sh", "-c", 'echo "$ALLOT_TASK_ID[$1][$2]"', "sh"]
    assert output_of_each(machine, "list", "--", *show, "x") == "1[x][a b]\n2[x][$(c) ']\n"
    assert output_of_each(machine, "list", "--", *show, "{}", "x") == "1[a b][x]\n2[$(c) '][x]\n"


def test_with_no_command_the_shell_runs_each_line(machine):
    lines = "echo a | tr a b\n\necho $ALLOT_TASK_ID\necho c\n"
    assert output_of_each(machine, "-", "--array", "%1", input=lines) == "b\n2\nc\n"
    assert output_of_each(machine, "-", "--array", "2-3", input=lines) == "2\nc\n"


def test_a_mark_inside_an_argument_is_pointed_out(machine):
    assert "--lr={}" in machine.allot("submit", "--each", "-", "--", "true", "--lr={}", input="1").stderr


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"x\n" * 1_500_000, "4 MiB"),
        (b"x" * 5_000_000, "4 MiB"),
        (b"x" * 200_000, "128 KiB"),
        ("a\n".encode("utf-16"), "UTF-16"),
    ],
    ids=["many lines", "large", "long line", "UTF-16"],
)
def test_a_file_that_cannot_be_used_is_refused(machine, content, cause):
    (machine.dir / "list").write_bytes(content)
    assert cause in queueing.refused(machine, "--each", "list")


def test_the_bar_counts_tasks_and_jobs_and_outlasts_a_restart(machine, terminal):
    array = machine.submit(f"[ $ALLOT_TASK_ID != 1 ] && {until_exists('go')}", "--array", "1-3")
    single = machine.submit(until_exists("go"))
    for words, total, running in (([array], 3, 2), ([array, single], 4, 3), (["--all"], 4, 3)):
        waiter = terminal.start("allot", "wait", *words)
        terminal.expect(rf"\[#+-+\] 1/{total}, {running} running, 1 failed")
        if words != ["--all"]:
            waiter.kill()
            waiter.wait()
            terminal.unread = ""
    queueing.restart(machine)
    let_go(machine)
    terminal.expect(rf"task {array}\.1 failed")
    assert waiter.wait(30) == 1


def test_each_task_runs_once_across_kills(machine):
    array = machine.submit(NOTE, "-g", 1, "--array", "1-200%3")
    dependant = machine.submit("wc -l < ran", "--after", array)
    for progress in (10, 50, 90, 130):
        eventually(lambda progress=progress: len(ran(machine)) >= progress)
        queueing.restart(machine)
    machine.allot("wait", dependant)
    assert ran(machine) == list(range(1, 201))
    assert machine.allot("logs", dependant).stdout == "200\n"


def test_a_preempted_task_runs_again_and_is_no_failure(bare):
    queueing.start(bare, "preemption: {grace: 1s}\n" + queueing.HALVES)
    array = bare.submit(GATED, "-q", "a", "-g", 1, "--array", "1-6")
    await_ran(bare, 1, 2, 3, 4)
    bare.allot("run", "-q", "b", "-g", 2, "--", "true")
    let_go(bare)
    bare.allot("wait", array)
    assert counts(bare, array) == {"total": 6, "done": 6}
    assert sum(task["preemptions"] for task in bare.json("ps", "--array", array)) == 2


def test_a_task_that_runs_again_keeps_its_arrays_place(machine):
    machine.hold("gate", "-g", 4)
    script = f"{NOTE}; [ $ALLOT_TASK_ID != 1 ] || [ $ALLOT_ATTEMPTS != 0 ]"
    machine.submit(script, "-g", 4, "--array", "1-3", "--retries", 1)
    machine.submit(NOTE, "-g", 4, "--array", "8-9")
    machine.let_go("gate")
    machine.allot("wait", "--all")
    assert (machine.dir / "ran").read_text().split() == ["1", "1", "2", "3", "8", "9"]


def test_an_array_follows_a_reload_and_drains_with_its_queue(bare):
    queueing.start(bare, "queues: {a: {maximum: {gpu: 1}}, b: {}}")
    array = bare.submit(GATED, "-q", "a", "-g", 1, "--array", "1-6")
    await_ran(bare, 1)
    queueing.reload(bare, "queues: {a: {maximum: {gpu: 3}}, b: {}}")
    await_ran(bare, 1, 2, 3)
    queueing.reload(bare, "queues: {b: {}}")
    let_go(bare)
    bare.allot("wait", array)
    assert ran(bare) == [1, 2, 3, 4, 5, 6]


def test_an_array_carries_on_when_the_store_can_be_written_again(bare, outage):
    array = bare.submit(GATED, "-g", 4, "--array", "1-5")
    await_ran(bare, 1)
    outage.begin()
    assert outage.COMPLAINT in queueing.refused(bare, "--array", "1-5")
    let_go(bare)
    eventually(lambda: len(ran(bare)) > 1 or any(word in bare.log.read_text() for word in ("cannot", "full")))
    outage.end()
    bare.allot("wait", array)
    assert ran(bare) == [1, 2, 3, 4, 5]


def test_an_update_is_for_the_tasks_to_come(machine):
    array = machine.submit(f"{GATED}; echo $ALLOT_DEVICES", "-g", 1, "--array", "1-2%1")
    await_ran(machine, 1)
    machine.allot("update", "-g", 4, array)
    let_go(machine)
    machine.allot("wait", array)
    assert machine.allot("logs", array).stdout == "gpu0\ngpu0,gpu1,gpu2,gpu3\n"


def test_a_wait_timeout_is_for_the_first_task(machine):
    machine.hold("other", "-g", 4)
    machine.allot("wait", machine.submit(NOTE, "-g", 1, "--array", "1-2", "--wait-timeout", 0), check=75)
    assert ran(machine) == []


def test_history_replays_the_tasks_and_not_the_array(machine):
    machine.allot("wait", machine.submit("true", "-g", 1, "--array", "1-5"))
    machine.allot("cancel", machine.submit("true", "--array", "1-7", "--after", machine.hold("other")))
    report = machine.json("simulate", "--config", "config.yaml", "--history")
    assert (report["total"]["jobs"], report["skipped"]) == (6, 7)
