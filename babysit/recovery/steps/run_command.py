"""`run_command`: runs a command once, in the project, without a shell."""

import os
from typing import TYPE_CHECKING

from babysit.frozen import frozen, replace
from babysit.jobs.registry import on_this_host
from babysit.model.job import Launch
from babysit.model.record import Journal
from babysit.model.units import Seconds, format_duration
from babysit.recovery.case import Case
from babysit.recovery.plan import guards
from babysit.recovery.step import StepFailed, StepKind

if TYPE_CHECKING:
    from babysit.recovery.plan.planner import Planner


@frozen
class RunCommand:
    argv: tuple[str, ...]  # each word is a template, and stays one word
    timeout: Seconds = Seconds(600)


def plan(planner: "Planner", step: RunCommand) -> RunCommand:
    """Fills in each word."""
    return replace(step, argv=tuple(map(planner.render, step.argv)))


def act(case: Case, journal: Journal, step: RunCommand) -> str | None:
    """Starts the command or looks at it. It has a receipt like a job, so it runs once even if babysit is killed."""
    guards.require_trusted(case)
    backend, name = on_this_host(case.backends), f"{journal.plan.id}-step{journal.step}"
    log = case.folder.scratch(journal.plan.id) / f"step{journal.step}.log"
    env = case.launch.env if case.launch else dict(os.environ)
    command = Launch(argv=step.argv, cwd=str(case.project.root), env=env, log=str(log))
    job, handle = backend.status(backend.start(command, case.folder.receipt(name)))
    if job.state == "gone":
        if job.exit_code != 0:
            raise StepFailed(f"`{command.argv[0]}` exited with status {job.exit_code}; its output is in {log}")
        return None
    if case.now - journal.step_began > step.timeout:
        backend.stop(handle, "kill")
        raise StepFailed(f"`{command.argv[0]}` did not end within {format_duration(step.timeout)}")
    return f"running `{command.argv[0]}`"


STEP = StepKind(options=RunCommand, plan=plan, act=act, templates=("argv",))
