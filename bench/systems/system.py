"""What the measures need of a job system."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from rig import Command, eventually, require
from scratch import Scratch
from timing import program

GPUS = 8


class System(Scratch, ABC):
    """One throwaway instance, which runs from its construction until its cleanup."""

    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    holds_long_queue: ClassVar[bool] = True
    is_slow: ClassVar[bool] = False

    @property
    @abstractmethod
    def daemon_pid(self) -> int:
        """The process that holds the queue."""

    @abstractmethod
    def run_command(self, job: Command) -> Command:
        """Runs a job on one GPU and the caller's descriptors, and exits with its status."""

    @abstractmethod
    def submit_command(self, job: Command, gpus: int = 1) -> Command:
        """Queues a job whose output is kept in a file, and prints its id."""

    @abstractmethod
    def cancel_command(self, job_id: str) -> Command: ...

    @abstractmethod
    def list_command(self) -> Command: ...

    @abstractmethod
    def await_success(self) -> None:
        """Waits until the system is idle, and checks that by its own account every job succeeded."""

    def check_confinement(self, nodes: list[Path]) -> None:
        probe = ["/bin/sh", "-c", '"$0" "$1"/gpu*', program("can-open"), str(nodes[0].parent)]
        opened = self.output_of(self.run_command(probe)).strip()
        require(opened in [node.name for node in nodes], f"a one-GPU job of {self.name} could open: {opened}")

    @contextmanager
    def all_gpus_held(self) -> Iterator[None]:
        """Jobs submitted meanwhile must wait."""
        gate = self.folder / "gate"
        os.mkfifo(gate)

        def open_once_read() -> int | None:
            with suppress(OSError):
                return os.open(gate, os.O_WRONLY | os.O_NONBLOCK)
            return None

        self.time([self.submit_command(["/bin/cat", str(gate)], GPUS)])
        writer = eventually(open_once_read)
        gate.unlink()
        try:
            yield
        finally:
            os.close(writer)

    def daemon_rss_mib(self) -> float:
        return _memory_mib(self.daemon_pid, "Rss")

    def total_pss_mib(self) -> float:
        # Under systemd, allot moves its children out of our cgroup, to a scope of their own.
        return pss_mib(self.cgroup.pids() | _descendants(self.daemon_pid))


def pss_mib(pids: Iterable[int]) -> float:
    return sum(_memory_mib(pid, "Pss") for pid in pids)


def _descendants(pid: int) -> set[int]:
    children: set[int] = set()
    with suppress(FileNotFoundError, ProcessLookupError):
        children = set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return children.union(*map(_descendants, children))


def _memory_mib(pid: int, field: str) -> float:
    with suppress(FileNotFoundError, ProcessLookupError):
        if found := re.search(rf"^{field}: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M):
            return int(found[1]) / 1024
    return 0
