"""Judges a storm by what the users asked for and what the jobs themselves recorded.

Overlaps are found from the kernel's locks and filters alone. allot's own list of jobs is never evidence: it
is a set of claims, each of which the records must bear out. Every finding starts with its kind.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from orders import GPUS
from raw_calls import call_each

LOST_STATUS = 125


@dataclass(slots=True)
class Run:
    attempt: int
    preemptions: int
    job: int
    uid: int
    shim: int
    opened: set
    crowded: set
    told: set
    status: int | None = None


def gpus_in(mask):
    return {f"gpu{i}" for i in range(GPUS) if int(mask) >> i & 1}


def read_runs(records):
    """Each job's runs in order, by its order's name and its task."""
    runs = defaultdict(list)
    for line in records.read_text().splitlines():
        event, attempt, preemptions, name, task, *facts = line.split()
        own = runs[name, int(task)]
        if event == "start":
            *numbers, opened, crowded, told = facts
            devices = gpus_in(opened), gpus_in(crowded), set(told.split(",")) - {"-"}
            own.append(Run(int(attempt), int(preemptions), *map(int, numbers), *devices))
        else:
            own[-1].status = int(facts[0])
    return dict(runs)


def list_claims(machine):
    claims, page = [], {"next": 0}
    while "next" in page and page["next"] is not None:
        (page,) = call_each(machine, "ListJobs", [{"all": True, "after": page["next"]}])
        claims += page["jobs"]
    return claims


class Checker:
    def __init__(self, storm):
        self.orders = storm.orders
        self.killed_shims = Counter(storm.killed_shims)
        self.runs = read_runs(storm.records)
        self.claims = list_claims(storm.machine)
        self.n_lost_unstarted = 0

    def findings(self):
        claims = defaultdict(list)
        for claim in self.claims:
            claims[claim.get("name"), claim.get("task") or 0].append(claim)
        yield from (f"repeated: {key} is {len(made)} jobs" for key, made in claims.items() if len(made) > 1)

        unasked = set(claims) | set(self.runs)
        for order in self.orders:
            for task in range(order.tasks + 1):
                key = order.name, task
                unasked.discard(key)
                found = self._check_job(order, task, claims.get(key, [None])[0], self.runs.get(key, []))
                yield from (f"{finding}: {order}, task {task}, {self.runs.get(key)}" for finding in found)
        yield from (f"repeated: nobody was promised {key}" for key in unasked)
        if self.n_lost_unstarted > self.killed_shims.total():
            yield f"missing: {self.n_lost_unstarted} jobs were lost unstarted, but fewer shims were killed"

    def _check_job(self, order, task, claim, runs):
        yield from self._check_devices(order, runs)
        yield from self._check_reruns(order, runs)
        if not claim:
            if runs or not (task and order.cancelled):
                yield "missing: allot does not know it"
        elif (not task and order.id not in (None, claim["id"])) or any(r.job != claim["id"] for r in runs):
            yield f"repeated: it has more than one id, as {claim}"
        elif not order.tasks or task:
            if not self._is_borne_out(order, claim, runs):
                yield f"missing: nothing bears out {claim}"
            status = LOST_STATUS if claim["state"] == "lost" else claim.get("exit_code")
            if order.foreground and order.client_status != status:
                yield f"wrong: its client's status is not that of {claim}"

    def _check_devices(self, order, runs):
        for run in runs:
            if run.crowded:
                yield f"overlap: {sorted(run.crowded)} had no room for it"
            if run.opened - run.told:
                yield f"overlap: it could open {sorted(run.opened - run.told)}, which it was not given"
            if len(run.opened & run.told) != ceil(order.gpus) or order.pin not in {None, *run.told}:
                yield "wrong: it did not get the devices that it asked for"
            if run.uid != order.uid:
                yield "wrong: it ran as another user"

    def _check_reruns(self, order, runs):
        """Only a preemption, or a retry that was asked for, of a run not known to have succeeded."""
        for run, later in pairwise(runs):
            was_preempted = later.preemptions > run.preemptions and later.attempt >= run.attempt
            was_retried = run.attempt < later.attempt <= order.retries
            if not (was_preempted or (was_retried and (run.status != 0 or run.shim in self.killed_shims))):
                yield "repeated: it ran again for no reason"

    def _is_borne_out(self, order, claim, runs):
        stage = claim.get("attempts") or 0, claim["preemptions"]
        last = runs[-1] if runs and (runs[-1].attempt, runs[-1].preemptions) == stage else None
        has_no_retry_left = stage[0] == order.retries or order.cancelled
        match claim["state"]:
            case "done":
                return last and last.status == 0
            case "failed":
                return last and last.status == claim["exit_code"] != 0 and has_no_retry_left
            case "timeout":
                return order.overruns and has_no_retry_left
            case "cancelled":
                return order.cancelled or (order.foreground and claim["preemptions"] > 0)
            case "lost":
                self.n_lost_unstarted += not last
                return (not last or last.shim in self.killed_shims) and has_no_retry_left
        return False

    def figures(self):
        jobs = [claim for claim in self.claims if claim["kind"] != "array"]
        return {
            "jobs": len(jobs),
            "tasks": sum(bool(job.get("array")) for job in jobs),
            "foreground": sum(job["kind"] == "attached" for job in jobs),
            "sharers": sum(bool(job.get("share")) for job in jobs),
            "runs": sum(map(len, self.runs.values())),
            "retries": sum(job.get("attempts") or 0 for job in jobs),
            "preemptions": sum(job["preemptions"] for job in jobs),
        } | Counter(job["state"] for job in jobs)
