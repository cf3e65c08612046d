"""What is removed when history is older than it is kept, and what never is."""

import re

import pytest
from harness import eventually
from pasts import DAY, HOUR, add_past, call, now, ran, stopped, total
from queueing import config_text, reload, restart, start
from test_protocol import shell


def keep(period):
    return f"history: {{keep: {period}}}"


def ran_ago(days, **columns):
    started = now() - days * DAY
    return ran(started, started + HOUR, **columns)


def listed(machine):
    return [job["id"] for job in machine.json("ps", "--all")]


def logs(machine):
    return sorted(int(log.name) for log in machine.state.glob("logs/[0-9]*"))


def await_removals(machine, count):
    """A pass logs its count when it has done all."""
    eventually(lambda: sum(map(int, re.findall(r"removed (\d+) job", machine.log.read_text()))) == count)


def let_a_pass_finish(machine):
    """It takes a step in each turn, and needs few for a small store."""
    for _ in range(20):
        call(machine, "ListRuns")


def count_rows(machine, *tables):
    with stopped(machine) as store:
        return [store.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


def shift_calendar(store, usec, fields):
    """Its fields start: when it was begun, the date that is trusted, the date claimed, that claim's age."""
    words = store.execute("SELECT value FROM settings WHERE key = 'calendar'").fetchone()[0].split()
    for field in fields:
        words[field] = str(int(words[field]) + usec)
    store.execute("UPDATE settings SET value = ? WHERE key = 'calendar'", [" ".join(words)])


def test_old_jobs_go_with_all_that_is_theirs_but_stay_in_the_totals(bare):
    machine = start(bare, "")
    ids = add_past(machine, [ran_ago(40) for _ in range(700)] + [ran_ago(20)])
    report = call(machine, "GetReport")["rows"]

    reload(machine, keep("30d"))
    await_removals(machine, 700)
    assert (
        listed(machine)
        == logs(machine)
        == [run["job"] for run in call(machine, "ListRuns")["runs"]]
        == ids[-1:]
    )
    assert count_rows(machine, "jobs", "contexts", "runs") == [1, 1, 1]
    assert call(machine, "GetReport")["rows"] == report

    for command in ("show", "logs", "wait", "why", "cancel"):
        assert "job 5 has been removed" in machine.refusal(command, 5)
    assert "there is no job 999" in machine.refusal("show", 999)


def test_no_id_is_reused_and_a_jobs_own_output_stays(bare):
    machine = start(bare, keep("1s"))
    first = machine.submit("echo mine", "--output", machine.dir / "mine.txt")
    second = machine.submit("echo mine too", "--output", machine.state / f"logs/{first + 1}")
    await_removals(machine, 2)
    restart(machine)
    assert machine.submit("true") == second + 1
    assert (machine.dir / "mine.txt").read_text() == "mine\n"
    assert (machine.state / f"logs/{second}").read_text() == "mine too\n"
    await_removals(machine, 3)
    assert total(machine, "jobs") == 3


def test_active_jobs_and_the_tasks_of_a_kept_array_stay_whole(bare):
    machine = start(bare, keep("1s"), gpus=1)
    script = f"[ $ALLOT_TASK_ID = 1 ] || until [ -e {machine.dir}/go ]; do sleep 0.02; done"
    request = {"array": "1-2", "resources": {"gpu": 1}}
    array = call(machine, "Submit", command=shell(script), request=request)["id"]
    eventually(lambda: len(listed(machine)) == 3)
    waiting = machine.submit("echo $WORD > word", "-g", 1, env={"WORD": "kept"})
    machine.submit("true", env={"WORD": "kept"})
    await_removals(machine, 1)
    assert listed(machine) == [array, array + 1, array + 2, waiting]

    (machine.dir / "go").touch()
    await_removals(machine, 5)
    assert (machine.dir / "word").read_text() == "kept\n"
    assert count_rows(machine, "jobs", "contexts", "arrays", "passed_over") == [0, 0, 0, 0]
    assert total(machine, "jobs") == 4


def test_a_job_still_runs_after_the_last_with_its_environment_has_gone(bare):
    machine = start(bare, keep("1s"))
    for count in (1, 2):
        machine.submit(f"touch ran{count}")
        await_removals(machine, count)
        assert (machine.dir / f"ran{count}").exists()


def test_a_clock_that_jumps_ahead_is_believed_only_after_as_long_as_history_is_kept(bare):
    machine = start(bare, keep("forever"))
    reload(machine, keep("30d"))
    reload(machine, keep("forever"))
    ids = add_past(machine, [ran_ago(365 + 40), ran_ago(365 + 5)])
    # With all that is stored a year older, the clock is a year ahead of it.
    with stopped(machine) as store:
        shift_calendar(store, -365 * DAY, fields=(0, 1, 2))
        machine.config.write_text(config_text(keep("30d")))
    await_removals(machine, 1)
    assert listed(machine) == ids[1:]

    # One period passes in which the new date is claimed, and one in which it stands.
    for _ in range(2):
        with stopped(machine) as store:
            shift_calendar(store, 30 * DAY, fields=(3,))
        let_a_pass_finish(machine)
    eventually(lambda: listed(machine) == [])


def test_by_default_an_upgrade_removes_nothing_for_ninety_days(bare):
    machine = start(bare, keep("forever"))
    ids = add_past(machine, [ran_ago(400), ran_ago(91), ran_ago(89), ran_ago(1)])
    reload(machine, "")
    let_a_pass_finish(machine)
    assert listed(machine) == ids
    assert "now kept for 90 days" in machine.log.read_text()

    with stopped(machine) as store:
        shift_calendar(store, -92 * DAY, fields=(0,))
        shift_calendar(store, DAY, fields=(1,))
    await_removals(machine, 2)
    assert listed(machine) == ids[2:]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (keep(90), "needs a unit"),
        (keep("0s"), "less than the limit"),
        (keep("always"), "not a duration"),
        ("history: {days: 3}", "unknown key 'days'"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(bare, section, cause):
    bare.config.write_text(config_text(section))
    complaint = bare.run("allotd", "--check", "--config", bare.config, check=1).stderr
    assert "config.yaml:1" in complaint and cause in complaint
