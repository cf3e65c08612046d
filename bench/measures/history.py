"""What a long past costs. Two instances take turns: one with ten finished jobs, and one with a million."""

import json
import socket
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

from aged import age
from figures import Figures, Row
from rig import BUILD, Machine, require
from scratch import Scratch
from systems.allot import Allot

from measures.plan import Plan

_FEW = 10
_RUNS_LISTED = 1000


class Rows(NamedTuple):
    report: Row
    report_week: Row
    runs: Row
    ps: Row
    restart: Row


_YOUNG = Rows(Row.REPORT_YOUNG, Row.REPORT_WEEK_YOUNG, Row.RUNS_YOUNG, Row.PS_YOUNG, Row.RESTART_YOUNG)
_AGED = Rows(Row.REPORT_AGED, Row.REPORT_WEEK_AGED, Row.RUNS_AGED, Row.PS_AGED, Row.RESTART_AGED)


class Veteran(Scratch):
    def __init__(self, cleanup: ExitStack, jobs: int) -> None:
        super().__init__(cleanup)
        self.jobs = jobs
        self.machine = cleanup.enter_context(closing(Machine(BUILD / "stage", self.folder)))
        self.environment["ALLOT_SOCKET"] = str(self.machine.socket)
        with self.cgroup.entered():
            age(self.machine, jobs)

    def command_msec(self, *words: str) -> list[float]:
        return self.time([[str(self.machine.prefix / "bin/allot"), *words]] * 5).msec

    def list_runs_msec(self) -> float:
        call = {"method": "io.allot.ListRuns", "parameters": {"limit": _RUNS_LISTED}}
        with socket.socket(socket.AF_UNIX) as connection:
            start = time.perf_counter()
            connection.connect(str(self.machine.socket))
            connection.sendall(json.dumps(call).encode() + b"\0")
            reply = b""
            while not reply.endswith(b"\0"):
                require(data := connection.recv(1 << 20), "the daemon hung up")
                reply += data
            msec = 1000 * (time.perf_counter() - start)
        listed = len(json.loads(reply[:-1])["parameters"]["runs"])
        require(listed == min(self.jobs, _RUNS_LISTED), f"{listed} runs were listed")
        return msec

    def restart_msec(self) -> float:
        self.machine.kill()
        with self.cgroup.entered():
            start = time.perf_counter()
            self.machine.start()
            return 1000 * (time.perf_counter() - start)


def history(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    contenders = [(Veteran(cleanup, _FEW), _YOUNG), (Veteran(cleanup, plan.finished), _AGED)]
    for veteran, rows in plan.turns(contenders, per_round=3):
        figures.add(rows.restart, Allot.name, [veteran.restart_msec()])
        figures.add(rows.report, Allot.name, veteran.command_msec("report"))
        figures.add(rows.report_week, Allot.name, veteran.command_msec("report", "--since", "7d"))
        figures.add(rows.runs, Allot.name, [veteran.list_runs_msec()])
        figures.add(rows.ps, Allot.name, veteran.command_msec("ps"))
        counted = sum(row["jobs"] for row in veteran.machine.json("report")["rows"])
        require(counted == veteran.jobs, f"the report has {counted} of {veteran.jobs} jobs")
