"""What the kernel says that an idle daemon and its helpers hold. Nothing here asks allot."""

import contextlib
import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import cgroup_of

# SQLite's page cache fills as the store grows, up to this.
PAGE_CACHE_KIB = 2200
HEAP_SLACK_KIB = 768
SPARE_SHIMS_MAX = 8
CACHED_FILTERS_MAX = 256
SETTLING_SECONDS = 10

GONE = (FileNotFoundError, ProcessLookupError)


def processes_in(cgroup, with_jobs=True):
    for folder, children, _ in os.walk(cgroup):
        children[:] = [name for name in children if with_jobs or not name.startswith("job-")]
        with contextlib.suppress(OSError):
            yield from map(int, Path(folder, "cgroup.procs").read_text().split())


def program_of(pid):
    with contextlib.suppress(*GONE):
        return Path(f"/proc/{pid}/exe").readlink().name
    return None


def helpers_in(cgroup, program):
    return sorted(pid for pid in processes_in(cgroup, with_jobs=False) if program_of(pid) == program)


def descriptors_of(pid):
    """How many of each kind: "socket", "anon_inode:bpf-prog" or a path."""
    targets = (str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir())
    return Counter(t.partition(":")[0] if t.startswith(("socket:", "pipe:")) else t for t in targets)


def memory_kib_of(pid):
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(fields.get(name, "0").split()[0]) for name in ("RssAnon", "VmSwap"))


def trees_of(cgroup):
    """The instance's cgroup in each hierarchy. They have one name."""
    homes = {cgroup, cgroup_of(os.getpid(), "memory"), cgroup_of(os.getpid(), "cpu")}
    return [home / tree.name for tree in cgroup.glob("allot-*") for home in homes]


@dataclass
class Holdings:
    processes: int
    descriptors: int  # of the process that has most, as is the next
    memory_kib: int

    @classmethod
    def of(cls, pids):
        descriptors = max((descriptors_of(pid).total() for pid in pids), default=0)
        return cls(len(pids), descriptors, max(map(memory_kib_of, pids), default=0))


class Census:
    def __init__(self, machine, cgroup):
        daemon = machine.daemon.pid
        self.is_sanitized = "libasan" in Path(f"/proc/{daemon}/maps").read_text()
        self.store_kib = (machine.state / "allot.db").stat().st_size // 1024
        self.job_cgroups = [job for tree in trees_of(cgroup) for job in tree.glob("job-*")]
        self.shims = Holdings.of(helpers_in(cgroup, "allot-shim"))
        self.hosts = Holdings.of(helpers_in(cgroup, "allot-plugin-host"))
        self.memory_kib = memory_kib_of(daemon)
        self.descriptors = descriptors_of(daemon)
        self.filters = self.descriptors.pop("anon_inode:bpf-prog", 0)
        self.descriptors["socket"] -= self.shims.processes

    def leaks_since(self, earlier):
        if self.job_cgroups:
            yield f"cgroup: {len(self.job_cgroups)} are left, such as {self.job_cgroups[0]}"
        if gained := self.descriptors - earlier.descriptors:
            yield f"descriptor: the daemon has gained {dict(gained)}"
        if self.filters > CACHED_FILTERS_MAX:
            yield f"descriptor: the daemon has {self.filters} filters open"
        if self.shims.processes > SPARE_SHIMS_MAX or self.hosts.processes > earlier.hosts.processes:
            yield f"process: {self.shims.processes} shims and {self.hosts.processes} plugin hosts are left"

        growths = {"the daemon": self.memory_kib - earlier.memory_kib}
        growths["the daemon"] -= max(0, PAGE_CACHE_KIB - earlier.store_kib)
        for name, now, then in (("a shim", self.shims, earlier.shims), ("a host", self.hosts, earlier.hosts)):
            growths[name] = now.memory_kib - then.memory_kib
            if now.descriptors > then.descriptors:
                yield f"descriptor: {name} has {now.descriptors}, up from {then.descriptors}"
        # AddressSanitizer holds freed memory back, and makes its own check as each program ends.
        for name, kib in growths.items():
            if kib > HEAP_SLACK_KIB and not self.is_sanitized:
                yield f"memory: {name} has gained {kib} KiB"


def take_census(machine, cgroup):
    """Once it has stopped changing: a host may be restarting, or a connection closing."""
    last = None
    while True:
        with contextlib.suppress(*GONE):
            census = Census(machine, cgroup)
            shape = census.descriptors, census.shims.processes, census.hosts.processes
            if shape == last and census.shims.processes:
                return census
            last = shape
        time.sleep(0.3)


def find_leaks(machine, cgroup, earlier, patience=SETTLING_SECONDS):
    """What is only slow to go is no leak. Returns the last census too."""
    deadline = time.monotonic() + patience
    while True:
        census = take_census(machine, cgroup)
        if not (leaks := list(census.leaks_since(earlier))) or time.monotonic() > deadline:
            return leaks, census


def find_remains(machine, cgroup):
    """Stops the daemon, which with no job running should take everything with it."""
    trees = trees_of(cgroup)
    assert machine.stop() == 0
    deadline = time.monotonic() + SETTLING_SECONDS
    while (pids := set(processes_in(cgroup)) - {os.getpid()}) and time.monotonic() < deadline:
        time.sleep(0.01)
    return [
        *(f"process: {program_of(pid)} outlived the daemon" for pid in pids),
        *(f"cgroup: {tree} outlived the daemon" for tree in trees if tree.exists()),
        *(f"file: {file} outlived the daemon" for file in (machine.state / "shims").iterdir()),
    ]
