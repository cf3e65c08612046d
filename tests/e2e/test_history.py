"""Who held what, and the totals: ListRuns, GetReport and `allot report`."""

import csv
import io
import random
from collections import Counter, defaultdict

import pytest
import test_store_formats
from harness import ALICE, BOB, eventually, note_pid, until_exists
from pasts import DAY, HOUR, SECOND, add_past, call, now, ran, total
from pytest import approx
from queueing import expect, finish, occupy, restart, start
from scripted_devices import describe, serve
from test_full_disk import FailingWrites
from test_protocol import Connection, frame, shell

# 2026-03-01 00:00 UTC
MARCH = 1772323200 * SECOND
UTC = {"env": {"TZ": "UTC"}}


def runs(machine, **parameters):
    return call(machine, "ListRuns", **parameters)["runs"]


def length(run):
    return (run["ended_usec"] - run["started_usec"]) / SECOND


def submit(machine, script, **request):
    return call(machine, "Submit", command=shell(script), request=request)["id"]


def submit_blocked(machine, count):
    """Jobs that wait behind one that has every GPU."""
    connection = Connection(machine)
    with connection.socket:
        request = {"resources": {"gpu": 1}}
        return [connection.call("Submit", command=shell("true"), request=request)["id"] for _ in range(count)]


def test_any_period_has_what_the_jobs_themselves_add_up_to(machine):
    dice = random.Random(7)
    jobs = []
    for _ in range(3000):
        started = MARCH + dice.randrange(150 * DAY // 1000) * 1000
        jobs.append(
            ran(
                started,
                started + int(10 ** dice.uniform(0, 10)) * 1000,
                submitted_usec=started - dice.randrange(HOUR),
                uid=dice.choice([ALICE, BOB]),
                queue=dice.choice("ab"),
                state=dice.choice(["done", "failed", "cancelled", "timeout", "lost"]),
                resources=f"gpu={dice.randint(1, 4)}",
            )
        )
    ids = add_past(machine, jobs)

    for _ in range(40):
        since = MARCH + dice.randrange(150 * DAY)
        until = since + int(10 ** dice.uniform(6, 13))
        overlapping = [
            (job["started_usec"], job_id)
            for job_id, job in zip(ids, jobs, strict=True)
            if job["started_usec"] <= until and job["ended_usec"] >= since
        ]
        listed = call(machine, "ListRuns", since_usec=since, until_usec=until, limit=100)
        assert [run["job"] for run in listed["runs"]] == [job for _, job in sorted(overlapping)[::-1][:100]]
        assert listed["truncated"] == (len(overlapping) > 100)

        report = call(machine, "GetReport", since_usec=since, until_usec=until)
        assert 0 <= since - report["since_usec"] < HOUR // 4 and 0 <= report["until_usec"] - until < HOUR // 4
        since, until = report["since_usec"], report["until_usec"]
        expected = defaultdict(Counter)
        for job in jobs:
            if (overlap := min(job["ended_usec"], until) - max(job["started_usec"], since)) > 0:
                row = expected[job["uid"], job["queue"]]
                row["held_seconds"] += int(job["resources"][-1]) * overlap / SECOND
                if job["started_usec"] >= since:
                    wait = (job["started_usec"] - job["submitted_usec"]) / SECOND
                    row.update(
                        jobs=1, failed=int(job["state"] not in ("done", "cancelled")), wait_seconds=wait
                    )
                    row["longest_wait_seconds"] = max(row["longest_wait_seconds"], wait)
        assert [(row["uid"], row["queue"]) for row in report["rows"]] == sorted(expected)
        for row in report["rows"]:
            for figure in ("held_seconds", "jobs", "failed", "wait_seconds", "longest_wait_seconds"):
                assert row[figure] == approx(expected[row["uid"], row["queue"]][figure], rel=1e-9)


def test_a_running_job_counts_up_to_now_and_one_that_never_started_not_at_all(machine):
    job = machine.hold("a", "-g", 4)
    machine.pid_of("a")
    finish(machine, machine.submit("true", "-g", 1))
    (run,) = runs(machine)
    assert (run["job"], run["state"], len(run["devices"])) == (job, "running", 4)
    assert "ended_usec" not in run and runs(machine, until_usec=run["started_usec"] - 1) == []

    before, (row,), after = now(), call(machine, "GetReport")["rows"], now()
    assert row["jobs"] == 1
    assert before - 1000 <= run["started_usec"] + row["held_seconds"] / 4 * SECOND <= after + 1000


def test_a_job_with_no_device_is_counted_but_holds_nothing(machine):
    machine.allot("run", "--", "false", check=1)
    (row,) = call(machine, "GetReport")["rows"]
    assert (row["resource"], row["jobs"], row["failed"], row["held_seconds"]) == (None, 1, 1, 0)
    assert runs(machine) == []


def test_a_shared_gpu_counts_as_its_fraction_and_an_array_as_its_tasks(machine):
    array = submit(machine, "sleep 0.1", share=0.25, array="1-3")
    machine.allot("wait", array)
    listed = runs(machine)
    assert [run["share"] for run in listed] == [0.25] * 3
    assert total(machine, "jobs") == 3
    assert total(machine, "held_seconds") == approx(sum(map(length, listed)) / 4, abs=0.002)


def test_each_retry_is_a_run_whose_wait_begins_when_the_last_ended(machine):
    job = submit(machine, "sleep 0.1; false", resources={"gpu": 1}, retries=2)
    machine.allot("wait", job, check=1)
    restart(machine)
    listed = runs(machine)
    assert [(run["job"], run["state"]) for run in listed] == [(job, "failed")] * 3
    (row,) = call(machine, "GetReport")["rows"]
    assert (row["jobs"], row["failed"]) == (3, 3)
    assert row["held_seconds"] == approx(sum(map(length, listed)), abs=0.004)
    shown = machine.show(job)
    assert row["held_seconds"] + row["wait_seconds"] == approx(
        (shown["ended_usec"] - shown["submitted_usec"]) / SECOND, abs=0.004
    )


def test_a_preempted_run_is_kept_once_even_if_its_commit_fails_and_the_daemon_dies(bare):
    machine = start(bare, "preemption: {grace: 1h}\nqueues: {owner: {capacity: {gpu: 4}}, default: {}}")
    script = f"trap 'touch termed' TERM; {note_pid('a')}; {until_exists('go')}"
    borrower = occupy(machine, "default", 4, script=script)
    machine.pid_of("a")
    owner = occupy(machine, "owner", 4)
    eventually((machine.dir / "termed").exists)
    FailingWrites(machine).begin()
    (machine.dir / "go").touch()
    eventually(lambda: "preempted" in [run["state"] for run in runs(machine)])
    restart(machine)

    expect(machine, running=[owner])
    finish(machine, owner)
    machine.allot("wait", borrower)
    assert [(run["job"], run["state"]) for run in runs(machine)] == [
        (borrower, "done"),
        (owner, "cancelled"),
        (borrower, "preempted"),
    ]
    assert (total(machine, "jobs"), total(machine, "failed")) == (3, 0)


def test_waiting_for_another_job_is_not_waiting_for_a_device(machine):
    first = machine.hold("a")
    second = submit(machine, "true", resources={"gpu": 1}, after=[first])
    machine.let_go("a")
    machine.allot("wait", second)
    (row,) = (row for row in call(machine, "GetReport")["rows"] if row["resource"])
    since_first = machine.show(second)["started_usec"] - machine.show(first)["ended_usec"]
    assert row["wait_seconds"] <= since_first / SECOND


def test_a_device_that_a_job_gains_counts_from_then(machine):
    job = machine.hold("a", "-g", 1)
    eventually(lambda: total(machine, "held_seconds") > 0.2)
    before = now()
    machine.allot("update", job, "-g", 3)
    after = now()
    finish(machine, job)
    machine.allot("wait", job, check=None)
    (run,) = runs(machine)
    gained_at = run["ended_usec"] - (total(machine, "held_seconds") - length(run)) / 2 * SECOND
    assert before - 3000 <= gained_at <= after + 3000


def test_jobs_that_outlast_many_others_count_once_across_crashes(machine):
    holder = machine.hold("a", "-g", 4)
    machine.pid_of("a")
    waiting = submit_blocked(machine, 600)
    finish(machine, *waiting[:100])
    restart(machine)
    assert total(machine, "jobs") == 1

    machine.let_go("a")
    for job in waiting[150::150]:
        machine.allot("wait", job)
        restart(machine)
    machine.allot("wait", "--all", check=None)
    for _ in range(2):
        assert sorted(run["job"] for run in runs(machine)) == [holder, *waiting[100:]]
        assert total(machine, "jobs") == 501
        restart(machine)


def test_a_report_needs_no_write(machine):
    machine.allot("run", "-g", 1, "--", "true")
    FailingWrites(machine).begin()
    assert total(machine, "jobs") == 1
    FailingWrites(machine).end()


def test_the_jobs_of_a_first_format_store_are_counted(bare):
    machine = test_store_formats.restore(bare, test_store_formats.SAMPLES[0]).start()
    assert [(run["job"], run["devices"]) for run in runs(machine)] == [(2, ["gpu0", "gpu1"]), (1, ["gpu0"])]
    assert (total(machine, "jobs"), total(machine, "failed")) == (2, 1)


def test_use_is_idle_busy_or_unknown_as_the_readings_say(bare):
    def gpu(**readings):
        return [{"id": "gpu0", "readings": readings}]

    def hold_unread(seconds=0.4):
        """Returns the figures as they were when the readings stopped."""
        eventually(lambda: not machine.devices()["gpu0"]["readings"])
        first = machine.json("report")["rows"][0]
        eventually(lambda: total(machine, "held_seconds") > first["held_seconds"] + seconds)
        return first

    machine = serve(bare, gpu(), settings="interval: 50ms")
    machine.hold("a", "-g", 1)
    machine.pid_of("a")
    hold_unread()
    assert machine.json("report")["rows"][0]["idle_share"] is None

    describe(machine, gpu(utilization=80))
    eventually(lambda: total(machine, "watched_seconds") > 0.2)
    assert machine.json("report")["rows"][0]["idle_share"] == 0

    describe(machine, gpu(utilization=0))
    eventually(lambda: total(machine, "idle_seconds") > 0.2)
    describe(machine, gpu())
    known = hold_unread()
    (row,) = machine.json("report")["rows"]
    assert row["idle_seconds"] + 0.2 < row["watched_seconds"] < row["held_seconds"] - 0.6
    assert row["idle_share"] == approx(known["idle_seconds"] / known["watched_seconds"])


@pytest.fixture
def march(machine):
    add_past(
        machine,
        [
            ran(MARCH, MARCH + 2 * HOUR, uid=ALICE, queue="vision", submitted_usec=MARCH - 60 * SECOND),
            ran(MARCH, MARCH + HOUR, uid=ALICE, queue="speech", resources="gpu=4", state="failed"),
            ran(MARCH + DAY, MARCH + DAY + HOUR, uid=BOB, queue="vision"),
        ],
    )
    return machine


def test_the_table_and_its_groupings(march):
    def table(*flags):
        return [" ".join(line.split()) for line in march.allot("report", *flags, **UTC).stdout.splitlines()]

    assert table("--until", "2026-04-01") == [
        "From 2026-03-01 00:00 UTC to 2026-04-01 00:00 UTC",
        "USER QUEUE RESOURCE JOBS FAILED DEVICE-HOURS IDLE MEASURED MEAN WAIT LONGEST WAIT",
        f"{ALICE} speech gpu 1 1 4.00 - 0% 0ms 0ms",
        f"{ALICE} vision gpu 1 0 2.00 - 0% 1m00s 1m00s",
        f"{BOB} vision gpu 1 0 1.00 - 0% 0ms 0ms",
    ]
    assert table("--by", "User")[2] == f"{ALICE} gpu 2 1 6.00 - 0% 30s 1m00s"
    assert table("--by", "queue")[3] == "vision gpu 2 0 3.00 - 0% 30s 1m00s"
    assert table("--by", "queue, user")[1:] == table()[1:]
    assert table("--since", "7d")[0].startswith("Nothing ran from")


@pytest.mark.parametrize(
    ("zone", "since", "hours"),
    [("UTC", "2026-03-01 01:30", 1.5), ("UTC", " 2026-03-02 ", 1), ("XST-5:45", "2026-03-01T06:45:00", 2)],
)
def test_dates_are_local(march, zone, since, hours):
    rows = march.json("report", "--since", since, env={"TZ": zone})["rows"]
    assert sum(row["device_hours"] for row in rows) == hours


def test_csv_keeps_names_as_text(machine):
    names = ["=1+1", "-x", "@sum", " +2", 'a,"b"', "c\n=d", "plain"]
    add_past(machine, [ran(MARCH, MARCH + (9 - i) * HOUR, queue=name) for i, name in enumerate(names)])
    rows = list(csv.DictReader(io.StringIO(machine.allot("report", "--csv").stdout)))
    assert [row["queue"] for row in rows] == ["'=1+1", "'-x", "'@sum", "' +2", 'a,"b"', r"c\x0a=d", "plain"]
    assert (rows[0]["user"], float(rows[0]["device_hours"]), rows[0]["idle_share"]) == ("root", 9, "")


def test_bad_input_is_refused_with_the_cause(machine):
    for since in ("7", "2026-02-30", "26-03-01", "09:00:00", "soon", ""):
        assert f"--since: '{since}' is neither a date" in machine.refusal("report", "--since", since)
    assert "ends before it begins" in machine.refusal("report", "--since", "1d", "--until", "2d")
    assert "--by takes" in machine.refusal("report", "--by", "device")
    assert "one of --json and --csv" in machine.refusal("report", "--json", "--csv")
    assert machine.json("report", "--since", "2999-01-01")["rows"] == []

    connection = Connection(machine)
    with connection.socket:
        for limit in (0, 10001):
            connection.send(frame("ListRuns", limit=limit))
            assert connection.error() == "InvalidRequest"
