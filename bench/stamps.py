"""The jobs' own record of when they ran, which relies on nothing that the system under test reports."""

import os
import tempfile
from pathlib import Path

from rig import Command, eventually, require
from timing import Span, parse_spans, program


class Stamps:
    def __init__(self) -> None:
        # In memory, so that the jobs add nothing to what a system's next sync must write.
        self._fd, name = tempfile.mkstemp(dir="/dev/shm")
        os.unlink(name)
        self._path = Path(f"/proc/{os.getpid()}/fd/{self._fd}")

    def close(self) -> None:
        os.close(self._fd)

    def job(self, sleep_msec: int = 0) -> Command:
        return [program("stamp"), str(self._path), str(sleep_msec * 1000)]

    def take(self, count: int) -> list[Span]:
        """Waits until exactly that many jobs have run since the last call, and gives them in order."""
        eventually(lambda: self._path.read_bytes().count(b"\n") >= count, timeout=120)
        spans = sorted(parse_spans(self._path.read_text()))
        require(len(spans) == count, f"{len(spans)} jobs ran, but {count} were asked for")
        os.ftruncate(self._fd, 0)
        return spans
