"""Scratch cgroups beneath the benchmark's own, to find a system's processes and to leave none behind."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rig import BenchError, eventually

UNIFIED = ""


def _own_cgroup(controller: str) -> Path | None:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    mount_points = [
        point
        for _, point, kind, options, *_ in mounts
        if (
            kind == "cgroup2"
            if controller == UNIFIED
            else kind == "cgroup" and controller in options.split(",")
        )
    ]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if mount_points and controller in controllers.split(","):
            return Path(mount_points[0] + path)
    return None


def has_hierarchy(controller: str) -> bool:
    return _own_cgroup(controller) is not None


class Cgroup:
    """In the unified hierarchy, or in the version 1 hierarchy of the controller named."""

    def __init__(self, controller: str = UNIFIED) -> None:
        parent = _own_cgroup(controller)
        if parent is None:
            raise BenchError(f"the {controller or 'unified'} cgroup hierarchy is not mounted")
        self.path = Path(tempfile.mkdtemp(prefix="allot-bench-", dir=parent))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Processes started meanwhile are born in the cgroup, and stay."""
        (self.path / "cgroup.procs").write_text("0")
        try:
            yield
        finally:
            (self.path.parent / "cgroup.procs").write_text("0")

    def _deepest_first(self) -> list[Path]:
        return [Path(folder) for folder, _, _ in os.walk(self.path, topdown=False)]

    def pids(self) -> set[int]:
        pids: set[int] = set()
        for folder in self._deepest_first():
            with suppress(OSError):
                pids.update(map(int, (folder / "cgroup.procs").read_text().split()))
        return pids - {os.getpid()}

    def close(self) -> None:
        def removed() -> bool:
            for pid in self.pids():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for folder in self._deepest_first():
                # A process in a version 1 freezer ignores even KILL until it is thawed.
                with suppress(OSError):
                    (folder / "freezer.state").write_text("THAWED")
                with suppress(OSError):
                    folder.rmdir()
            return not self.path.exists()

        eventually(removed)
