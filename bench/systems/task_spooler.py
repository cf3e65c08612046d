"""task-spooler, with a slot for each GPU. It neither confines jobs nor stores its queue."""

import shutil
from contextlib import ExitStack

from rig import Command, eventually, require

from systems.system import GPUS, System

_TSP = shutil.which("tsp") or "tsp"


class TaskSpooler(System):
    name = "task-spooler"
    needs = ("tsp",)
    # Each waiting job is a connected process, and the server accepts about a thousand.
    holds_long_queue = False

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.environment |= {"TS_SOCKET": str(self.folder / "tsp.sock"), "TMPDIR": str(self.folder)}
        # The first command starts the server. Waiting jobs exit when it is gone.
        with self.cgroup.entered():
            self.time([[_TSP, "-S", str(GPUS)]])

    @property
    def daemon_pid(self) -> int:
        (server,) = self.cgroup.pids()
        return server

    def run_command(self, job: Command) -> Command:
        return [_TSP, "-f", "-n", *job]

    def submit_command(self, job: Command, gpus: int = 1) -> Command:
        return [_TSP, "-N", str(gpus), *job]

    def cancel_command(self, job_id: str) -> Command:
        return [_TSP, "-r", job_id]

    def list_command(self) -> Command:
        return [_TSP, "-l"]

    def _jobs(self) -> list[list[str]]:
        return [line.split() for line in self.output_of(self.list_command()).splitlines()[1:]]

    def await_success(self) -> None:
        eventually(lambda: all(state == "finished" for _, state, *_ in self._jobs()))
        require(all(status == "0" for _, _, _, status, *_ in self._jobs()), "a job of task-spooler failed")
        # The server walks its finished jobs on every change, so keeping them would slow the next round.
        self.time([[_TSP, "-C"]])
