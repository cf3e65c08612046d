"""A one-node Slurm, tuned for short jobs, that confines each job to its GPUs."""

import itertools
import os
import shlex
import shutil
import socket
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from cgroups import Cgroup, has_hierarchy
from rig import STANDIN_MAJOR, BenchError, Command, eventually, make_node, require

from systems.private_network import enter_private_network
from systems.system import GPUS, System

_SLURM_CONF = """\
ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes={gres_types}
MaxJobCount=100000
SlurmdParameters=config_overrides

# By default Slurm schedules batch jobs every few seconds. With an epilog, each job's end prompts a pass.
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
Epilog=/bin/true

NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 {hardware}
PartitionName=all Nodes=node Default=YES
"""

_VERSION_1_CONTROLLERS = ("devices", "freezer")
_ports = itertools.count(6817)


def _tool(name: str) -> str:
    return shutil.which(name) or name


class Node(NamedTuple):
    gres_conf: str
    gres_types: str
    hardware: str  # for its line in slurm.conf
    environment: Mapping[str, str] = {}


class Slurm(System):
    name = "slurm"
    needs = ("munged", "slurmctld", "slurmd", "srun", "ip")
    is_slow = True

    def __init__(self, cleanup: ExitStack, node: Node | None = None) -> None:
        """With no `node`, it makes stand-in GPUs of its own."""
        super().__init__(cleanup)
        enter_private_network()
        self.log = self.folder / "daemons.log"
        self._controllers = _VERSION_1_CONTROLLERS if has_hierarchy("devices") else ()
        gpus = [] if node else [make_node(self.folder / f"gpu{i}", STANDIN_MAJOR, i) for i in range(GPUS)]
        self._configure(
            node
            or Node(f"Name=gpu File={self.folder}/gpu[0-{GPUS - 1}]\n", "gpu", f"CPUs=16 Gres=gpu:{GPUS}")
        )
        try:
            self._start_munge()
            self._controller = self._start_daemon([_tool("slurmctld"), "-D"])
            self._start_node()
            eventually(lambda: self.output_of([_tool("sinfo"), "-h", "-o", "%T"]).strip() == "idle")
            if gpus:
                self.check_confinement(gpus)
        except (AssertionError, BenchError) as error:
            raise BenchError(f"Slurm did not start: {error}\n{self.log.read_text()}") from error

    def _configure(self, node: Node) -> None:
        plugin = (
            "CgroupPlugin=cgroup/v1" if self._controllers else "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes"
        )
        (self.folder / "cgroup.conf").write_text(f"{plugin}\nConstrainDevices=yes\n")
        (self.folder / "gres.conf").write_text(node.gres_conf)
        (self.folder / "slurm.conf").write_text(
            _SLURM_CONF.format(
                host=socket.gethostname().partition(".")[0],
                controller_port=next(_ports),
                node_port=next(_ports),
                folder=self.folder,
                gres_types=node.gres_types,
                hardware=node.hardware,
            )
        )
        for name in ("state", "spool"):
            (self.folder / name).mkdir()
        self.environment |= {**node.environment, "SLURM_CONF": str(self.folder / "slurm.conf")}

    def _start_daemon(self, command: Command) -> subprocess.Popen[bytes]:
        with self.log.open("a") as log, self.cgroup.entered():
            daemon = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.cleanup.callback(daemon.wait)
        self.cleanup.callback(daemon.kill)
        return daemon

    def _start_munge(self) -> None:
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={self.folder}/munge.{suffix}" for option, suffix in files.items()]
        # Without --force it insists on a socket that every user can reach.
        self._start_daemon([_tool("munged"), "--foreground", "--force", *paths])
        eventually((self.folder / "munge.sock").exists)

    def _start_node(self) -> None:
        """slurmd builds its cgroups at the root of each hierarchy, so it is shown ours as the root."""
        root = "/sys/fs/cgroup"
        steps = [f"mount -t tmpfs none {root}"]
        if self._controllers:
            for name in self._controllers:
                steps += [f"mkdir {root}/{name}", f"mount -t cgroup -o {name} none {root}/{name}"]
        else:
            steps += [f"mount -t cgroup2 none {root}", f"mkdir {root}/system.slice"]
        steps.append(f"exec {_tool('slurmd')} -D -N node")
        with ExitStack() as inside:
            for name in self._controllers:
                inside.enter_context(self.cleanup.enter_context(closing(Cgroup(name))).entered())
            self._start_daemon(["unshare", "--mount", "--cgroup", "sh", "-ec", "\n".join(steps)])

    @property
    def daemon_pid(self) -> int:
        return self._controller.pid

    def run_command(self, job: Command) -> Command:
        return [_tool("srun"), "--quiet", "--gres=gpu:1", *job]

    def submit_command(self, job: Command, gpus: int = 1) -> Command:
        return [_tool("sbatch"), "--parsable", f"--gres=gpu:{gpus}", f"--wrap=exec {shlex.join(job)}"]

    def cancel_command(self, job_id: str) -> Command:
        return [_tool("scancel"), job_id]

    def list_command(self) -> Command:
        return [_tool("squeue")]

    def await_success(self) -> None:
        eventually(lambda: not self.output_of([*self.list_command(), "-h"]), timeout=60)
        states = set(self.output_of([*self.list_command(), "-h", "-t", "all", "-o", "%T"]).split())
        require(states == {"COMPLETED"}, f"jobs of Slurm ended as {states}")
