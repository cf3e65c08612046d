"""Builds and runs the C programs that take the times, so that Python's own overhead stays out of them."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rig import BUILD, Command, require

_PROGRAMS = BUILD / "bench"


class Span(NamedTuple):
    start_nsec: int
    end_nsec: int

    @property
    def msec(self) -> float:
        return (self.end_nsec - self.start_nsec) / 1e6


class Timing(NamedTuple):
    spans: list[Span]
    output: str

    @property
    def msec(self) -> list[float]:
        return [span.msec for span in self.spans]


def build_programs() -> None:
    steps = [["ninja", "-C", _PROGRAMS]]
    if not (_PROGRAMS / "build.ninja").exists():
        find_allot = f"--pkg-config-path={BUILD}/stage/lib/pkgconfig"
        steps.insert(0, ["meson", "setup", find_allot, _PROGRAMS, Path(__file__).parent / "programs"])
    for step in steps:
        result = subprocess.run(step, capture_output=True, text=True)
        require(result.returncode == 0, f"cannot build the timing programs:\n{result.stdout}{result.stderr}")


def program(name: str) -> str:
    return str(_PROGRAMS / name)


def output_of(command: Command) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    require(result.returncode == 0, f"{command[0]} failed: {result.stderr}")
    return result.stdout


def parse_spans(text: str) -> list[Span]:
    return [Span(*map(int, line.split())) for line in text.splitlines()]


def run_timer(timer: Command, environment: Mapping[str, str], folder: Path, script: str = "") -> Timing:
    # Files, not pipes: a reader woken by each line would compete with what is being timed.
    with (
        tempfile.TemporaryFile("w+") as commands,
        tempfile.TemporaryFile("w+") as spans,
        tempfile.TemporaryFile("a+") as output,
    ):
        commands.write(script)
        commands.seek(0)
        status = subprocess.call(
            timer, env=environment, cwd=folder, stdin=commands, stdout=spans, stderr=output, timeout=600
        )
        spans.seek(0)
        output.seek(0)
        timing = Timing(parse_spans(spans.read()), output.read())
    require(status == 0, timing.output[-2000:])
    return timing


def time_commands(commands: Sequence[Command], environment: Mapping[str, str], folder: Path) -> Timing:
    script = "".join("\t".join(command) + "\n" for command in commands)
    return run_timer([program("time-commands")], environment, folder, script)
