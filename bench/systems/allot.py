"""allot as installed, with durability and isolation on."""

from contextlib import ExitStack

from rig import BUILD, Command, Machine

from systems.system import GPUS, System


class Allot(System):
    name = "allot"

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.machine = Machine(BUILD / "stage", self.folder)
        self.write_config()
        self.environment["ALLOT_SOCKET"] = str(self.machine.socket)
        cleanup.callback(self.machine.close)
        with self.cgroup.entered():
            self.machine.start()
        self.check_confinement(self.machine.nodes)

    def write_config(self) -> None:
        self.machine.configure(GPUS)

    @property
    def daemon_pid(self) -> int:
        return int(self.machine.daemon.pid)

    def command(self, *words: str) -> Command:
        return [str(self.machine.prefix / "bin/allot"), *words]

    def run_command(self, job: Command) -> Command:
        return self.command("run", "-g", "1", "--", *job)

    def submit_command(self, job: Command, gpus: int = 1) -> Command:
        return self.command("submit", "-g", str(gpus), "--", *job)

    def cancel_command(self, job_id: str) -> Command:
        return self.command("cancel", job_id)

    def list_command(self) -> Command:
        return self.command("ps")

    def await_success(self) -> None:
        self.time([self.command("wait", "--all")])
