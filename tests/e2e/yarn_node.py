"""A machine set up for YARN as docs/yarn-node.md says, and the calls that a NodeManager would make on it."""

import itertools
import os
import pwd
from xml.etree import ElementTree

from harness import STANDIN_MAJOR, eventually, make_node, note_pid, until_exists

NODE_MANAGER_UID = 61100
NOBODY = pwd.getpwnam("nobody")
APPLICATION = "application_1700000000000_0001"
FPGA_MAJOR, BOARD_MAJOR = STANDIN_MAJOR + 1, STANDIN_MAJOR + 2

# Each is linked to the next but one, so that taking the first two that are free is the wrong choice.
PAIRED_BOARDS = """\
      GPU0  GPU1  GPU2  GPU3
GPU0  X     SYS   NV2   SYS
GPU1  SYS   X     SYS   NV2
GPU2  NV2   SYS   X     SYS
GPU3  SYS   NV2   SYS   X
"""


def make_folder(path, uid=NODE_MANAGER_UID, mode=0o755):
    if not path.exists():
        make_folder(path.parent, uid, mode)
        path.mkdir()
        path.chmod(mode)
        os.chown(path, uid, uid)
    return path


class YarnNode:
    """Has gpu0 for local jobs; and for YARN the other GPUs, acl0, acl1, and the boards."""

    def __init__(self, machine, gpus=3, boards=2, topology=None):
        self.machine = machine
        self.local_dir = make_folder(machine.dir / "local")
        self.log_dir = make_folder(machine.dir / "logs")
        self.cgroups = self.local_dir / "allot-cgroups"
        self.executor = machine.dir / "bin/container-executor"
        self.cfg = machine.dir / "etc/hadoop/container-executor.cfg"
        self.numbers = itertools.count(1)

        (machine.dir / "dev").mkdir()
        self.nodes, entries = [], []
        kinds = [("gpu", "gpu", STANDIN_MAJOR, gpus), ("fpga", "acl", FPGA_MAJOR, 2)]
        for resource, stem, major, count in [*kinds, ("acme.com/board", "board", BOARD_MAJOR, boards)]:
            nodes = [make_node(machine.dir / f"dev/{stem}{i}", major, i) for i in range(count)]
            entries.append(f"plugin: static, resource: {resource}, nodes: [{', '.join(map(str, nodes))}]")
            self.nodes += nodes
        if topology:
            (machine.dir / "topology").write_text(topology)
            entries[-1] += ", topology: topology"
        machine.config.write_text(
            "devices:\n"
            + "".join(f"  - {{{entry}}}\n" for entry in entries)
            + f"pools:\n  yarn: [{', '.join(node.name for node in self.nodes[1:])}]\n"
            + f"yarn:\n  user: {NODE_MANAGER_UID}\n"
            + f"  local-dirs: {self.local_dir}\n  log-dirs: {self.log_dir}\n"
        )
        self.probe = f"{machine.prefix}/tools/can-open {' '.join(map(str, self.nodes))}"

    def set_up(self, *flags):
        """Installs the executor and its file, and returns the settings for yarn-site.xml."""
        site = self.printed("yarn-site.xml", *flags)
        key = "yarn.nodemanager.linux-container-executor.path"
        make_folder(self.executor.parent, 0)
        self.executor.symlink_to(site[key])
        make_folder(self.cfg.parent, 0)
        self.cfg.write_text(self.machine.allot("yarn", "setup", *flags, self.cfg.name).stdout)
        return site | {key: self.executor}

    def printed(self, name, *flags):
        root = ElementTree.fromstring(self.machine.allot("yarn", "setup", *flags, name).stdout)
        return {entry.findtext("name"): entry.findtext("value") for entry in root}

    def edit_cfg(self, old, new):
        assert old in self.cfg.read_text()
        self.cfg.write_text(self.cfg.read_text().replace(old, new))

    def containers(self):
        """The running jobs of the pool, by name."""
        return {job["name"]: job for job in self.machine.json("ps") if job.get("pool") == "yarn"}

    def call(self, *words, user=NODE_MANAGER_UID, **options):
        return self.machine.run(self.executor, *words, user=user, **options)

    def container(self, script=None):
        return Container(self, f"container_e01_1700000000000_0001_01_{next(self.numbers):06}", script)


class Container:
    """The files that a NodeManager writes before a launch."""

    def __init__(self, node, name, script):
        self.node, self.name = node, name
        self.private = make_folder(node.local_dir / f"nmPrivate/{APPLICATION}/{name}", mode=0o700)
        self.work_dir = node.local_dir / f"usercache/alice/appcache/{APPLICATION}/{name}"
        self.pid_file = self.private / f"{name}.pid"
        self.output = node.machine.dir / f"{name}.out"
        self.write("tokens", "secret")
        self.set_script(script or node.probe)

    def write(self, name, text):
        (self.private / name).write_text(text)
        os.chown(self.private / name, NODE_MANAGER_UID, NODE_MANAGER_UID)
        return self.private / name

    def set_script(self, script):
        self.write("script", f"#!/bin/sh\nexec > {self.output} 2>&1\n{script}\n")

    def module(self, name, *flags, **options):
        return self.node.call(f"--module-{name}", "--container_id", self.name, *flags, **options)

    def launch_words(self, **changes):
        words = {"run_as": "nobody", "user": "alice", "command": 1, "application": APPLICATION}
        words |= {"container": self.name, "work_dir": self.work_dir, "script": self.private / "script"}
        words |= {"tokens": self.private / "tokens", "scheme": "--http", "pid_file": self.pid_file}
        words |= {"local_dirs": self.node.local_dir, "log_dirs": self.node.log_dir, "cgroups": "cgroups=none"}
        values = (words | changes).values()
        return [word for value in values for word in (value if isinstance(value, list) else [value])]

    def launch(self, check=0, **changes):
        return self.node.call(*self.launch_words(**changes), check=check)

    def run(self):
        self.launch()
        return self.output.read_text().strip()

    def hold(self, then=None, **changes):
        """Launches it in the background. It goes on after `let_go`."""
        machine = self.node.machine
        wait = f"cd {machine.dir}; {note_pid(self.name)}; {until_exists(f'{self.name}.go')}"
        self.set_script(f"{wait}; {then or self.node.probe}")
        self.call = machine.spawn(self.node.executor, *self.launch_words(**changes), user=NODE_MANAGER_UID)
        self.pid = machine.pid_of(self.name)
        eventually(self.pid_file.exists)
        return self

    def let_go(self):
        self.node.machine.let_go(self.name)

    def finish(self):
        self.let_go()
        assert self.call.wait(60) == 0, self.call.stderr.read()
        return self.output.read_text().strip()

    def signal(self, number):
        return self.node.call("nobody", "alice", 2, self.pid, number, check=None).returncode
