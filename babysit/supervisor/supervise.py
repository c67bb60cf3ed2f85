"""Starts a job as a run of its own, or takes over a run that has lost its supervisor."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Literal

from babysit.discovery.runs import Target
from babysit.frozen import replace
from babysit.jobs.backend import Search
from babysit.jobs.identity import as_supervisor, is_supervised, is_this_process
from babysit.jobs.local.writers import foreign_writer
from babysit.jobs.registry import allocation_in, backend_for, on_this_host
from babysit.launch.command.parse import default_name
from babysit.launch.environment import GivenEnvironment
from babysit.launch.shell.training import parse_launch
from babysit.model.errors import BabysitError
from babysit.model.job import Launch
from babysit.model.record import OnEnd, RunRecord
from babysit.model.snapshot import Options
from babysit.observe.records import started_afresh, synchronise
from babysit.recovery import typed_again
from babysit.recovery.requeue import carried_over, is_another_stage, was_cut_short, was_requeued
from babysit.recovery.siblings import save_given, set_apart_by
from babysit.state.store import slug
from babysit.supervisor.container_restart import await_proof
from babysit.supervisor.loop import Monitor

_LOCK_WAIT_S = 30


def require_executable(program: str) -> None:
    """Raises BabysitError unless a command could begin with this word."""
    if not shutil.which(program):
        raise BabysitError(f"{program}: no such command, or it is not executable")


def claim_run(
    monitor: Monitor,
    argv: tuple[str, ...],
    name: str | None,
    log: str | None,
    options: Options,
    *,
    typed: tuple[str, ...],
    on_end: str | None = None,
    tell: Callable[[str], None],
) -> Launch | None:
    """Makes this process the run's supervisor. Returns the launch to make; None if the job is running already.

    `typed` names the variables that stood in the command.
    """
    require_executable(argv[0])
    store = monitor.store
    if distrust := store.distrust():
        raise BabysitError(distrust)
    monitor.supervising = True
    base = name or (Path(log).stem if log else _default_name(argv))
    given = GivenEnvironment(env=dict(os.environ), typed=typed)
    launch = Launch(argv=argv, cwd=os.getcwd(), env=given.env, backend=backend_for(argv))
    chosen = store.id_for(Path(log).resolve() if log else store.path / "logs" / f"{slug(base)}.log")
    earlier = [record for record in store.records() if record.id == chosen or _is_same_command(record, launch)]
    await_proof(monitor, [record for record in earlier if record.id == chosen or not (name or log)], tell)
    numbered = (f"{base}-{number}" for number in count(2))
    for run_name in [base] if name or log else chain(_running_as(monitor, base, launch, given), [base], numbered):
        path = Path(log).resolve() if log else store.path / "logs" / f"{slug(run_name)}.log"
        launch = replace(launch, log=str(path))
        if not (name or log) and is_another_stage(store.run(store.id_for(path)).load(), launch):
            continue
        target = Target(id=store.id_for(path), name=run_name, log=path)
        try:
            claimed = _claim(monitor, target, launch, given, options, on_end, tell)
        except OSError as problem:
            raise BabysitError(f"cannot write to {problem.filename or store.path}: {problem.strerror}") from None
        if claimed is not None:
            return launch if claimed == "new" else None
    raise BabysitError(f"a different job is already running as '{base}'; choose another --name and --log")


def _running_as(monitor: Monitor, base: str, launch: Launch, given: GivenEnvironment) -> list[str]:
    """The names under which this very job runs, the likeliest first. An earlier name may have come free since."""

    def is_busy(record: RunRecord) -> bool:
        handle = record.handle
        if record.journal or is_supervised(record):
            return True
        return bool(
            handle and not record.ended_at and monitor.backends[handle.backend].status(handle)[0].state != "gone"
        )

    def apart(record: RunRecord, *, sure: bool) -> list[str]:
        return set_apart_by(monitor.store, record, launch, given, sure=sure)

    records = [
        record
        for record in monitor.store.records()
        if re.fullmatch(rf"{re.escape(base)}(-\d+)?", record.name)
        and Path(record.log).parent == monitor.store.path / "logs"
        and _is_same_command(record, launch)
        and (
            _is_to_resume(monitor, record, launch, given)
            or (is_busy(record) and not apart(record, sure=not is_supervised(record)))
        )
    ]
    return [record.name for record in sorted(records, key=lambda record: len(apart(record, sure=False)))]


def _is_to_resume(monitor: Monitor, record: RunRecord, launch: Launch, given: GivenEnvironment) -> bool:
    """Whether this is the same run, which its container or host took with it. A new one may have other GPUs."""
    if not (monitor.mode == "fix" and record.handle and record.command and _is_same_command(record, launch)):
        return False
    if is_supervised(record) or not was_cut_short(record, monitor.backends[record.handle.backend]):
        return False
    names = set_apart_by(monitor.store, record, launch, given, sure=True)
    return all(name.endswith("_VISIBLE_DEVICES") for name in names)


def _is_typed_again(
    monitor: Monitor, record: RunRecord, launch: Launch, given: GivenEnvironment, options: Options
) -> bool:
    if not (monitor.mode == "fix" and options.hook and options.resume_with is None):
        return False
    if not typed_again.may_go_on(record, launch):
        return False
    names = set_apart_by(monitor.store, record, launch, given, sure=True)
    return all(name.endswith("_VISIBLE_DEVICES") for name in names)


def _default_name(argv: tuple[str, ...]) -> str:
    """Inside a scheduler's job it has the job's id, so that the tasks of an array stay apart."""
    training = parse_launch(Launch(argv=argv, cwd=os.getcwd())).inner
    name, inside = default_name(training.argv), allocation_in(os.environ)
    return f"{name}-{inside[1].id}" if inside else name


def _claim(
    monitor: Monitor,
    target: Target,
    launch: Launch,
    given: GivenEnvironment,
    options: Options,
    on_end: str | None,
    tell: Callable[[str], None],
) -> Literal["new", "resumed"] | None:
    """None if another job has this name."""
    folder = monitor.store.run(target.id)
    if os.path.lexists(target.log) and not target.log.is_file():
        raise BabysitError(f"{target.log}: is not a regular file, so it cannot be the log")
    with folder.lock(_LOCK_WAIT_S) as held:
        if not held:
            raise BabysitError(f"another babysit is holding {target.name}")
        writers = on_this_host(monitor.backends).find(Search(root=monitor.scope.root, logs=(target.log,)))
        found = next((found for found in writers if found.launch.log == launch.log), None)
        record, job = synchronise(folder.load(), replace(target, found=found), monitor.backends)
        supervised = is_supervised(record)
        busy = job.state != "gone" or record.journal is not None
        requeued = was_requeued(record) and not is_another_stage(record, launch)
        requeued = requeued or _is_to_resume(monitor, record, launch, given)
        if not (requeued or busy or supervised) and _is_typed_again(monitor, record, launch, given, options):
            record, requeued = typed_again.reopened(record), True
        if requeued:
            record, busy, supervised = carried_over(record, launch, monitor.project, folder), False, False
        if busy or supervised:
            if not _is_same_command(record, launch):
                return None
            # A job without a supervisor is being looked for, most likely from another shell, so doubt means the same.
            names = ", ".join(set_apart_by(monitor.store, record, launch, given, sure=False))
            if names and (supervised or set_apart_by(monitor.store, record, launch, given, sure=True)):
                tell(f"{target.name} is the same command with another {names}, so this is a run of its own")
                return None
            if names:
                tell(f"{target.name} has another {names}; for a run of its own, put NAME=value after `--`")
        if supervised and (busy or record.handle is None or not record.ended_at):
            raise BabysitError(f"{target.name} is already running under another `babysit run`; see `babysit check`")
        unseen = job.reason if job.state == "unknown" and record.handle and not record.handle.job_id else None
        if not requeued and (why := unseen or (not busy and foreign_writer(launch.log))):
            raise BabysitError(f"{target.name} was not started again: {why}")
        if not (busy or requeued):
            # Until the launch, the log still ends with the noise of any earlier stop.
            record = replace(
                started_afresh(record), command=launch.argv, staged=record.staged, hits_at_stop=record.hits_at_stop
            )
            shutil.rmtree(folder.kept, ignore_errors=True)
        if not busy:
            save_given(folder, given)
        options = replace(options, allow=tuple(dict.fromkeys([*record.options.allow, *options.allow])))
        record = replace(record, name=target.name, options=options, repairs_allowed=monitor.mode == "fix")
        if on_end is not None or not busy:  # a job that is only taken over keeps the command that it has
            record = replace(record, on_end=None if on_end is None else OnEnd(command=on_end, cwd=launch.cwd))
        folder.save(replace(record, supervisor=as_supervisor(folder.launches)))
    monitor.focus(target.id)
    return "resumed" if busy else "new"


def _is_same_command(record: RunRecord, launch: Launch) -> bool:
    return launch.argv[1:] == (record.command or (record.launch.argv if record.launch else ()))[1:]


def take_over(monitor: Monitor, run_id: str) -> bool:
    """Makes this process the supervisor of a run that has none."""
    folder = monitor.store.run(run_id)
    with folder.lock(_LOCK_WAIT_S) as held:
        record = folder.load()
        if not held or record is None or is_supervised(record):
            return False
        folder.save(replace(record, supervisor=as_supervisor(folder.launches)))
    monitor.supervising = True
    monitor.focus(run_id)
    return True


def resign(monitor: Monitor, *, unreported: bool) -> None:
    """Tells later looks that the supervisor left because the run was over, and was not lost."""
    folder = monitor.store.run(monitor.scope.run_id or "")
    with suppress(OSError), folder.lock(_LOCK_WAIT_S) as held:
        if held and (record := folder.load()) and is_this_process(record.supervisor):
            folder.save(replace(record, supervisor=None, unreported=unreported))
