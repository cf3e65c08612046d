"""Users who keep a daemon busy, while it and all around it are killed, cancelled, reloaded and broken.

The seed fixes what is asked for and the order of the blows. Where each lands is up to the kernel's scheduler.
"""

import contextlib
import ctypes
import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

from census import GONE, helpers_in
from harness import STANDIN_MAJOR, cgroup_of, eventually, make_node
from orders import GPUS, QUEUES, draw_order, draw_queues, weighted
from scripted import ScriptedPlugin

USERS = range(61001, 61007)
STATIC_GPUS = GPUS // 2
STALL_SECONDS = 120
REPAIR_SECONDS = 0.5

# Not every build of Python has pidfd_send_signal.
LIBC = ctypes.CDLL(None)


class Storm:
    def __init__(self, machine, cgroup, seed):
        self.machine, self.cgroup = machine, cgroup
        self.random = Random(seed)
        self.users = {uid: Random(f"{seed} {uid}") for uid in USERS}
        self.names = count(1)
        self.orders = []
        self.killed_shims = []
        self.blows = Counter()
        self.started = self.records_read = 0
        self.is_over = False

        self.records = machine.dir / "records"
        self._lay_out()
        self.plugin = ScriptedPlugin(machine, "gpu")
        self._report_gpus()
        self._configure()

    def _lay_out(self):
        """Jobs probe nodes of their own, which stay when the daemon's are taken away."""
        folder = self.machine.dir
        for name in ("dev", "probes", "locks"):
            (folder / name).mkdir()
        self.nodes = [make_node(folder / f"dev/gpu{i}", STANDIN_MAJOR, i) for i in range(GPUS)]
        for i in range(GPUS):
            make_node(folder / f"probes/gpu{i}", STANDIN_MAJOR, i)
        for file in (self.records, *(folder / f"locks/gpu{i}" for i in range(GPUS))):
            file.touch()
            file.chmod(0o666)

    def _report_gpus(self, failed=None):
        nodes = self.nodes[STATIC_GPUS:]
        self.plugin.on("discover", *(f"{'failed' if n == failed else 'device'} {n.name} {n}" for n in nodes))

    def _configure(self):
        static = {"plugin": "static", "resource": "gpu", "nodes": self.nodes[:STATIC_GPUS]}
        devices = json.dumps([e | {"interval": "200ms"} for e in (static, self.plugin.entry)], default=str)
        resources = "resources: {vcores: 32, memory: 8Gi}"
        self.machine.config.write_text(f"devices: {devices}\n{resources}\n{draw_queues(self.random)}")

    def allot(self, *args, **options):
        """Only a command that found no daemon at all is repeated; one that reached it must ride through."""

        def attempt():
            result = self.machine.allot(*args, check=None, timeout=4 * STALL_SECONDS, **options)
            return "no daemon is listening" not in result.stderr and result

        return eventually(attempt, STALL_SECONDS)

    def place(self, order):
        result = self.allot(*order.arguments(self.machine.dir), user=order.uid)
        if order.foreground:
            order.client_status = result.returncode
        else:
            assert result.returncode == 0, result
            order.id = int(result.stdout)
        self.orders.append(order)
        return order

    def _act_as_user(self, uid):
        """Bursts leave a queue idle and then full, so that others borrow from it and are preempted."""
        random, queue = self.users[uid], QUEUES[uid % len(QUEUES)]
        while not self.is_over:
            burst = [
                self.place(draw_order(random, f"order-{next(self.names)}", uid, queue, is_foreground))
                for is_foreground in [False] * random.randint(1, 12) + [True] * random.randint(0, 1)
            ]
            self.allot("wait", *(order.id for order in burst if order.id), user=uid)

    def _kill(self, pid):
        """Only a process in the storm's own cgroup, and by descriptor, so that a reused pid harms nobody."""
        with contextlib.ExitStack() as stack, contextlib.suppress(*GONE):
            process = os.open(f"/proc/{pid}", os.O_RDONLY)
            stack.callback(os.close, process)
            is_ours = cgroup_of(pid).is_relative_to(self.cgroup)
            return is_ours and LIBC.pidfd_send_signal(process, signal.SIGKILL, None, 0) == 0
        return False

    def _kill_helper(self, program):
        pids, draw = helpers_in(self.cgroup, program), self.random.random()
        return pids and self._kill(pid := pids[int(draw * len(pids))]) and pid

    def kill_shim(self):
        if pid := self._kill_helper("allot-shim"):
            self.killed_shims.append(pid)
        return pid

    def kill_plugin_host(self):
        return self._kill_helper("allot-plugin-host")

    def kill_daemon(self):
        assert self.machine.stop(signal.SIGKILL) == -signal.SIGKILL, "the daemon had ended by itself"
        time.sleep(self.random.choice([0, 0, 0.02, 0.2]))
        if self.random.random() < 0.2 and self.kill_shim():
            self.blows["kill_shim_with_daemon_down"] += 1
        return self.machine.start()

    def cancel(self):
        recent = [order for order in self.orders[-20:] if order.id]
        if recent:
            order = recent[int(self.random.random() * len(recent))]
            order.cancelled = True
            self.machine.allot("cancel", "--no-wait", "--grace", "50ms", order.id)
        return recent

    def reload(self):
        self._configure()
        return self.machine.allot("reload")

    def fail_device(self):
        node = self.random.choice(self.nodes)
        if node in self.nodes[:STATIC_GPUS]:
            node.unlink(missing_ok=True)
        else:
            self._report_gpus(failed=node)
        return node

    def repair(self):
        """As an admin would. Returns whether all is well already."""
        self._report_gpus()
        for i, node in enumerate(self.nodes):
            if not node.exists():
                make_node(node, STANDIN_MAJOR, i)
        states = {name: device["state"] for name, device in self.machine.devices().items()}
        if unfit := [name for name, state in states.items() if state in ("fenced", "drained", "draining")]:
            self.machine.allot("resume", *unfit)
        return set(states.values()) == {"free"}

    def _count_starts(self):
        """Of jobs, not counting their later runs."""
        with self.records.open("rb") as file:
            file.seek(self.records_read)
            lines = file.read().rpartition(b"\n")[0]
        self.records_read += len(lines)
        self.started += lines.count(b"start 0 0 ")

    def _plan(self, kills, spare_daemon):
        targets = {self.kill_daemon: 0 if spare_daemon else 2, self.kill_shim: 1, self.kill_plugin_host: 1}
        plan = [weighted(self.random, targets) for _ in range(kills)]
        plan += [self.cancel] * kills + [self.reload, self.fail_device] * (kills // 3)
        self.random.shuffle(plan)
        return plan

    def blow(self, jobs, kills=0, spare_daemon=False):
        """Until that many more jobs have started, with the blows spread among them; then until calm."""
        plan, dealt, first = self._plan(kills, spare_daemon), 0, self.started
        self.is_over = False
        with ThreadPoolExecutor(len(USERS)) as pool:
            users = [pool.submit(self._act_as_user, uid) for uid in USERS]
            try:
                for _ in self._ticks():
                    progress = (self.started - first) / jobs
                    if dealt < len(plan) and progress >= dealt / len(plan) and plan[dealt]():
                        self.blows[plan[dealt].__name__] += 1
                        dealt += 1
                    self.is_over = progress >= 1 and dealt == len(plan)
                    if len([user.result() for user in users if user.done()]) == len(users):
                        break
            except BaseException:
                self.is_over = True
                for pid in helpers_in(self.cgroup, "allot"):
                    self._kill(pid)
                raise
        self.await_calm()

    def _ticks(self):
        moved_at = repaired_at = time.monotonic()
        while True:
            before = self.started
            self._count_starts()
            now = time.monotonic()
            moved_at = now if self.started > before else moved_at
            assert now - moved_at < STALL_SECONDS, "stalled:\n" + self.machine.allot("ps").stdout
            if now - repaired_at > REPAIR_SECONDS:
                self.repair()
                repaired_at = time.monotonic()
            yield
            time.sleep(0.01)

    def await_calm(self):
        eventually(lambda: self.repair() and not self.machine.json("ps"), STALL_SECONDS)
        self._count_starts()
