"""The storm itself. `make test-storm-long` runs it at full size."""

import os
import time

import fixtures
import pytest
from census import find_leaks, find_remains, take_census
from checker import Checker, list_claims

pytestmark = pytest.mark.root
prefix, bare, cgroup, storm = fixtures.prefix, fixtures.bare, fixtures.cgroup, fixtures.storm

JOBS = int(os.environ.get("STORM_JOBS", 2000))
KILLS = int(os.environ.get("STORM_KILLS", 40))


def test_nothing_overlaps_goes_missing_is_repeated_or_leaks(storm, capsys):
    machine, began = storm.machine.start(), time.monotonic()
    tenth_of_jobs, tenth_of_kills = JOBS // 10, KILLS // 10
    storm.blow(JOBS - 3 * tenth_of_jobs, KILLS - 3 * tenth_of_kills)

    # A restart would hide a leak, so one daemon lives through the rest. Listing the jobs fills its cache.
    storm.blow(tenth_of_jobs, tenth_of_kills, spare_daemon=True)
    list_claims(machine)
    before = take_census(machine, storm.cgroup)
    storm.blow(2 * tenth_of_jobs, 2 * tenth_of_kills, spare_daemon=True)
    leaks, after = find_leaks(machine, storm.cgroup, before)

    checker = Checker(storm)
    findings = [*checker.findings(), *leaks, *find_remains(machine, storm.cgroup)]
    figures = checker.figures()
    with capsys.disabled():
        print(f"\nSeed {fixtures.SEED}, {time.monotonic() - began:.0f} s")
        for counts in (figures, storm.blows):
            print(", ".join(f"{name.replace('_', ' ')} {number:,}" for name, number in counts.items()))
        print(
            f"Over the last fifth, the daemon went from {before.memory_kib:,} to {after.memory_kib:,} KiB, "
            f"and from {before.descriptors.total()} to {after.descriptors.total()} descriptors"
        )
    assert not findings, f"{len(findings)} findings:\n" + "\n".join(findings[:20])
    assert all(figures[kind] for kind in ("tasks", "foreground", "sharers", "retries", "preemptions"))
