"""A place to run jobs in, and everything that must be undone afterwards."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from cgroups import Cgroup
from environment import LOGIN_ENVIRONMENT
from rig import Command
from stamps import Stamps
from timing import Timing, run_timer, time_commands


class Scratch:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        # /tmp is often in memory, where a sync costs nothing, or mounted nodev.
        folder = tempfile.TemporaryDirectory(prefix="allot-bench-", dir="/var/tmp")
        self.folder = Path(cleanup.enter_context(folder))
        self.cgroup = cleanup.enter_context(closing(Cgroup()))
        self.stamps = cleanup.enter_context(closing(Stamps()))
        self.environment = LOGIN_ENVIRONMENT | {"PWD": str(self.folder)}

    def time(self, commands: Sequence[Command]) -> Timing:
        """Runs the commands in turn. All must succeed."""
        return time_commands(commands, self.environment, self.folder)

    def run_timer(self, timer: Command) -> Timing:
        return run_timer(timer, self.environment, self.folder)

    def output_of(self, command: Command) -> str:
        return self.time([command]).output
