"""Kills the daemon between every two steps of a job's life.

A step is a system call that can change something outside the daemon. Each life below is lived once with the
daemon killed before its first step, once before its second, and so on until it is lived unharmed. It is
written as a user sees it, who never learns of the crash. It waits on files and blocking calls alone, because
polling the daemon would add steps.
"""

import contextlib
import os
import pty
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from harness import cgroup_of, eventually
from programs import await_lease, start_holder
from scripted import ScriptedPlugin, configure_plugins

pytestmark = pytest.mark.root

# A plugin that answers at once shares its caller's commit, which hides the states in between.
SLOWLY = "pause 5"

# The lock lasts as long as any process of the job does, however that ends.
JOB = """
exec 9>> "$ALLOT_DEVICES.lock"
flock -n 9 || echo "$0 found $ALLOT_DEVICES in use" >> overlaps
echo "output of $0$FROM_PLUGIN"
echo "$ALLOT_JOB_ID" >> "$0.starts"
until [ -e "$0.go" ]; do sleep 0.005; done
can-open ../dev/* > "$0.opened"
exit "$1"
"""


@pytest.fixture
def cgroup(bare):
    """A cgroup that everything the test starts is born in, so that whatever is left behind can be found."""
    home = cgroup_of(os.getpid())
    own = home / bare.dir.name
    own.mkdir()
    (own / "cgroup.procs").write_text("0")
    yield own
    (home / "cgroup.procs").write_text("0")
    try:
        bare.close()
    finally:
        (own / "cgroup.kill").write_text("1")
        eventually(lambda: "populated 0" in (own / "cgroup.events").read_text())
        for folder, _, _ in os.walk(own, topdown=False):
            os.rmdir(folder)


class Life:
    """One attempt at a scenario, in a folder of its own, and the jobs that it was promised."""

    def __init__(self, machine, step):
        self.machine = machine
        self.step = step
        self.dir = machine.dir / f"life-{step}"
        self.dir.mkdir()
        self.ids = []
        self.verdict = None

    def attach_killer(self, pid):
        killer = self.machine.spawn("kill-at-call", self.step, pid)
        assert killer.stdout.readline() == "attached\n", killer.stderr.read()
        return killer

    @contextlib.contextmanager
    def endangered(self, killer=None):
        """Within this the daemon is killed at the chosen step, and restarted as a service manager would."""
        killer = killer or self.attach_killer(self.machine.daemon.pid)

        def restart_if_killed():
            self.verdict = killer.stdout.read().strip()
            if self.verdict:
                assert self.machine.daemon.wait(30) == -signal.SIGKILL
                self.machine.start()

        with ThreadPoolExecutor(1) as pool:
            restarting = pool.submit(restart_if_killed)
            try:
                yield
            finally:
                killer.terminate()
                restarting.result()

    def allot(self, *args, check=0):
        """Only a command that found no daemon at all is repeated; one that reached it must ride through."""

        def attempt():
            result = self.machine.allot(*args, check=None, cwd=self.dir, timeout=30)
            return "no daemon is listening" not in result.stderr and result

        result = eventually(attempt)
        assert result.returncode == check, result
        return result.stdout

    def command(self, name, status):
        return ["-g", 1, "--", "sh", "-c", JOB, name, status]

    def submit(self, name, status=0, *flags):
        self.ids.append(int(self.allot("submit", *flags, *self.command(name, status))))
        return self.ids[-1]

    def submit_next_in_line(self):
        self.let_go("next")
        return self.submit("next")

    def lines(self, name):
        with contextlib.suppress(FileNotFoundError):
            return (self.dir / name).read_text().splitlines()
        return []

    def await_start(self, name):
        return int(eventually(lambda: self.lines(f"{name}.starts"))[0])

    def let_go(self, name):
        (self.dir / f"{name}.go").touch()

    def check_ran_once(self, name, job, state, status, opened="gpu0"):
        shown = self.machine.show(job)
        assert (shown["state"], shown["exit_code"]) == (state, status), shown
        assert self.lines(f"{name}.starts") == [str(job)]
        assert self.lines(f"{name}.opened") == ([] if opened is None else [opened])
        if shown["kind"] == "batch":
            assert self.allot("logs", job).startswith(f"output of {name}")


def shims_in(cgroup, machine):
    """The parent of each of the machine's shims, by the shim's name."""
    parents = {}
    for pid in (cgroup / "cgroup.procs").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            argv = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            if argv[0].endswith("allot-shim") and argv[1].startswith(str(machine.state)):
                parents[Path(argv[1]).name] = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
    return parents


def open_folders(pid):
    return [link for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_dir()]


def leaks(machine, cgroup):
    """What an idle machine should not have. The present daemon may keep spare shims."""
    shims = shims_in(cgroup, machine)
    job_cgroups = (path for folder in open_folders(machine.daemon.pid) for path in folder.glob("job-*"))
    return [
        *(device for device in machine.json("devices") if device["state"] != "free" or device["jobs"]),
        *(resource for resource in machine.json("info")["resources"] if resource["used"]),
        *(f"shim {name}" for name, parent in shims.items() if parent != machine.daemon.pid),
        *(
            file
            for file in (machine.state / "shims").iterdir()
            if file.name.removesuffix(".sock") not in shims
        ),
        *job_cgroups,
        *list(cgroup.glob("allot-*"))[1:],
    ]


def await_no_leaks(machine, cgroup):
    deadline = time.monotonic() + 10
    while (found := leaks(machine, cgroup)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not found


def kill_at_every_step(machine, cgroup, scenario):
    promised = []
    for step in count(1):
        # Every life meets a daemon that has just started, so that it has the same steps as the last.
        life = Life(machine.start(), step)
        try:
            scenario(life)
            promised += life.ids
            assert [job["id"] for job in machine.json("ps", "--all")] == promised
            assert not life.lines("overlaps")
            await_no_leaks(machine, cgroup)
        except BaseException:
            print(f"at step {step}: {life.verdict or 'unharmed'}")
            raise
        assert machine.stop() == 0
        machine.log.unlink()
        if not life.verdict:
            break
    print(f"{step - 1} kill points")
    assert step > 10, "the daemon's steps were not seen"


def hand_over(life):
    with life.endangered():
        first = life.submit("first", 7, "-m", "256Mi")
        following = life.submit_next_in_line()
        life.await_start("first")
        life.let_go("first")
        life.allot("wait", following)
    life.check_ran_once("first", first, "failed", 7)
    life.check_ran_once("next", following, "done", 0)
    return first, following


def foreground(life):
    life.let_go("only")
    with life.endangered():
        assert life.allot("run", *life.command("only", 7), check=7) == "output of only\n"
    check_foreground(life)


def on_a_terminal(life):
    life.let_go("only")
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "rb") as terminal, life.endangered():
        stdio = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        client = life.machine.spawn(
            "setsid", "-c", "allot", "run", *life.command("only", 7), cwd=life.dir, **stdio
        )
        client.wait(30)
        terminal.close()
        shown = b""
        # A terminal that nobody has open ends in EIO.
        with contextlib.suppress(OSError):
            while data := screen.read(4096):
                shown += data
        assert (client.returncode, shown.count(b"output of only")) == (7, 1), shown
    check_foreground(life)


def check_foreground(life):
    job = life.await_start("only")
    life.ids.append(job)
    life.allot("wait", job, check=7)
    life.check_ran_once("only", job, "failed", 7)


def cancel(life):
    running, waiting = life.submit("running"), life.submit("waiting")
    following = life.submit_next_in_line()
    life.await_start("running")
    with life.endangered():
        life.allot("cancel", waiting)
        life.allot("cancel", running)
        life.allot("wait", following)
    life.check_ran_once("running", running, "cancelled", 143, opened=None)
    life.check_ran_once("next", following, "done", 0)
    assert life.machine.show(waiting)["state"] == "cancelled"
    assert not life.lines("waiting.starts")


def lease(life):
    with life.endangered():
        holder = start_holder(life.machine)
        life.ids.append(await_lease(holder))
        following = life.submit_next_in_line()
        assert not life.lines("next.starts")
        holder.stdin.close()
        assert holder.wait(30) == 0, holder.stderr.read()
        life.allot("wait", following)
    assert life.machine.show(life.ids[0])["state"] == "done"
    life.check_ran_once("next", following, "done", 0)


@pytest.mark.parametrize("scenario", [hand_over, foreground, on_a_terminal, cancel, lease])
def test_a_life_survives_a_kill_at_every_step(bare, cgroup, scenario):
    kill_at_every_step(bare.configure(gpus=1), cgroup, scenario)


def gpu_plugin(machine, gpus):
    plugin = ScriptedPlugin(machine.configure(gpus), "gpu")
    plugin.on("discover", *(f"device {node.name} {node}" for node in machine.nodes))
    plugin.on("choose", SLOWLY, "pick 0")
    plugin.on("allocated", SLOWLY, "env FROM_PLUGIN !")
    plugin.on("released", SLOWLY)
    configure_plugins(machine, plugin)
    return plugin


def test_plugin_hooks_survive_a_kill_at_every_step(bare, cgroup):
    plugin = gpu_plugin(bare, 1)

    def scenario(life):
        before = len(plugin.hooks())
        first, following = hand_over(life)
        assert (
            life.allot("logs", first) + life.allot("logs", following) == "output of first!\noutput of next!\n"
        )

        # A crash may repeat calls, but each job's last is `released`, and comes before the next job's first.
        eventually(lambda: bare.devices()["gpu0"]["state"] == "free")
        hooks = plugin.hooks()[before:]
        turn = hooks.index(f"allocated {following} gpu0")
        assert (hooks[turn - 1], hooks[-1]) == (f"released {first} gpu0", f"released {following} gpu0"), hooks

    kill_at_every_step(bare, cgroup, scenario)


def test_an_update_survives_a_kill_at_every_step(bare, cgroup):
    gpu_plugin(bare, 3)

    def scenario(life):
        job = life.submit("growing")
        life.await_start("growing")
        with life.endangered():
            life.allot("update", "-g", 2, job)
        granted = bare.show(job)["devices"]
        assert len(granted) == 2
        eventually(
            lambda: {device["id"] for device in bare.json("devices") if device["jobs"]} == set(granted)
        )
        life.let_go("growing")
        life.allot("wait", job)
        life.check_ran_once("growing", job, "done", 0, opened=",".join(sorted(granted)))

    kill_at_every_step(bare, cgroup, scenario)


def recovery(life):
    """The daemon comes back to a job that still runs, one that has ended, and one that waits."""
    machine = life.machine
    running, ended = life.submit("running", 3), life.submit("ended", 7)
    following = life.submit_next_in_line()
    life.await_start("running")
    life.await_start("ended")
    machine.kill()
    life.let_go("ended")
    eventually(lambda: any(machine.state.glob("shims/*.exit")))

    # The shell holds the daemon back until its steps are being counted.
    daemon = ["sh", "-c", 'read _; exec "$@"', "sh", *machine.daemon.args]
    machine.daemon = subprocess.Popen(
        daemon, env=machine.env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    killer = life.attach_killer(machine.daemon.pid)
    machine.daemon.stdin.close()
    with life.endangered(killer):
        life.await_start("next")
    life.let_go("running")
    life.allot("wait", running, following, check=1)
    life.check_ran_once("running", running, "failed", 3)
    life.check_ran_once("ended", ended, "failed", 7, opened="gpu1")
    life.check_ran_once("next", following, "done", 0, opened="gpu1")


def test_recovery_survives_a_kill_at_every_step(bare, cgroup):
    kill_at_every_step(bare.configure(gpus=2), cgroup, recovery)
