"""The package, in a guest whose power is cut. What the guest says on its serial port is the record that
is held against the store. ALLOT_CUTS sets how many cuts there are, and ALLOT_SEED when they come."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter

from harness import BUILD, REPO

CUTS = int(os.environ.get("ALLOT_CUTS", "20"))
SEED = int(os.environ.get("ALLOT_SEED") or random.randrange(1 << 32))
# About as many lines as three rounds of jobs give. A cut after none falls in the daemon's recovery.
LINES_MAX = 24


def guest_command(disk, *args):
    options = ["--cpus", 1, "--memory", 512, "--disk", disk, "--script", "tests/install/boot"]
    return [REPO / "tests/guest/run", *map(str, [*options, *args])]


def boot_to_the_end(disk, *args):
    result = subprocess.run(guest_command(disk, *args), stdout=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 0, result.stdout
    return result.stdout.splitlines()


def boot_and_cut(disk, number, is_time, delay_s):
    """Returns the whole lines that the guest had sent when it died."""
    command = guest_command(disk, "work", number)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as guest:
        lines = []
        try:
            while not ("booted\n" in lines and is_time(lines[lines.index("booted\n") + 1 :])):
                lines.append(guest.stdout.readline())
                assert lines[-1], "the guest stopped by itself:\n" + "".join(lines)
            time.sleep(delay_s)
        finally:
            os.killpg(guest.pid, signal.SIGKILL)
        lines += guest.stdout.readlines()
    return [line.strip() for line in lines if line.endswith("\n")]


def both_kinds_run(lines):
    return {"started once-0-1 0 stays\n", "started retried-0-1 0 stays\n"} <= set(lines)


def events(lines, kind):
    return [line.split(" ")[1:] for line in lines if line.startswith(f"{kind} ")]


def test_power_cuts_lose_no_acknowledged_job(tmp_path):
    print(f"ALLOT_SEED={SEED}")
    chance = random.Random(SEED)
    disk = tmp_path / "disk"
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-E", "lazy_itable_init=0", disk, "512M"], check=True)
    (deb,) = BUILD.glob("allot_*.deb")
    boot_to_the_end(disk, "install", deb)

    lines = boot_and_cut(disk, 0, both_kinds_run, chance.random() / 2)
    for number in range(1, CUTS):
        count = max(chance.randint(-LINES_MAX // 4, LINES_MAX), 0)
        lines += boot_and_cut(disk, number, lambda said, count=count: len(said) >= count, chance.random() / 2)
    lines += boot_to_the_end(disk, "report")
    (tmp_path / "serial.log").write_text("\n".join(lines))

    (listing,) = [json.loads(line.removeprefix("jobs ")) for line in lines if line.startswith("jobs ")]
    jobs = {job["name"]: job for job in listing if job.get("name")}
    acknowledged = {name: int(number) for name, number in events(lines, "acknowledged")}
    assert {name: jobs.get(name, {}).get("id") for name in acknowledged} == acknowledged
    assert len(jobs) == len(listing) - 1, "a job was made twice"

    starts = events(lines, "started")
    assert max(Counter((name, attempt) for name, attempt, _ in starts).values()) == 1, "a job started twice"
    cut_short = [(jobs[name], int(attempt)) for name, attempt, how in starts if how == "stays"]
    for job, attempt in cut_short:
        if job["name"].startswith("once"):
            assert (job["state"], job["exit_code"]) == ("lost", None)
        else:
            assert job["attempts"] > attempt
    for (name,) in events(lines, "succeeded"):
        assert jobs[name]["state"] == "done"
    for name, job in jobs.items():
        assert job["state"] in (["done"] if name.startswith("retried") else ["done", "lost"]), job

    states = dict(Counter(job["state"] for job in jobs.values()))
    print(f"{CUTS} cuts: {len(acknowledged)} jobs acknowledged, {len(cut_short)} cut short; {states}")
