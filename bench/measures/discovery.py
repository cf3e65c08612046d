"""That a health check holds up no job, and what it costs to list a machine's devices and links."""

import json
from contextlib import ExitStack

from figures import Figures, Row
from rig import draw_matrix, eventually, require
from systems.allot import Allot

from measures.jobs import finished_jobs, warm_up
from measures.plan import Plan

_CHECK_SECONDS = 0.2


class _Unchecked(Allot):
    """Its GPUs come from the script plugin, which is called before each job starts."""

    interval = "1h"

    def write_config(self) -> None:
        super().write_config()
        devices = [
            {"id": node.name, "nodes": [str(node)], "env": {"GPUS": node.name}} for node in self.machine.nodes
        ]
        (self.folder / "devices.json").write_text(json.dumps(devices))
        check = f"cd {self.folder}; echo >> checks; sleep {_CHECK_SECONDS}; cat devices.json"
        entry = {
            "plugin": "script",
            "resource": "gpu",
            "command": ["sh", "-c", check],
            "interval": self.interval,
        }
        self.machine.config.write_text(json.dumps({"devices": [entry], "resources": {"vcores": 16}}))

    def checks_begun(self) -> int:
        return len((self.folder / "checks").read_text())


class _Checked(_Unchecked):
    interval = "1ms"


def health(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    checked = _Checked(cleanup)
    systems = [(_Unchecked(cleanup), Row.UNCHECKED), (checked, Row.CHECKED)]
    for system, _ in systems:
        warm_up(system)
    for system, row in plan.turns(systems, per_round=5):
        timing = system.time([system.run_command(system.stamps.job())] * plan.repeats)
        finished_jobs(system, plan.repeats)
        figures.add(row, Allot.name, timing.msec)
    begun = checked.checks_begun()
    eventually(lambda: checked.checks_begun() > begun)


class Islands(Allot):
    """Its GPUs are in NVLink islands of four, so that each has a link to every other."""

    gpus = 8

    def write_config(self) -> None:
        self.machine.configure(
            self.gpus, extra="    topology: topo.txt\n    model: Stand-in\n    memory: 80Gi\n"
        )
        matrix = draw_matrix(self.gpus, lambda a, b: "NV6" if a // 4 == b // 4 else "SYS")
        (self.folder / "topo.txt").write_text(matrix)


class _Many(Islands):
    gpus = 256


def listing(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    systems = [
        (Islands(cleanup), {"devices": Row.DEVICES_FEW, "topology": Row.TOPOLOGY_FEW}),
        (_Many(cleanup), {"devices": Row.DEVICES_MANY, "topology": Row.TOPOLOGY_MANY}),
    ]
    for system, rows in plan.turns(systems):
        for command, row in rows.items():
            timing = system.time([system.command(command)] * (plan.repeats // 4))
            require(f"gpu{system.gpus - 1}" in timing.output, f"allot {command} left out a device")
            figures.add(row, Allot.name, timing.msec)
