"""What choosing among many devices adds to a whole job."""

import json
from contextlib import ExitStack

from figures import Figures, Row
from rig import Command, require
from systems.allot import Allot

from measures.discovery import Islands
from measures.plan import Plan


class _Islands64(Islands):
    gpus = 64


class _Islands256(Islands):
    gpus = 256


class _TwoModels(Allot):
    gpus = 8

    def write_config(self) -> None:
        nodes = list(map(str, self.machine.configure(self.gpus).nodes))
        halves = {"Old": nodes[: self.gpus // 2], "New": nodes[self.gpus // 2 :]}
        entries = [
            {"plugin": "static", "resource": "gpu", "model": model, "nodes": half}
            for model, half in halves.items()
        ]
        self.machine.config.write_text(json.dumps({"devices": entries, "resources": {"vcores": 16}}))

    def queue_for_new(self, depth: int) -> None:
        submit = self.command("submit", "--model", "New", "-g")
        self.time([[*submit, str(self.gpus // 2), "--", "/bin/sleep", "1h"]])
        self.time([[*submit, "1", "--", "/bin/true"]] * depth)


class _TwoModels256(_TwoModels):
    gpus = 256


def grants(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    few, many = _TwoModels(cleanup), _TwoModels256(cleanup)
    cases: list[tuple[Row, Allot, int, Command]] = [
        (Row.GRANT_16_OF_64, _Islands64(cleanup), 16, []),
        (Row.GRANT_8_OF_256, _Islands256(cleanup), 8, []),
        (Row.CONDITIONS_FEW, few, 1, ["--model", "Old"]),
        (Row.CONDITIONS_MANY, many, 1, ["--model", "Old"]),
    ]
    few.queue_for_new(plan.depth)
    many.queue_for_new(plan.depth)
    for row, system, gpus, flags in plan.turns(cases, per_round=2):
        run = system.command("run", "-g", str(gpus), *flags, "--")
        granted = system.output_of([*run, "/usr/bin/printenv", "ALLOT_DEVICES"]).split(",")
        require(len(granted) == gpus, f"a job that asked for {gpus} GPUs got {len(granted)}")
        timing = system.time([[*run, *system.stamps.job()]] * plan.repeats)
        system.stamps.take(plan.repeats)
        figures.add(row, Allot.name, timing.msec)
