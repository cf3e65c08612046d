"""An unmodified ResourceManager and NodeManagers, on loopback, that run shell commands. It needs root."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

from harness import SYSTEM_PATH, cgroup_of, eventually
from releases import fetch_jars
from yarn_node import NODE_MANAGER_UID

HERE = Path(__file__).parent
JAVA_HOME = Path(shutil.which("java") or "/usr/bin/java").resolve().parents[1]
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 180

SERVER = "org.apache.hadoop.yarn.server"
SCHEDULER = "yarn.scheduler.capacity"
EXECUTOR = "yarn.nodemanager.linux-container-executor"
LIGHT_JVM = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
JVM_NEEDS = [
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--enable-native-access=ALL-UNNAMED",
]

LOG_SETTINGS = """\
log4j.rootLogger=INFO,stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.Target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=%d{ABSOLUTE} %p %c{1}: %m%n
"""
QUEUES = {
    f"{SCHEDULER}.resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    f"{SCHEDULER}.maximum-am-resource-percent": 1,
    f"{SCHEDULER}.root.queues": "default",
    f"{SCHEDULER}.root.default.capacity": 100,
}
COMMON_SETTINGS = {
    "yarn.resourcemanager.hostname": LOOPBACK,
    "yarn.resourcemanager.bind-host": LOOPBACK,
    "yarn.resourcemanager.connect.retry-interval.ms": 200,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.client.nodemanager-connect.retry-interval-ms": 200,
    "yarn.client.application-client-protocol.poll-interval-ms": 20,
    "yarn.scheduler.minimum-allocation-mb": 16,
    "yarn.nodemanager.hostname": LOOPBACK,
    "yarn.nodemanager.bind-host": LOOPBACK,
    "yarn.nodemanager.resource.memory-mb": 4096,
    "yarn.nodemanager.resource.cpu-vcores": 16,
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    "yarn.nodemanager.container-localizer.java.opts": " ".join(LIGHT_JVM + JVM_NEEDS),
    "yarn.nodemanager.recovery.enabled": "true",
    # Or a NodeManager that is stopped politely kills its containers.
    "yarn.nodemanager.recovery.supervised": "true",
}


class Hadoop:
    """One release's jars and the client, in a folder that every user can reach, as Maven's is not."""

    def __init__(self, version, folder):
        self.version = version
        self.classpath = [shutil.copy(jar, folder) for jar in fetch_jars(version)]
        self.compile(folder / "client", HERE / "Client.java")
        self.classpath.append(str(folder / "client"))

    def compile(self, folder, *sources):
        options = ["-J-XX:TieredStopAtLevel=1", "-nowarn", "-cp", ":".join(self.classpath)]
        subprocess.run(["javac", *options, "-d", folder, *sources], check=True)


def write_site(path, settings):
    entry = "<property><name>{}</name><value>{}</value></property>\n"
    entries = "".join(entry.format(name, escape(str(value))) for name, value in settings.items())
    path.write_text(f"<configuration>\n{entries}</configuration>\n")


class Jvm:
    """One of the cluster's programs, with its own folder for settings, files and its log."""

    def __init__(self, cluster, name, main, settings, uid=0, classpath=()):
        self.cluster, self.main, self.uid = cluster, main, uid
        self.dir = cluster.dir / name
        self.log = self.dir / "log"
        self.classpath = [self.dir, *cluster.hadoop.classpath, *classpath]
        self.env = {"PATH": SYSTEM_PATH, "HADOOP_HOME": self.dir, "JAVA_HOME": JAVA_HOME}
        self.settings, self.process = cluster.settings | settings, None

        self.dir.mkdir()
        os.chown(self.dir, uid, uid)
        (self.dir / "log4j.properties").write_text(LOG_SETTINGS)
        write_site(self.dir / "core-site.xml", {"fs.defaultFS": "file:///", "hadoop.tmp.dir": self.dir})
        self.configure({})
        write_site(self.dir / "capacity-scheduler.xml", QUEUES)
        write_site(self.dir / "resource-types.xml", cluster.resource_types)

    def configure(self, changes):
        """For its next start."""
        write_site(self.dir / "yarn-site.xml", self.settings | changes)

    def start(self, *arguments, **pipes):
        # Java cannot log in as a user with no name, so it gets its own view of /etc/passwd.
        enter = f"echo $$ > {self.cluster.cgroup}/cgroup.procs && mount --bind ../passwd /etc/passwd"
        launcher = ["unshare", "--mount", "sh", "-c", f'{enter} && exec "$@"', "-"]
        launcher += ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        java = [shutil.which("java"), *self.cluster.jvm_options, *JVM_NEEDS, f"-Djava.io.tmpdir={self.dir}"]
        java.append(f"-Duser.home={self.dir}")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*launcher, "nice", f"-n{self.cluster.niceness}", *java, self.main, *arguments],
                env=self.env | {"CLASSPATH": ":".join(map(str, self.classpath))},
                cwd=self.dir,
                text=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | pipes,
            )

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(PATIENCE_SECONDS)

    def check(self):
        assert self.process.poll() is None, f"{self.dir.name} has ended:\n{self.log.read_text()[-6000:]}"


class NodeManager(Jvm):
    def __init__(self, cluster, name, settings, classpath):
        self.port, self.web_port = cluster.free_port(), cluster.free_port()
        self.local_dir, self.log_dir = cluster.dir / name / "local", cluster.dir / name / "logs"
        own = {
            "address": f"{LOOPBACK}:{self.port}",
            "webapp.address": f"{LOOPBACK}:{self.web_port}",
            "localizer.address": f"{LOOPBACK}:{cluster.free_port()}",
            "local-dirs": self.local_dir,
            "log-dirs": self.log_dir,
        }
        settings = {f"yarn.nodemanager.{key}": value for key, value in own.items()} | settings
        main = f"{SERVER}.nodemanager.NodeManager"
        super().__init__(cluster, name, main, settings, NODE_MANAGER_UID, classpath)

    def registrations(self):
        return self.log.read_text().count("Registered with ResourceManager")

    def restart(self, how=signal.SIGKILL, meanwhile=lambda: None):
        before = self.registrations()
        self.stop(how)
        meanwhile()
        self.start()
        self.cluster.until(lambda: self.registrations() > before)


class Application:
    def __init__(self, cluster, order):
        self.cluster, self.count = cluster, order["count"]
        self.id = cluster.ask("submit", **order)

    def status(self):
        """`submitted` is the date in seconds. `containers` has, by id, each one's NodeManager's `port`, and
        in the end its `exit_code` and `diagnostics`."""
        status = self.cluster.ask("status", application=self.id)
        assert not status["failure"], status["failure"]
        return status

    def placed(self):
        """Waits until NodeManagers have accepted all the containers, which may not be running yet."""
        self.cluster.until(lambda: len(self.status()["containers"]) == self.count)
        return self.status()["containers"]

    def wait(self):
        self.cluster.until(lambda: self.status()["is_over"])
        return self.status()["containers"]

    def kill(self):
        self.cluster.ask("kill", application=self.id)


class Cluster:
    """Add nodes, start it, and close it whatever happens. `folder` must be open to every user."""

    def __init__(self, hadoop, folder, resources=(), settings=None, jvm_options=LIGHT_JVM, niceness=5):
        self.hadoop, self.dir, self.jvm_options, self.niceness = hadoop, folder, jvm_options, niceness
        self.resource_types = {"yarn.resource-types": ",".join(resources)}
        self.cgroup = cgroup_of(os.getpid()) / f"yarn-{folder.name}"
        self.reserved_ports, self.nodes = [], []

        services = ["", "scheduler.", "resource-tracker.", "admin.", "webapp."]
        addresses = {f"yarn.resourcemanager.{s}address": f"{LOOPBACK}:{self.free_port()}" for s in services}
        self.settings = COMMON_SETTINGS | addresses | (settings or {})
        account = f"yarn-test:x:{NODE_MANAGER_UID}:{NODE_MANAGER_UID}::/:/bin/sh\n"
        (folder / "passwd").write_text(Path("/etc/passwd").read_text() + account)
        self.manager = Jvm(self, "rm", f"{SERVER}.resourcemanager.ResourceManager", {})
        self.client = Jvm(self, "client", "Client", {})

    def free_port(self):
        """Bound but not listening, a port is given to nobody else, yet Hadoop can still listen on it."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        self.reserved_ports.append(holder)
        return holder.getsockname()[1]

    def add_node(self, settings=None, classpath=()):
        self.nodes.append(NodeManager(self, f"nm{len(self.nodes)}", settings or {}, classpath))
        return self.nodes[-1]

    def jvms(self):
        return [self.manager, *self.nodes, self.client]

    def start(self):
        self.cgroup.mkdir()
        for server in (self.manager, *self.nodes):
            server.start()
        self.client.start(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.until(lambda: all(node.registrations() for node in self.nodes))
        self.until(lambda: len(self.capacities()) == len(self.nodes))
        return self

    def until(self, condition):
        """As `eventually`, but gives up at once if a JVM ends."""

        def checked():
            for jvm in self.jvms():
                jvm.check()
            return condition()

        return eventually(checked, PATIENCE_SECONDS)

    def ask(self, verb, **order):
        print(json.dumps({"do": verb} | order, default=str), file=self.client.process.stdin, flush=True)
        reply = self.client.process.stdout.readline()
        assert reply, self.client.log.read_text()[-6000:]
        return json.loads(reply)

    def capacities(self):
        """What each NodeManager offers, by its port."""
        return {int(port): amounts for port, amounts in self.ask("nodes").items()}

    def submit(self, script, resources=None, count=1, env=None, files=(), visibility="APPLICATION"):
        """Runs `script` in `count` containers, with `files` localized into each one's directory."""
        # YARN pastes the command between double quotes, where a shell would expand it once too often.
        quoted = "".join(f"\\{c}" if c in '\\"$`' else c for c in f"exec sh -c {shlex.quote(script)}")
        resources = {"memory-mb": 64, "vcores": 1} | (resources or {})
        order = {"command": quoted, "resources": resources, "count": count, "env": env or {}}
        return Application(self, order | {"files": files, "visibility": visibility})

    def close(self):
        """Ends all that descends from the JVMs. A container that allotd started is allotd's to end."""
        started = [jvm.process for jvm in self.jvms() if jvm.process]
        for process in started:
            process.kill()
        if self.cgroup.exists():
            (self.cgroup / "cgroup.kill").write_text("1")
            eventually(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text())
            for folder, _, _ in os.walk(self.cgroup, topdown=False):
                os.rmdir(folder)
        for process in started:
            process.communicate()
        for holder in self.reserved_ports:
            holder.close()
