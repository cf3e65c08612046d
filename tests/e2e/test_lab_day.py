"""One day in a lab of three users and four GPUs. Each part leaves its jobs for the next to find."""

import csv
import json
import time

import pytest
from harness import ALICE, BOB, STANDIN_MAJOR, eventually, make_node, note_pid, until_exists
from scripted_devices import await_device, describe, serve
from serving import Web
from test_terminal import Terminal

CAROL = 61003
AWKWARD_NAME = '=1+1 <b>"x"</b>'
SETTINGS = f"""\
resources: {{vcores: 16}}
queues:
  vision: {{capacity: {{gpu: 3}}, submit: [{ALICE}, {CAROL}]}}
  speech: {{capacity: {{gpu: 1}}, submit: [{BOB}]}}
idle: {{after: 500ms, grace: 500ms}}
"""


class Lab:
    def __init__(self, machine):
        self.machine = machine
        (machine.dir / "dev").mkdir()
        machine.nodes = [make_node(machine.dir / f"dev/gpu{i}", STANDIN_MAJOR, i) for i in range(4)]
        self.gpus = {
            node.name: {
                "id": node.name,
                "nodes": [str(node)],
                "attributes": {"model": "Stand-in", "memory": 40960},
                "readings": {"utilization": 90},
            }
            for node in machine.nodes
        }
        serve(machine, list(self.gpus.values()), extra=SETTINGS)

    def change(self, gpu, **members):
        self.gpus[gpu] |= members
        describe(self.machine, list(self.gpus.values()))

    def hold(self, user, *flags):
        return int(self.machine.allot("hold", *flags, user=user).stdout)


def the_admin_checks_the_machine(machine):
    findings = machine.json("doctor")
    assert findings["ok"] and findings["isolation"] == "enforced", findings
    assert [proof["result"] for proof in findings["proofs"]] == ["passed", "passed"], findings
    # Turning the fence on changes the whole machine, so tests/guest does that.
    assert not machine.json("fence", "status", user=BOB)["on"]
    assert "only an admin" in machine.refusal("fence", "on", user=BOB)


def alice_runs_a_sweep_and_mends_it(machine):
    task = "can-open dev/* > saw.$ALLOT_TASK_ID; [ $ALLOT_TASK_ID != 5 -o -e mended ]"
    sweep = machine.submit(task, "-g", 1, "--array", "1-12%3", "--name", "sweep", user=ALICE)
    summary = machine.submit("true", "--after", sweep, user=ALICE)
    alarm = machine.submit("true", "--after-failure", sweep, user=ALICE)
    assert f"{sweep}.5" in machine.allot("wait", sweep, user=ALICE, check=1).stderr
    machine.allot("wait", alarm, user=ALICE)
    assert str(sweep) in machine.await_state(summary, "cancelled")["reason"]
    assert {len(path.read_text().split(",")) for path in machine.dir.glob("saw.*")} == {1}

    (machine.dir / "mended").touch()
    again = int(machine.allot("retry", "--failed", sweep, user=ALICE).stdout)
    machine.allot("wait", again, user=ALICE)
    assert len(machine.json("ps", "--array", again)) == 1


def bob_transcribes_a_list_of_files(machine):
    flaky = 'test $ALLOT_ATTEMPTS = 1 && echo "heard $1"'
    flags = ["-g", 1, "--each", "-", "--retries", 1, "--name", AWKWARD_NAME]
    lines = "\ufeffa b.wav\r\n\r\n$(c).wav\r\n"
    job = machine.allot("submit", *flags, "--", "sh", "-c", flaky, "sh", "{}", input=lines, user=BOB).stdout
    machine.allot("wait", int(job), user=BOB)
    assert machine.allot("logs", int(job), user=BOB).stdout.splitlines()[1::2] == [
        "heard a b.wav",
        "heard $(c).wav",
    ]


def two_small_jobs_share_a_gpu(machine):
    half = machine.hold("half", "-g", 0.5, user=ALICE)
    quarter = machine.hold("quarter", "--gpu-memory", "10Gi", "--name", AWKWARD_NAME, user=BOB)
    machine.pid_of("half"), machine.pid_of("quarter")
    assert machine.show(half)["devices"] == machine.show(quarter)["devices"]
    assert machine.in_use()["gpu"] == 0.75
    return half, quarter


def carol_works_in_a_hold(lab):
    machine = lab.machine
    hold = lab.hold(CAROL, "-g", 1, "-t", "1h")
    (gpu,) = machine.show(hold)["devices"]
    assert machine.allot("exec", hold, "--", "can-open", *machine.nodes, user=CAROL).stdout == f"{gpu}\n"
    assert "own" in machine.refusal("exec", hold, "--", "true", user=BOB)
    machine.allot("update", "-t", "+1h", hold, user=CAROL)
    assert machine.show(hold)["time_limit_usec"] == 2 * 3600 * 10**6
    return hold, gpu


def bob_leaves_a_prompt_and_comes_back(machine):
    script = f'{note_pid("prompt")}; read -r line; echo "got $line"; {until_exists("prompt.go")}'
    job = machine.submit(script, "--tty", "-g", 1, user=BOB)
    machine.pid_of("prompt")
    terminal = Terminal(machine)
    try:
        client = terminal.start("allot", "attach", job, user=BOB)
        terminal.await_relay()
        terminal.type("hello\r")
        terminal.expect("got hello")
        terminal.type("\x1dd")
        assert client.wait(20) == 0
    finally:
        terminal.hang_up()
    return job


def bob_goes_round_allot(lab):
    machine = lab.machine
    (gpu,) = (name for name, device in machine.devices().items() if device["state"] == "free")
    outsider = machine.spawn("sleep", 600, user=BOB)
    lab.change(gpu, processes=[{"pid": outsider.pid}])
    assert [each["uid"] for each in await_device(machine, gpu, "occupied")["outsiders"]] == [BOB]
    return outsider


def everyone_can_see_who_has_what(machine, waiter, outsider):
    assert f"pid {outsider.pid}" in machine.allot("why", waiter, user=ALICE).stdout
    frame = machine.allot("top", "--once", user=CAROL).stdout
    assert all(str(text) in frame for text in (ALICE, BOB, CAROL, outsider.pid, "vision", AWKWARD_NAME)), (
        frame
    )
    with Web(machine) as web:
        metrics = web.metrics()
        assert metrics['allot_resource_used{resource="gpu",pool=""}'] == 2.75
        assert metrics['allot_jobs{state="waiting"}'] == 1
        assert len(web.json("/ws/v1/node/resources/yarn.io%2Fgpu")["assignedGpuDevices"]) == 4
        assert json.dumps(AWKWARD_NAME) in json.dumps(web.overview())
    assert str(waiter) in machine.allot("complete", "cancel", "", user=ALICE).stdout.split()


def carol_goes_to_lunch(lab, hold, gpu, waiter):
    machine = lab.machine
    lab.change(gpu, readings={"utilization": 0})
    machine.allot("wait", waiter, user=ALICE)
    assert machine.show(waiter)["devices"] == [gpu]
    assert "idle" in machine.await_state(hold, "cancelled")["reason"]


def bob_books_the_evening(machine):
    booking = int(machine.allot("hold", "-g", 1, "-t", "1h", "--at", "+2s", user=BOB).stdout)
    assert "guarantee" in machine.refusal("hold", "-g", 1, "-t", "1h", "--at", "+2s", user=BOB)
    machine.await_state(booking, "running")
    assert time.time() * 1e6 >= machine.show(booking)["submitted_usec"] + 10**6
    return booking


def the_admin_reads_the_report(machine):
    rows = csv.DictReader(machine.allot("report", "--csv", "--by", "user").stdout.splitlines())
    on_gpus = {int(row["user"]): row for row in rows if row["resource"] == "gpu" and row["user"] != "root"}
    runs = {user: (int(on_gpus[user]["jobs"]), int(on_gpus[user]["failed"])) for user in (ALICE, BOB, CAROL)}
    assert runs == {ALICE: (15, 1), BOB: (7, 2), CAROL: (1, 0)}
    assert float(on_gpus[CAROL]["idle_share"]) > 0


@pytest.mark.root
def test_a_whole_day(bare):
    lab = Lab(bare)
    machine = lab.machine
    with (machine.dir / "events").open("w") as events:
        machine.spawn("allot", "events", "--json", stdout=events, user=CAROL)

    the_admin_checks_the_machine(machine)
    alice_runs_a_sweep_and_mends_it(machine)
    bob_transcribes_a_list_of_files(machine)
    half, quarter = two_small_jobs_share_a_gpu(machine)
    hold, carols_gpu = carol_works_in_a_hold(lab)
    prompt = bob_leaves_a_prompt_and_comes_back(machine)
    outsider = bob_goes_round_allot(lab)
    waiter = machine.submit("true", "-g", 1, user=ALICE)

    machine.kill()
    machine.start()
    assert machine.states(half, quarter, hold, prompt, waiter) == ["running"] * 4 + ["waiting"]

    everyone_can_see_who_has_what(machine, waiter, outsider)
    carol_goes_to_lunch(lab, hold, carols_gpu, waiter)
    outsider.kill()
    machine.let_go("prompt")
    machine.allot("wait", prompt, user=BOB)
    booking = bob_books_the_evening(machine)

    machine.allot("cancel", f"1-{booking}", user=BOB)
    machine.await_state(quarter, "cancelled"), machine.await_state(booking, "cancelled")
    assert machine.states(half) == ["running"]
    machine.let_go("half")
    machine.allot("wait", "--all", user=ALICE, check=None)
    eventually(lambda: {device["state"] for device in machine.devices().values()} == {"free"})
    the_admin_reads_the_report(machine)

    def job_events():
        lines = (machine.dir / "events").read_text().split("\n")[:-1]
        return {(job["id"], job["state"]) for line in lines if (job := json.loads(line).get("job"))}

    eventually(lambda: {(hold, "running"), (half, "done")} <= job_events())
