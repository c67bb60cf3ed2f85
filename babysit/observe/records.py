"""Keeps a run's record in step with the job that is really there."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from babysit.discovery.runs import Target, is_job_of
from babysit.frozen import replace
from babysit.jobs.backend import Backend
from babysit.jobs.identity import is_running, is_supervised
from babysit.jobs.local.writers import why_it_may_live
from babysit.jobs.registry import backend_for, scheduler_of
from babysit.launch.command.typed import split_command, take_variables
from babysit.launch.infer import infer
from babysit.launch.shell.training import parse_launch
from babysit.model.config import RunConfig
from babysit.model.job import Found, Job, Launch
from babysit.model.record import RunRecord
from babysit.observe.code import fingerprints, git_state


def synchronise(record: RunRecord | None, target: Target, backends: Mapping[str, Backend]) -> tuple[RunRecord, Job]:
    """The record brought up to date, and the job that it names. A new job on the same log is adopted."""
    record = record or RunRecord(id=target.id, name=target.name, log=str(target.log))
    about_to_start = record.command and is_supervised(record)
    job = Job(state="pending", reason="it is being started") if about_to_start else Job(state="gone")
    if record.handle:
        job, handle = backends[record.handle.backend].status(record.handle)
        record = replace(record, handle=handle)
    found = target.found
    if not (found or record.handle or job.live or record.journal) and (why := why_it_may_live(record.log)):
        return record, Job(state="unknown", reason=why)
    if found and not job.live and record.journal and found.handle.launch_id == record.journal.plan.id:
        # The babysit that started it was killed before it could write that down.
        started = backends[found.handle.backend].status(found.handle)[0]
        return record, started if started.live else job
    if found and job.live:
        return _with_next_training(record, found), job
    if found is None or (is_job_of(record, found) and (record.handle or record.journal)):
        return record, job
    # Discovery may be some seconds old, so ask again.
    newcomer, handle = backends[found.handle.backend].status(found.handle)
    if record.handle and not newcomer.live:
        return record, job
    logs = (found.launch.log, found.launch.error_log, *found.other_logs)
    # A queued job loads its code only when it starts.
    loaded_at = max(filter(None, [handle.started_at, newcomer.started_at]), default=None)
    adopted = replace(
        started_afresh(record),
        launch=found.launch,
        handle=handle,
        other_logs=() if handle.logs else tuple(log for log in logs if log and log != record.log),
        began_at=handle.started_at,
        code=fingerprints(infer(found.launch, RunConfig()).code_files, loaded_at),
        git=git_state(found.launch.cwd),
    )
    return adopted, newcomer


def _with_next_training(record: RunRecord, found: Found) -> RunRecord:
    """An adopted script may have gone on to another training, and the command to remember is then that one's."""
    handle, trainer = record.handle, found.handle.trainer
    if not (handle and handle.trainer and trainer and is_job_of(record, found)) or record.journal:
        return record
    if is_running(handle.trainer) or not is_running(trainer):
        return record
    recipe = infer(found.launch, RunConfig())
    if not recipe.trains and not found.launch.in_a_series:
        return record
    code = fingerprints(recipe.code_files, handle.started_at)
    return replace(record, launch=found.launch, handle=replace(handle, trainer=trainer), code=code, answered={})


def with_trainer_seen(record: RunRecord, attempt: int) -> RunRecord:
    """The record, noting in which attempt an adopted script's trainer was alive.

    Call it after reading the log: all that was read is then the trainer's.
    """
    trainer = record.handle and record.handle.trainer
    if not trainer or not is_running(trainer):
        return record
    return replace(record, adopted_in_attempt=record.adopted_in_attempt or attempt, trainer_attempt=attempt)


def started_afresh(record: RunRecord) -> RunRecord:
    """The record for a new job on the same log. The event log and the issue files keep the old one's past."""
    return RunRecord(id=record.id, name=record.name, log=record.log, issues=record.issues)


def launch_of(record: RunRecord, config: RunConfig, root: Path) -> Launch | None:
    """How to start the job again."""
    launch = record.witnessed or _configured_launch(record, config, root)
    launch = launch and replace(launch, training_command=config.training_command)
    if launch and record.handle and (scheduler := scheduler_of(record.handle)):
        return scheduler.for_relaunch(launch, record.handle)
    return launch


def _configured_launch(record: RunRecord, config: RunConfig, root: Path) -> Launch | None:
    """A command in babysit.yaml replaces one that was taken from a process."""
    if not config.command or (record.handle and record.handle.receipt):
        return record.launch
    variables, argv = take_variables(split_command(config.command))
    if record.launch and (scheduler := scheduler_of(record.launch)):
        if not scheduler.submits(argv):
            return record.launch  # never on a login node
        if record.launch.lacks_arguments:
            return scheduler.with_arguments_of(record.launch, argv)
    seen = record.launch.argv[1:] if record.launch else ()
    stated = parse_launch(Launch(argv=argv, cwd=str(root))).inner.argv[1:]
    if set(seen) > set(stated):
        return record.launch  # the same command, and dropping the rest of its words would change the experiment
    unlike = f"it is the `command` of babysit.yaml, not the one that was running (`{shlex.join(seen)}`)"
    base = record.launch or Launch(argv=argv, cwd=str(root), env=dict(os.environ), log=record.log)
    caveats = (unlike,) if seen and seen not in (stated, argv[1:]) else ()
    return replace(base, argv=argv, env=base.env | variables, backend=backend_for(argv), caveats=caveats)
