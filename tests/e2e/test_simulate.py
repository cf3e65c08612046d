"""allot simulate, on traces small enough to work out by hand."""

import pytest
from harness import SHARED_DATA

TEAMS = "queues:\n  vision: {capacity: {gpu: 2}}\n  speech: {capacity: {gpu: 2}}\n"
HOUR = 3600

# vision borrows the whole machine for two hours, and speech arrives after one.
HEADINGS = "submitted,duration,gpus,queue\n"
CLASH = HEADINGS + "0,7200,2,vision\n0,7200,2,vision\n3600,3600,2,speech\n"


def arguments(machine, trace, config, size):
    (machine.dir / "try.yaml").write_text(config)
    (machine.dir / "trace.csv").write_bytes(trace if isinstance(trace, bytes) else trace.encode())
    return ["simulate", "--config", "try.yaml", *(["-r", size] if size else []), "trace.csv"]


def simulate(machine, trace, config=TEAMS, size="gpu=4"):
    return machine.json(*arguments(machine, trace, config, size))


def refusal(machine, trace, config=TEAMS, size="gpu=4"):
    return machine.refusal(*arguments(machine, trace, config, size))


def queues(report):
    return {queue["path"].removeprefix("root."): queue for queue in report["queues"]}


def test_waits_and_use(bare):
    report = simulate(bare, CLASH)
    assert report["span_seconds"] == 3 * HOUR
    assert report["total"]["wait_seconds"] == {"mean": HOUR / 3, "median": 0, "p95": HOUR, "max": HOUR}
    assert queues(report)["speech"]["wait_seconds"]["mean"] == HOUR
    assert queues(report)["vision"]["use"]["gpu"] == pytest.approx(
        {"hours": 8, "share": 2 / 3, "lost_hours": 0}
    )


def test_a_preempted_job_loses_its_work_and_waits_again(bare):
    found = queues(simulate(bare, CLASH, TEAMS + "preemption: {grace: 36s}\n"))
    assert found["speech"]["wait_seconds"]["max"] == 36
    assert found["vision"]["preemptions"] == 1
    assert found["vision"]["wait_seconds"]["max"] == HOUR - 36
    assert found["vision"]["use"]["gpu"]["lost_hours"] == pytest.approx(2.02)
    assert found["vision"]["use"]["gpu"]["hours"] == pytest.approx(10.02)


def test_the_table(bare):
    text = bare.allot(*arguments(bare, CLASH + "0,60,5,speech\n", TEAMS, "gpu=4")).stdout
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "Machine: gpu=4 (from -r)" in rows
    assert "speech 2 1 1h00m 1h00m 1h00m 1h00m 2.0 16.7% 0 0.0" in rows
    assert "speech: 1 refused (first: the job asks for 5 gpu, but this machine has 4)" in rows


def test_a_parent_sums_its_children(bare):
    report = simulate(bare, CLASH, "queues:\n  lab:\n    queues: {vision: {}, speech: {}}\n")
    assert {name: queue["jobs"] for name, queue in queues(report).items()} == {
        "lab": 3,
        "lab.vision": 2,
        "lab.speech": 1,
    }


def test_limits_priorities_and_users(bare):
    config = "queues:\n  default: {order: priority, max-time: 1h, user-max-running: 1}\n"
    trace = "submit,runtime,gpu,user,priority,time limit\n"
    trace += "0,2h,1,ann,,\n1,10m,1,ann,-1,\n2,1m,1,ann,5,\n2,1m,1,bo,,2h\n"
    total = simulate(bare, trace, config)["total"]
    assert (total["timed_out"], total["refused"]) == (1, 1)
    assert total["wait_seconds"]["max"] == HOUR + 60 - 1
    assert "allows at most 1h00m" in total["first_reason"]


def test_acls_apply_only_to_named_users(bare):
    config = "queues:\n  default: {submit: [61001]}\n"
    total = simulate(bare, "submitted,duration,gpus,user\n0,1,1,61001\n0,1,1,61002\n0,1,1,\n", config)[
        "total"
    ]
    assert (total["jobs"], total["refused"]) == (3, 1)


def test_a_queue_that_the_config_lacks(bare):
    trace = CLASH + "0,60,1,007\n"
    report = simulate(bare, trace)
    assert (report["diverted"], report["missing_queues"]) == (1, ["007"])
    assert (report["total"]["refused"], report["total"]["first_reason"]) == (1, "there is no queue '007'")
    assert queues(simulate(bare, trace, TEAMS + "  default: {}\n"))["default"]["jobs"] == 1


def test_text_cannot_drive_the_terminal(bare):
    assert "\x1b" not in bare.allot(*arguments(bare, CLASH + "0,1,1,\x1b[2J\n", TEAMS, "gpu=4")).stdout


def test_each_resource_is_sized_by_the_first_source(machine):
    trace = "submitted,duration,gpus,cpus,matlab,fpgas\n0,1,1,1,1,1\n"
    config = "devices:\n  - {plugin: static, resource: fpga, count: 3}\nresources: {matlab: 2}\n"
    assert simulate(machine, trace, config, None)["machine"] == {
        "gpu": {"total": 4, "source": "daemon"},
        "vcores": {"total": 16, "source": "daemon"},
        "matlab": {"total": 2, "source": "config"},
        "fpga": {"total": 3, "source": "config"},
    }
    sized = simulate(machine, trace, config, "gpu=9,fpga=1")["machine"]
    assert (sized["fpga"], sized["vcores"]) == ({"total": 1, "source": "-r"}, None)


def test_an_unknown_size_is_an_error(bare):
    assert "-r gpu=8, or start the daemon" in refusal(bare, CLASH, size=None)
    assert "jobs ask for gpu" in refusal(bare, CLASH, size="fpga=1")


def test_a_misspelt_resource_is_an_error(bare):
    assert "gpuu" in refusal(bare, CLASH, "queues:\n  default: {capacity: {gpuu: 1}}\n")


def test_history(machine):
    machine.allot("run", "-g", 4, "--", "true")
    running = machine.hold("running", "-g", 4)
    machine.pid_of("running")
    machine.submit("true", "-g", 1)
    (machine.dir / "try.yaml").write_text("queues:\n  lab: {}\n")

    report = machine.json("simulate", "--config", "try.yaml", "--history")
    assert (queues(report)["lab"]["jobs"], report["skipped"], report["missing_queues"]) == (2, 1, ["default"])
    assert report["machine"] == {"gpu": {"total": 4, "source": "daemon"}}
    assert (
        machine.json("simulate", "--config", "try.yaml", "--history", "-r", "gpu=2")["total"]["refused"] == 2
    )
    machine.allot("cancel", running)


SAME_AS_CLASH = {
    "windows": "\ufeff" + CLASH.replace("\n", "\r\n"),
    "semicolons": CLASH.replace(",", ";").replace("7200", "7200,0"),
    "tabs": CLASH.replace(",", "\t"),
    "spaces and case": CLASH.replace(",", " , ").upper(),
    "title and empty rows": "Jobs of March\n\n" + CLASH.replace("\n", "\n,,,\n\n"),
    "no last newline": CLASH.strip(),
    "units in headings": "Submit Time (ms),Run time [h],num_gpus,Cluster\n"
    "0,2,2.0,vision\n0,2,2,vision\n3.6e6,1,2,speech\n",
    "unsorted dates": HEADINGS + '2024-03-01T03:00:00+02:00,1h,2,speech\n2024-03-01,0-02:00:00,2,"vision"\n'
    "2024/03/01 00:00:00.0Z,02:00:00,2,vision\n",
    "start and end": "submit|start|end|gpu|partition\n"
    "0|5|7205|2|vision\n0|0|7200|2|vision\n3600|9000|12600|2|speech\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLASH)
def test_forms_of_one_trace(bare, form):
    assert simulate(bare, SAME_AS_CLASH[form]) == simulate(bare, CLASH)


@pytest.mark.parametrize(
    ("trace", "complaint"),
    [
        ("", "no row of headings has 'submitted'"),
        (HEADINGS, "has no job that ran"),
        (CLASH.encode("utf-16"), "save it as CSV in UTF-8"),
        ("submitted,gpus\n0,1\n", "line 1: it needs a column 'duration'"),
        ("arrival,timestamp,duration\n", "'arrival' and 'timestamp' mean the same"),
        ("submitted,started,ended\n0,2,1\n", "line 2: the job ends before it starts"),
        (CLASH + "01/02/2024,1,1,vision\n", "line 5: submitted: '01/02/2024' is neither"),
        (HEADINGS + "2024-02-30,1,1,vision\n", "line 2: submitted: '2024-02-30' is neither"),
        (CLASH + "2024-03-01,1,1,vision\n", "is a date, but the times before it are not"),
        (CLASH + "1700000000000,1,1,vision\n", "end the heading with _ms"),
        (CLASH + '0,"1,234",1,vision\n', "line 5: duration: '1,234' is ambiguous"),
        (HEADINGS + "45352.5,1,1,vision\n", "seconds or a spreadsheet's dates"),
        ("name,submitted,duration\na,1,1\nTotal,1,1\n", "line 3: this looks like a row of totals"),
        (CLASH + "0,1e30,1,vision\n", "ten years"),
        (CLASH + "\n0,1,-1,vision\n", "line 6: gpus: '-1' is not a number"),
        (CLASH + "0,1,vision\n", "line 5: the row has 3 cells, but there are 4 headings"),
        (CLASH + '0,1,1,"vision\n0,1,1,vision\n', "line 5: a double quote"),
    ],
)
def test_bad_traces(bare, trace, complaint):
    assert complaint in refusal(bare, trace)


@pytest.mark.parametrize(
    ("name", "jobs", "skipped", "gpu_hours"),
    [("philly-2017-sep-oct.csv", 52849, 0, 642409), ("alibaba-2023-pods-default.csv", 7255, 897, 59612)],
)
def test_published_traces(bare, name, jobs, skipped, gpu_hours):
    path = SHARED_DATA / "traces" / name
    if not path.exists():
        pytest.skip(f"needs {path}")
    report = simulate(bare, path.read_bytes(), "{}", "gpu=620")
    assert (report["total"]["jobs"], report["total"]["refused"], report["skipped"]) == (jobs, 0, skipped)
    assert round(report["total"]["use"]["gpu"]["hours"]) == gpu_hours
