"""allot alone beside Hadoop YARN, and what allot's executor costs a NodeManager."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from figures import YARN, YARN_SYNCED, YARN_TUNED, Figures, Row
from rig import BUILD, Command, Machine
from scratch import Scratch
from systems.allot import Allot
from systems.hadoop import DeviceMappingManager, Yarn
from systems.system import GPUS
from timing import Span, program, run_timer
from yarn_node import APPLICATION, BOARD_MAJOR, NODE_MANAGER_UID, YarnNode  # type: ignore[import-not-found]

from measures.jobs import finished_jobs
from measures.plan import QUICK, Plan

_HEARTBEAT_MSEC = {YARN_TUNED: 10, YARN: 1000}


def _measure_jobs(
    name: str, run_jobs: Callable[[int], tuple[int, list[Span]]], plan: Plan, figures: Figures
) -> None:
    count = plan.burst // 5
    # Uncounted, for the JVMs to load and compile their code.
    run_jobs(count)
    for _ in range(plan.rounds):
        for _ in range(1 + plan.repeats // 5):
            submitted_nsec, (job,) = run_jobs(1)
            figures.add(Row.SUBMIT_TO_START, name, [Span(submitted_nsec, job.start_nsec).msec])
        submitted_nsec, jobs = run_jobs(count)
        whole = Span(submitted_nsec, max(job.end_nsec for job in jobs))
        figures.add(Row.CONTAINER_RATE, name, [1000 * count / whole.msec])


def _measure_allot(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    allot = Allot(cleanup)

    def run_jobs(count: int) -> tuple[int, list[Span]]:
        timing = allot.run_timer([program("time-library"), "submit", str(count), *allot.stamps.job()])
        return timing.spans[0].start_nsec, finished_jobs(allot, count)

    _measure_jobs(allot.name, run_jobs, plan, figures)
    figures.add(Row.PSS_AFTER_WORK, allot.name, [allot.total_pss_mib()])


def yarn(plan: Plan, figures: Figures, _cleanup: ExitStack) -> None:
    """One after another, since even an idle cluster would disturb the others."""
    with ExitStack() as cleanup:
        _measure_allot(plan, figures, cleanup)
    for name in [YARN_TUNED] if plan.burst == QUICK.burst else _HEARTBEAT_MSEC:
        with ExitStack() as cleanup:
            cluster = Yarn(cleanup, _HEARTBEAT_MSEC[name])
            _measure_jobs(name, cluster.run_jobs, plan, figures)
            figures.add(Row.PSS_AFTER_WORK, name, [cluster.total_pss_mib()])


def _leases_per_second(allot: Allot, callers: int, count: int) -> float:
    with ThreadPoolExecutor(callers) as pool:
        timings = pool.map(
            allot.run_timer, [[program("time-library"), "lease", str(count // callers)]] * callers
        )
        spans = [span for timing in timings for span in timing.spans]
    return 1000 * len(spans) / Span(min(spans).start_nsec, max(span.end_nsec for span in spans)).msec


def assigning(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    allot, manager, count = Allot(cleanup), DeviceMappingManager(cleanup), 4 * plan.burst
    # Uncounted, for the JVM to compile both paths.
    manager.per_second(1, 10 * count, is_synced=False)
    manager.per_second(1, 2 * count, is_synced=True)
    for row, callers in ((Row.ASSIGN_ALONE, 1), (Row.ASSIGN_TOGETHER, GPUS)):
        for name in plan.turns([allot.name, YARN_SYNCED, YARN]):
            if name == allot.name:
                rate = _leases_per_second(allot, callers, count)
            else:
                rate = manager.per_second(callers, count, is_synced=name == YARN_SYNCED)
            figures.add(row, name, [rate])


def executor(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    scratch = Scratch(cleanup)
    scratch.folder.chmod(0o777)
    # The NodeManager's user may be unable to reach the build.
    prefix = shutil.copytree(BUILD / "stage", scratch.folder / "stage", symlinks=True)
    timer = ["setpriv", f"--reuid={NODE_MANAGER_UID}", f"--regid={NODE_MANAGER_UID}", "--clear-groups"]
    timer.append(shutil.copy(program("time-commands"), str(prefix)))

    machine = Machine(prefix, scratch.folder)
    cleanup.callback(machine.close)
    node = YarnNode(machine)
    with scratch.cgroup.entered():
        machine.start()
    node.set_up()
    running = node.container().hold("true")

    def time_calls(row: Row, *calls: list[object]) -> None:
        commands: list[Command] = [[str(word) for word in (node.executor, *call)] for call in calls]
        script = "".join("\t".join(command) + "\n" for command in commands)
        figures.add(row, Allot.name, run_timer(timer, machine.env, scratch.folder, script).msec)

    for _ in range(plan.rounds * plan.repeats):
        new = node.container("true")
        places = [new.private / "tokens", node.local_dir, node.log_dir]
        board = ["-e", f"c-{BOARD_MAJOR}:0-rwm", "-a", f"{BOARD_MAJOR}:1"]
        time_calls(Row.CALL_CHECK, ["--checksetup"])
        time_calls(Row.CALL_LOCALIZE, ["nobody", "alice", 0, APPLICATION, new.name, *places, "/bin/true"])
        time_calls(
            Row.CALL_MODULE,
            ["--module-gpu", "-c", new.name, "-e", 1],
            ["--module-devices", "-c", new.name, *board],
        )
        time_calls(Row.CALL_LAUNCH, new.launch_words())
        time_calls(Row.CALL_SIGNAL, ["nobody", "alice", 2, running.pid, 0])
        time_calls(Row.CALL_LIST, ["nobody", "alice", 5, new.work_dir])
        time_calls(Row.CALL_DELETE, ["nobody", "alice", 3, new.work_dir])
    running.finish()
