"""Sets up queues, fills them with jobs, and reads how they stand."""

import os
import signal
import textwrap

from harness import eventually, note_pid

CAROL, TEAM = 61003, 61100

HALVES = "queues: {a: {capacity: {gpu: 2}}, b: {capacity: {gpu: 2}}}"

# Reasons of a job that nothing holds back any more.
UNHINDERED = ("about to start", "being prepared", "making way")


def config_text(text, gpus=4, resources="vcores: 16, memory: 16Gi"):
    """The text comes first, so that its lines keep their numbers."""
    devices = f"devices: [{{plugin: static, resource: gpu, count: {gpus}}}]"
    return f"{textwrap.dedent(text).strip()}\n{devices}\nresources: {{{resources}}}\n"


def start(machine, text, **hardware):
    machine.config.write_text(config_text(text, **hardware))
    return machine.start()


def reload(machine, text, **hardware):
    machine.config.write_text(config_text(text, **hardware))
    return machine.allot("reload")


def restart(machine):
    machine.kill()
    machine.start()


def queues(machine):
    listed = machine.json("queues")
    by_path = {queue["path"].removeprefix("root."): queue for queue in listed}
    assert len(by_path) == len(listed), listed
    return by_path


def amounts(machine, field, resource="gpu"):
    """One figure for each queue but the root."""
    return {path: queue[field][resource] for path, queue in queues(machine).items() if path != "root"}


def occupy(machine, queue, gpus=1, *flags, script="exec sleep 600", **options):
    """Submits a job that runs until it is ended."""
    return machine.submit(script, "-q", queue, "-g", gpus, *flags, **options)


def occupy_deaf(machine, name, queue, gpus=1, *flags):
    """Submits a job that only notes TERM in NAME.termed, and notes its pid once it is ready to."""
    # Its child is deaf too, or TERM would end the wait.
    child = "trap '' TERM; sleep 600 &"
    script = f"{child} trap 'touch {name}.termed' TERM; {note_pid(name)}; while :; do wait; done"
    return occupy(machine, queue, gpus, *flags, script=script)


def await_term(machine, name):
    eventually((machine.dir / f"{name}.termed").exists)


def kill_deaf(machine, name):
    os.killpg(machine.pid_of(name), signal.SIGKILL)


def finish(machine, *jobs):
    machine.allot("cancel", "--grace", 0, *jobs)


def expect(machine, running=(), waiting=()):
    """Waits until the first run; then they must be undisturbed, and the others held back."""

    def look():
        jobs = {job["id"]: job for job in machine.json("ps", "--all")}
        return all(jobs[job]["state"] != "waiting" for job in running) and jobs

    jobs = eventually(look)
    for job in running:
        assert (jobs[job]["state"], jobs[job]["reason"]) == ("running", None), jobs[job]
    for job in waiting:
        assert jobs[job]["state"] == "waiting", jobs[job]
        assert not any(words in jobs[job]["reason"] for words in UNHINDERED), jobs[job]


def why(machine, job):
    return machine.allot("why", job).stdout


def refused(machine, *flags, **options):
    """Why a job is not taken."""
    return machine.refusal("submit", *flags, "--", "true", **options)


def start_order(machine, *jobs):
    machine.allot("wait", *jobs)
    started = {job["id"]: job.get("started_usec") for job in machine.json("ps", "--all")}
    return sorted(jobs, key=started.get)
