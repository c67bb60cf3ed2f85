"""Finds another copy of a job. Somebody may have started it again by hand, perhaps into another log."""

import os
from pathlib import Path

from babysit.discovery.runs import is_job_of
from babysit.frozen import replace
from babysit.jobs.backend import Search
from babysit.jobs.local.writers import foreign_writer
from babysit.jobs.registry import scheduler_of
from babysit.launch.command.parse import parse_command
from babysit.launch.environment import is_another_experiment
from babysit.launch.shell.training import ParsedLaunch, parse_launch
from babysit.launch.shell.values import UNKNOWN
from babysit.logs.files.find import modified
from babysit.model.errors import Refusal
from babysit.model.job import Found, Launch
from babysit.model.plan import FIRST_LAUNCH, Plan
from babysit.recovery.case import Case
from babysit.recovery.siblings import changed_by_repairs, set_apart_by, stored_given

_START_TIME_ERROR_S = 2
_STILL_S = 5


def require_no_twin(case: Case, launch: Launch) -> None:
    """Raises Refusal if another copy of the job is running."""
    if twin := find_twin(case, launch):
        raise Refusal(f"another copy of the job is already running ({twin})")
    if case.run.job.state == "gone" and not scheduler_of(launch) and (why := foreign_writer(case.record.log)):
        raise Refusal(f"another copy of the job may be running: {why}")


def is_log_still(case: Case, plan: Plan) -> bool:
    """Whether the log of a job that babysit never saw has stood still for a moment. Raises Refusal if it grows.

    Its writer may be on another host, where nothing else shows it.
    """
    if case.record.handle or plan.playbook == FIRST_LAUNCH or (written := modified(case.record.log)) is None:
        return True
    if plan.made_at < written <= case.clock.now() + _START_TIME_ERROR_S:
        raise Refusal("its log is still growing, so the job runs somewhere that babysit cannot see")
    return case.now - min(written, plan.made_at) >= _STILL_S


def find_twin(case: Case, launch: Launch, *, however_old: bool = False) -> str | None:
    """Returns another running copy of the job, as "pid N" or "job N", or None.

    The same command that was already running beside this job is another experiment, told by its environment.
    """
    record, run = case.record, case.run
    last_write = case.now - (run.log_age_s or 0)
    given = record.command or run.command
    parsed = parse_launch(launch)
    ours = parse_launch(replace(launch, argv=given)) if given and not scheduler_of(launch) else None
    for found in case.backends[launch.backend].find(Search(root=case.project.root, logs=(Path(record.log),))):
        if is_job_of(record, found):
            continue
        other, arguments = found.launch, found.launch.argv[1:]
        same_script = arguments[:1] == run.command[1:2]
        same_command = other.cwd == launch.cwd and same_script and set(given[1:]) <= set(arguments)
        same_training = ours is not None and _trains_alike(ours, parse_launch(other))
        same_folder = same_script and any(str(Path(other.cwd, word)) == run.run_dir for word in arguments)
        began = found.handle.started_at or 0
        newer = however_old or record.handle is None or began >= last_write - _START_TIME_ERROR_S
        alike = newer and (same_command or same_training or same_folder) and not _is_sibling(case, parsed, found)
        if (same_script and other.log == record.log) or alike:
            return f"job {found.handle.job_id}" if found.handle.root is None else f"pid {found.handle.root.pid}"
    return None


def _is_sibling(case: Case, parsed: ParsedLaunch, found: Found) -> bool:
    """Whether its environment makes it another experiment, whenever it was started."""
    store, launch = case.folder.store, parsed.launch
    owner = next((record for record in store.records() if record.command and is_job_of(record, found)), None)
    if owner and (given := stored_given(store, case.record)):
        return bool(set_apart_by(store, owner, launch, given, sure=False))
    # The process has what a shell script sets, too.
    changed = changed_by_repairs(case.record)
    env = {name: value for name, value in parsed.inner.env.items() if name not in changed}
    return is_another_experiment(replace(launch, env=env), found.launch.env)


def _trains_alike(ours: ParsedLaunch, other: ParsedLaunch) -> bool:
    """Whatever shell script, launcher or `python -u` stands before either."""
    (place, arguments), (other_place, other_arguments) = _training(ours.inner), _training(other.inner)
    return place == other_place and arguments <= other_arguments


def _training(inner: Launch) -> tuple[tuple[str, str], set[str]]:
    """Its working directory and its program, and those of its arguments that are known."""
    command = parse_command(inner.argv)
    arguments = {word for word in inner.argv[command.program_at + 1 :] if UNKNOWN not in word}
    return (inner.cwd, os.path.normpath(os.path.join(inner.cwd, command.program))), arguments
