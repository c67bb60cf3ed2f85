"""`babysit run` inside a batch script: hands over to a requeue ahead of the time limit, and carries on after one.

A requeued job runs its script again, on other nodes. So the command and its environment are taken from the new run
of the script, and only the checkpoint and the changes from the run's record. The same goes for a container that
is restarted.
"""

import os
import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING

from babysit.clock import Clock
from babysit.config.project import Project
from babysit.discovery.runs import config_for
from babysit.frozen import replace
from babysit.jobs.backend import Backend
from babysit.jobs.local.elsewhere import began_elsewhere
from babysit.jobs.registry import allocation_in
from babysit.launch.infer import infer
from babysit.launch.rewrite.relaunch import rewrite
from babysit.model.errors import Refusal
from babysit.model.job import DECLARED_GONE, Launch, Queued
from babysit.model.playbook import Playbook
from babysit.model.record import RunRecord
from babysit.recovery import typed_again
from babysit.recovery.case import Case
from babysit.recovery.steps.stop import Stop
from babysit.state.store import RunFolder

if TYPE_CHECKING:
    from babysit.recovery.responder import Responder

HANDOVER = "babysit, ahead of the time limit"

_TRIAL = Playbook(id="requeue", steps=("pick_checkpoint", "stop", "launch"))
_WHERE = r"-*[\w.-]*(addr|host|url|endpoint|port|node|rdzv|_ip|-ip)[\w.-]*"


def _job_of(record: RunRecord | None) -> tuple[Queued, Queued] | None:
    """The job as the run last knew it and as it is now, if this process is inside it."""
    then, inside = record and record.handle and record.handle.queued, allocation_in(os.environ)
    return (then, inside[1]) if then and inside and then.number == inside[1].number else None


def is_another_stage(record: RunRecord | None, launch: Launch) -> bool:
    """Whether the record is of another command in the batch job that this process is inside.

    One script may train several times. Where the nodes are differs with each requeue, and tells nothing.
    """

    def essence(argv: tuple[str, ...]) -> list[str]:
        return [
            word
            for before, word in zip(("", *argv), argv, strict=False)
            if not re.fullmatch(f"{_WHERE}=.*|-w", word) and not re.fullmatch(f"(?=-){_WHERE}|-w", before)
        ]

    return record is not None and _job_of(record) is not None and essence(record.command) != essence(launch.argv)


def was_requeued(record: RunRecord | None) -> bool:
    """Whether this process is in a later run of the job than the record knows."""
    return (jobs := _job_of(record)) is not None and jobs[0].restarts < jobs[1].restarts


def was_cut_short(record: RunRecord, backend: Backend) -> bool:
    """Whether a supervised job is dead, and went with its container or host before anybody had seen it through.

    SIGTERM is how Docker, Kubernetes and a shutdown announce that.
    """
    handle = record.handle
    if handle is None or handle.queued or handle.job_id or record.ended_well or not began_elsewhere(handle):
        return False
    job = backend.status(handle)[0]
    lost = record.stopped_by is None and record.supervisor is not None and job.exit_code != 0
    return job.state == "gone" and (lost or record.stopped_by in ("SIGTERM", DECLARED_GONE))


def carried_over(record: RunRecord, launch: Launch, project: Project, folder: RunFolder) -> RunRecord:
    """The record for the new run of the script, with the changes that earlier repairs made."""
    config = config_for(project.config, project.root, record.name, Path(record.log))[1]
    given = replace(launch, training_command=config.training_command)
    recipe = infer(given, config, record.options.resume_with)
    now = {name: change[1] for name, change in record.changes.items()}
    supplied = record.launch and record.launch.supplied
    supplied = replace(supplied, checkpoint=None, origin=None) if supplied else None
    flagged = recipe.knobs.keys() - (supplied.knobs if supplied else ())
    knobs = {name: float(value) for name, value in now.items() if name in flagged}
    env = given.env | {name: str(value) for name, value in now.items() if name.isupper()}
    inside = allocation_in(os.environ)
    scratch = folder.scratch(f"requeue-{inside[1].restarts if inside else len(record.actions)}")
    changed = rewrite(replace(given, env=env, supplied=supplied), recipe, knobs, None, scratch)
    reason = "the job was requeued meanwhile" if inside else "its container or host went away meanwhile"
    actions = [replace(a, outcome="unverified", reason=reason) if a.outcome == "pending" else a for a in record.actions]
    return replace(record, command=launch.argv, launch=changed, journal=None, actions=tuple(actions))


def begin(responder: "Responder", case: Case, launch: Launch, *, repairs: bool) -> None:
    """Starts the run, or resumes one that was carried over. One that had finished is left so."""
    if case.record.handle is None:
        responder.start(case, launch)
        return
    if case.record.timed_from == typed_again.NOW:
        typed_again.resume_or_start(responder, case, launch)
        return
    if case.verdict.state == "finished":
        return
    handle = case.record.handle
    if repairs:
        responder.restart(case, {})
    if case.record.journal is None and case.record.handle == handle:
        # The script asks for this command, and would have run it without babysit.
        requeued = was_requeued(case.record)
        what = "the job was requeued" if requeued else "the job went with its container or host"
        case.notices.append(f"{what}, and babysit does not resume it: it starts as the script has it")
        if requeued:
            responder.start(case, case.launch or launch)
        else:
            responder.run_again(case)


def hand_over_if_due(responder: "Responder", case: Case) -> None:
    """Stops the training when the batch job's time limit is near, so that the job can be requeued.

    Stops the training only if the next run of the script can resume it further on than this one began.
    """
    if not (inside := allocation_in(os.environ)):
        return
    record, job, jobs = case.record, case.run.job, _job_of(case.record)
    scheduler = inside[0]
    margin_s = scheduler.handover_s(case.project.config)
    if not (jobs and margin_s and job.deadline and job.state == "alive") or "handover" in record.answered:
        return
    queued, began = jobs[0], jobs[0].started or 0
    if not queued.batch or case.now < job.deadline - min(margin_s, (job.deadline - began) / 3):
        return
    if record.stopped_by or record.ended_well or record.intervening:
        return
    if case.verdict.state != "running" or not any(entry.modified > began for entry in case.run.checkpoints or ()):
        return
    from babysit.recovery.plan import guards
    from babysit.recovery.plan.planner import Planner

    try:
        if not queued.may_requeue:
            raise Refusal(f"the job may not be requeued; {scheduler.how_to_allow_requeue}")
        guards.require_not_stopped(case)
        if not Planner(case, _TRIAL, None).plan("requeue").rollback:
            return
    except Refusal as refusal:
        case.notices.append(f"the time limit is near, and babysit will not requeue the job: {refusal}")
        case.update(answered=record.answered | {"handover": ""})
        return
    if record.handle:
        case.update(handle=replace(record.handle, handed_over=True))
    responder.stop(case, HANDOVER, Stop())


def requeue_if_handed_over(record: RunRecord | None, clock: Clock) -> None:
    """Has the batch job requeued if its training was stopped for that.

    It then does not return, so that the script does not go on as if training were over.
    """
    inside = allocation_in(os.environ)
    if inside and record and record.stopped_by == HANDOVER and _job_of(record) and not was_requeued(record):
        scheduler, allocation = inside
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        scheduler.requeue(allocation, clock)
