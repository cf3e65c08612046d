"""What a command costs inside a job that is already running, beside the same command as a job of its own."""

from contextlib import ExitStack

from figures import Figures, Row
from systems.allot import Allot

from measures.jobs import warm_up
from measures.plan import Plan


def sessions(plan: Plan, figures: Figures, cleanup: ExitStack) -> None:
    allot = Allot(cleanup)
    warm_up(allot)
    job_id = allot.output_of(allot.submit_command(["/bin/sleep", "infinity"])).strip()
    commands = {
        Row.EXEC: allot.command("exec", job_id, "--", *allot.stamps.job()),
        Row.EXEC_BASELINE: allot.run_command(allot.stamps.job()),
    }
    for row in plan.turns(list(commands), per_round=5):
        figures.add(row, allot.name, allot.time([commands[row]] * plan.repeats).msec)
        allot.stamps.take(plan.repeats)
