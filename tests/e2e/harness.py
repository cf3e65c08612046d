"""Drives the installed programs as a user would: one throwaway daemon, on stand-in device nodes."""

import json
import os
import re
import signal
import stat
import subprocess
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ALLOT_BUILD", REPO / "build/release")).resolve()
SHARED_DATA = REPO.parent / "shared/data"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

# Reserved for local use, so no driver answers: opening gives ENXIO if the filter allows it, else EPERM.
STANDIN_MAJOR = 120

# Ids with no account behind them are enough, since the daemon goes by number.
ALICE, BOB = 61001, 61002

# A shell command that never ends, in short steps so that traps run promptly.
IDLE = "while :; do sleep 0.02; done"


def eventually(condition, timeout=20.0):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def make_node(path, major, minor):
    os.mknod(path, stat.S_IFCHR, os.makedev(major, minor))
    os.chmod(path, 0o666)
    return path


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def as_user(uid, groups=()):
    """Arguments for subprocess that run a program as another user."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": list(groups)}


def cgroup_of(pid, controller=""):
    """The process's cgroup in the hierarchy that has the controller; v2 unless a v1 one does."""
    lines = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    is_v1 = controller and controller in paths
    for mount in map(str.split, Path("/proc/self/mountinfo").read_text().splitlines()):
        kind, options = mount[-3], mount[-1].split(",")
        if (kind == "cgroup" and controller in options) if is_v1 else kind == "cgroup2":
            return Path(mount[4]) / Path(paths[controller if is_v1 else ""]).relative_to(mount[3])
    raise LookupError(f"no mounted hierarchy has '{controller}'")


def cpu_quota(pid):
    """How many CPUs' worth of time the process's own cgroup allows, or None for no limit."""
    cgroup = cgroup_of(pid, "cpu")
    files = ["cpu.max"] if (cgroup / "cpu.max").exists() else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    quota, period = " ".join((cgroup / name).read_text() for name in files).split()
    return None if quota in ("max", "-1") else int(quota) / int(period)


def use_memory(mib):
    """A shell command that touches this much memory, and ends."""
    return f"dd if=/dev/zero of=/dev/null bs={mib}M count=1 iflag=fullblock status=none"


def note_pid(name):
    """A shell command after which `Machine.pid_of(NAME)` returns."""
    return f"echo $$ > {name}.new; mv {name}.new {name}.pid"


def until_exists(path):
    """A shell command that waits for a file."""
    return f"until [ -e {path} ]; do sleep 0.02; done"


def escapee(name, prelude=":"):
    """A shell command that leaves an orphan in its own session, deaf to TERM, with its pid in NAME.pid."""
    script = f'trap "" TERM HUP; {prelude}; {note_pid(name)}; exec sleep 600'
    return f"(setsid sh -c '{script}' &); " + until_exists(f"{name}.pid")


class Machine:
    """A scratch folder that anyone may write to, and the daemon that serves it."""

    def __init__(self, prefix, folder):
        self.prefix = prefix
        self.dir = folder
        self.state = folder / "state"
        self.socket = folder / "allot.sock"
        self.config = folder / "config.yaml"
        self.log = folder / "daemon.log"
        self.daemon = None
        self.daemon_uid = None
        self.daemon_env = {}
        self.nodes = []
        self.clients = []
        self.env = {
            "PATH": f"{prefix}/bin:{prefix}/sbin:{prefix}/tools:{SYSTEM_PATH}",
            "ALLOT_SOCKET": str(self.socket),
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ASAN_OPTIONS": f"log_path={folder}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={folder}/sanitizer:print_stacktrace=1",
        }

    def configure(self, gpus=4, extra="resources: {vcores: 16}\n"):
        """Real nodes gpu0, gpu1, ... as root; devices of the same names with no node otherwise."""
        if os.geteuid() == 0:
            (self.dir / "dev").mkdir(exist_ok=True)
            self.nodes = [make_node(self.dir / f"dev/gpu{i}", STANDIN_MAJOR, i) for i in range(gpus)]
            devices = f"nodes: [{', '.join(map(str, self.nodes))}]"
        else:
            devices = f"count: {gpus}"
        self.config.write_text(f"devices:\n  - plugin: static\n    resource: gpu\n    {devices}\n{extra}")
        return self

    def start(self, **options):
        """Starts or restarts the daemon, and returns when it answers."""
        config = ["--config", self.config] if self.config.exists() else []
        with self.log.open("a") as log:
            self.daemon = subprocess.Popen(
                [self.prefix / "sbin/allotd", *config, "--state", self.state, "--socket", self.socket],
                env=self.env | self.daemon_env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **as_user(self.daemon_uid),
                **options,
            )

        def answers():
            assert self.daemon.poll() is None, self.log.read_text()
            return self.allot("info", user=self.daemon_uid, check=None).returncode == 0

        eventually(answers)
        return self

    def stop(self, how=signal.SIGTERM):
        self.daemon.send_signal(how)
        return self.daemon.wait(30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def _options(self, user, groups, env, options):
        return (
            {"env": self.env | (env or {}), "cwd": self.dir, "text": True} | as_user(user, groups) | options
        )

    def run(self, *argv, check=0, user=None, groups=(), env=None, **options):
        """Runs a program to its end. `check` is the exit status that it must have, or None for any."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("timeout", 60)
        words = [word if isinstance(word, bytes) else str(word) for word in argv]
        result = subprocess.run(words, capture_output=True, **self._options(user, groups, env, options))
        assert check is None or result.returncode == check, result
        return result

    def allot(self, *args, **options):
        return self.run("allot", *args, **options)

    def refusal(self, *args, **options):
        """What allot says when it refuses a command, as it must."""
        result = self.allot(*args, check=125, **options)
        assert result.stdout == "", result
        return result.stderr

    def spawn(self, *argv, user=None, groups=(), env=None, **options):
        """Starts a program in the background, with pipes; it is killed when the test ends."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        client = subprocess.Popen(
            [str(word) for word in argv], **self._options(user, groups, env, pipes | options)
        )
        self.clients.append(client)
        return client

    def json(self, *args, **options):
        return json.loads(self.allot(*args, "--json", **options).stdout)

    def submit(self, script, *flags, **options):
        return int(self.allot("submit", *flags, "--", "sh", "-c", script, **options).stdout)

    def show(self, job, **options):
        return self.json("show", job, **options)

    def devices(self):
        return {device["id"]: device for device in self.json("devices")}

    def in_use(self):
        return {resource["name"]: resource["used"] for resource in self.json("info")["resources"]}

    def states(self, *jobs):
        """The jobs' states at one instant."""
        found = {job["id"]: job["state"] for job in self.json("ps", "--all")}
        return [found[job] for job in jobs]

    def await_job(self, job):
        """Waits until a client in the background has made the job with this id."""
        eventually(lambda: self.allot("show", job, check=None).returncode == 0)

    def await_state(self, job, state):
        return eventually(lambda: (shown := self.show(job))["state"] == state and shown)

    def hold(self, name, *flags, then="", **options):
        """Submits a job that notes its pid in NAME.pid, and runs until `let_go(NAME)`."""
        return self.submit(f"{note_pid(name)}; {until_exists(f'{name}.go')}; {then}", *flags, **options)

    def pid_of(self, name):
        """Waits until the held job has really started."""
        eventually((self.dir / f"{name}.pid").exists)
        return int((self.dir / f"{name}.pid").read_text())

    def let_go(self, name):
        (self.dir / f"{name}.go").touch()

    def close(self):
        for client in self.clients:
            client.kill()
            client.wait()
        status = self.stop() if self.daemon and self.daemon.poll() is None else 0
        if (self.state / "allot.db").exists():
            self.run("allotd", "--teardown", "--force", "--state", self.state, user=self.daemon_uid)
        reports = "".join(path.read_text() for path in self.dir.glob("sanitizer.*"))
        # All that the leak checker says when a process is killed in the middle of its last check.
        assert not re.sub(r"==\d+==Unable to get registers from thread \d+\.\n", "", reports), reports
        assert status == 0, self.log.read_text()
