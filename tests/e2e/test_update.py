"""`allot update`: changes take effect on the job's real processes, whole or not at all."""

import pytest
from harness import cpu_quota, eventually, until_exists, use_memory


def running(machine, *flags, then=""):
    job = machine.hold("j", *flags, then=then)
    machine.pid_of("j")
    return job


def test_a_time_limit_can_be_set_on_a_running_job(machine):
    job = running(machine)
    machine.allot("update", "-t", "1ms", job)
    assert "time limit of 1ms" in machine.allot("wait", job, check=124).stderr


def test_a_time_limit_can_be_raised_or_lifted(machine):
    jobs = []
    for limit in ("1h", "0"):
        # The job asks for itself, first thing, so that it is in time even on a busy machine.
        script = f"allot update -t {limit} $ALLOT_JOB_ID && {until_exists('go')}"
        jobs.append(machine.submit(script, "-t", "2s"))
    machine.allot("run", "-t", "2s", "--", "sleep", "600", check=124)
    assert [machine.show(job).get("time_limit_usec") for job in jobs] == [3600_000_000, None]
    (machine.dir / "go").touch()
    machine.allot("wait", *jobs)


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [(["-m", "32"], "512", 0), (["-m", "32"], "0", 0), (["-m", "512"], "32", 137), ([], "32", 137)],
    ids=["raised", "lifted", "lowered", "imposed"],
)
def test_a_new_memory_limit_binds(limiting, before, after, status):
    job = running(limiting, *before, then=f"exec {use_memory(64)}")
    limiting.allot("update", "-m", after, job)
    assert limiting.in_use()["memory"] == int(after)
    limiting.let_go("j")
    said = limiting.allot("wait", job, check=status).stderr
    assert ("memory limit of 32Mi" in said) == bool(status)


def test_a_memory_limit_below_what_is_in_use_is_refused_with_the_rest_of_the_change(limiting):
    script = "import os, time; kept = b'x' * (64 << 20); open('full', 'w'); time.sleep(600)"
    job = limiting.submit(f'exec python3 -c "{script}"', "-m", "512")
    eventually((limiting.dir / "full").exists)
    before = limiting.show(job), limiting.in_use()
    assert "already uses more than 16Mi" in limiting.refusal("update", "-m", "16", "-g", "1", "-t", "1h", job)
    assert (limiting.show(job), limiting.in_use()) == before
    limiting.allot("run", "-g", "4", "--", "true")


def test_a_cpu_limit_can_be_imposed_and_changed(limiting):
    job = running(limiting, "-g", "1")
    for cpus in (1, 2, 1):
        limiting.allot("update", "-c", cpus, job)
        assert cpu_quota(limiting.pid_of("j")) == limiting.in_use()["vcores"] == cpus


def test_what_a_running_job_gives_up_goes_to_a_waiting_one(machine):
    job = running(machine, "-c", "16")
    waiting = machine.submit("true", "-c", "8")
    assert machine.states(waiting) == ["waiting"]
    machine.allot("update", "-c", "8", job)
    machine.allot("wait", waiting)


def test_gained_devices_are_held_until_the_job_ends(machine):
    job = running(machine, "--device", "gpu1")
    assert machine.allot("update", "--device", "gpu3", job).stdout == "gpu1,gpu3\n"
    held = machine.allot("update", "-g", "3", job).stdout.strip().split(",")
    assert len(set(held)) == 3 and held == machine.show(job)["devices"]
    assert {name for name, device in machine.devices().items() if device["jobs"] == [job]} == set(held)

    waiting = machine.submit("true", "-g", "4")
    assert machine.states(waiting) == ["waiting"]
    machine.let_go("j")
    machine.allot("wait", job, waiting)
    eventually(lambda: not any(machine.in_use().values()))


@pytest.mark.root
@pytest.mark.parametrize(
    ("flags", "before"), [([], []), (["--device", "gpu0"], ["gpu0"])], ids=["none", "one"]
)
def test_the_running_process_can_open_a_gained_device_and_no_other(machine, flags, before):
    script = "can-open dev/*; allot update --device gpu2 $ALLOT_JOB_ID > /dev/null; can-open dev/*"
    opened = machine.allot("run", *flags, "--", "sh", "-ec", script).stdout.splitlines()
    assert opened == [",".join(before), ",".join([*before, "gpu2"])]
    assert machine.allot("run", *flags, "--", "can-open", *machine.nodes).stdout.strip() == ",".join(before)


def test_a_refused_update_changes_nothing(machine):
    job = running(machine, "--device", "gpu0", "-c", "1", "-t", "1h")
    other = machine.hold("other", "--device", "gpu1")
    machine.pid_of("other")
    machine.allot("drain", "gpu3")

    def snapshot():
        return machine.show(job) | {"pids": None}, machine.devices(), machine.in_use()

    before = snapshot()
    for flags, cause in {
        "-g 5": "this machine has 4",
        "-g 3": "1 of 4 free",
        "-g 0": "cannot give up a gpu",
        "--device gpu1": f"held by job {other}",
        "--device gpu3": "gpu3 is drained",
        "--device gpu2,gpu9": "no device 'gpu9'",
        "-g 2 -r fpga=1": "this machine has 0",
    }.items():
        assert cause in machine.refusal("update", "-t", "2h", "-c", "2", *flags.split(), job)
        assert snapshot() == before, flags


def test_a_running_job_cannot_grow_into_what_a_waiting_one_is_due(machine):
    job = running(machine, "-g", "1")
    waiting = machine.submit("true", "-g", "4")
    assert f"kept for job {waiting}" in machine.refusal("update", "-g", "2", job)
    machine.allot("update", "-t", "1h", job)


def test_a_waiting_job_starts_once_it_asks_for_little_enough(machine):
    running(machine, "--device", "gpu0")
    job = machine.submit("echo $ALLOT_DEVICES", "-g", "4")
    assert "this machine has 4" in machine.refusal("update", "-g", "5", job)
    machine.allot("update", "-g", "3", job)
    assert machine.allot("logs", "-f", job).stdout == "gpu1,gpu2,gpu3\n"


def test_a_waiting_job_can_name_another_device_instead(machine):
    running(machine, "--device", "gpu0")
    job = machine.submit("echo $ALLOT_DEVICES", "--device", "gpu0")
    machine.allot("update", "--device", "gpu2", job)
    assert machine.allot("logs", "-f", job).stdout == "gpu2\n"


def test_an_updated_waiting_job_keeps_its_place_and_gets_the_new_limit(machine):
    running(machine, "-g", "4")
    first = machine.submit("sleep 600", "-g", "3")
    second = machine.submit("true", "-g", "4")
    machine.allot("update", "-g", "4", "-t", "50ms", first)
    machine.let_go("j")
    machine.allot("wait", second)
    assert machine.states(first) == ["timeout"]


def test_an_ended_job_cannot_be_updated(machine):
    machine.allot("run", "--", "true")
    assert "has ended" in machine.refusal("update", "-g", "1", 1)
