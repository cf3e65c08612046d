"""Unmodified Hadoop, with no allot in it: a whole cluster, and the NodeManager's device manager alone."""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from shlex import join

from rig import require
from scratch import Scratch
from timing import Span

from systems.system import GPUS, pss_mib

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/yarn"))

from cluster import Cluster  # type: ignore[import-not-found]
from cluster import Hadoop as Release
from releases import VERSIONS, fetch_jars  # type: ignore[import-not-found]

_GPU = "yarn.io/gpu"
_POLL_MSEC = 10


def _require_java() -> None:
    require(shutil.which("javac") and shutil.which("mvn"), "Hadoop needs Java 25 and Maven 3.10 on the PATH")


class Yarn(Scratch):
    """A ResourceManager and one NodeManager, which counts its GPUs and isolates nothing."""

    def __init__(self, cleanup: ExitStack, heartbeat_msec: int) -> None:
        _require_java()
        super().__init__(cleanup)
        settings = {
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": heartbeat_msec,
            "yarn.client.application-client-protocol.poll-interval-ms": _POLL_MSEC,
            "allot.test.poll-ms": _POLL_MSEC,
        }
        (self.folder / "jars").mkdir()
        release = Release(VERSIONS[0], self.folder / "jars")
        self._cluster = Cluster(release, self.folder, [_GPU], settings, niceness=0)
        cleanup.callback(self._cluster.close)
        # As root, so that its containers can reach the stamps.
        self._cluster.add_node({f"yarn.nodemanager.resource-type.{_GPU}": GPUS}).uid = 0
        self._cluster.start()

    def run_jobs(self, count: int) -> tuple[int, list[Span]]:
        """As one application. Gives the time of its submission too."""
        submitted_nsec = time.monotonic_ns()
        application = self._cluster.submit(f"exec {join(self.stamps.job())}", {_GPU: 1}, count)
        jobs = self.stamps.take(count)
        for container in application.wait().values():
            require(container["exit_code"] == 0, f"a container failed: {container}")
        return submitted_nsec, jobs

    def total_pss_mib(self) -> float:
        return pss_mib(jvm.process.pid for jvm in (self._cluster.manager, *self._cluster.nodes))


class DeviceMappingManager(Scratch):
    def __init__(self, cleanup: ExitStack) -> None:
        _require_java()
        super().__init__(cleanup)
        classpath = ":".join([*fetch_jars(VERSIONS[0]), str(self.folder)])
        source = Path(__file__).parents[1] / "programs/TimeAssignment.java"
        subprocess.run(["javac", "-nowarn", "-cp", classpath, "-d", self.folder, source], check=True)

        main = "org.apache.hadoop.yarn.server.nodemanager.recovery.TimeAssignment"
        java = ["java", f"-Djava.io.tmpdir={self.folder}", "-cp", classpath, main, str(self.folder / "state")]
        with (self.folder / "log").open("w") as log, self.cgroup.entered():
            jvm = subprocess.Popen(java, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True)
        self._jvm = cleanup.enter_context(jvm)

    def per_second(self, callers: int, count: int, is_synced: bool) -> float:
        assert self._jvm.stdin and self._jvm.stdout
        print("synced" if is_synced else "unsynced", callers, count, file=self._jvm.stdin, flush=True)
        nsec = self._jvm.stdout.readline()
        require(nsec, f"Hadoop's device manager failed:\n{(self.folder / 'log').read_text()[-2000:]}")
        return 1e9 * (count - count % callers) / int(nsec)
