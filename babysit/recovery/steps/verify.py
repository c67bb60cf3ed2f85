"""`verify`: waits for the proof that the repair worked."""

import os

from babysit.frozen import frozen, replace
from babysit.jobs.registry import scheduler_of
from babysit.model.plan import variables_in
from babysit.model.record import Journal
from babysit.model.units import Seconds
from babysit.probes.settings import environments_of, listening_ports
from babysit.recovery.case import Case
from babysit.recovery.preserve.review import DID_NOT_RESUME
from babysit.recovery.proof.changes import ProofSources
from babysit.recovery.proof.verify import prove
from babysit.recovery.step import StepFailed, StepKind, keep, write_step
from babysit.recovery.steps.stop import Stop

_CLEARED = (
    "the script deleted its checkpoints as it started, and began again. They were preserved; "
    "make it skip that when it resumes"
)


@frozen
class Verify:
    advances: int = 3
    timeout: Seconds = Seconds(3600)
    compare_speed: bool = False


def act(case: Case, journal: Journal, step: Verify) -> str | None:
    """Gives the action its outcome once the evidence is in, and stops a job that started over."""
    plan, action = journal.plan, case.action(journal.plan.id)
    assert action
    if scheduler_of(case.run.job) and case.run.job.state in ("pending", "unknown"):
        return f"waiting for job {case.run.job.job_id} to run ({case.run.job.reason or 'queued'})"
    launched_at = max(journal.launched_at or journal.step_began, case.run.job.started_at or 0)
    fresh = not plan.launch or case.run.attempt.launch_id == plan.id or bool(case.record.launch_logs)
    if not fresh and case.run.job.state != "gone" and case.now - launched_at < step.timeout:
        return "waiting for the relaunched job's first output"
    pids = case.run.job.pids if variables_in(plan.changes) else ()
    seen = ProofSources(case.run, environments=environments_of(pids), ports=listening_ports(pids))
    proof = prove(plan, step, seen, case.verdict, launched_at, case.now)
    if proof.outcome == "pending":
        return proof.reason
    if proof.ineffective:
        changes = {knob: change for knob, change in case.record.changes.items() if knob not in proof.ineffective}
        case.update(ineffective=(*case.record.ineffective, *proof.ineffective), changes=changes)
    if proof.outcome == "failed" and not proof.started_over:
        raise StepFailed(proof.reason)
    if proof.started_over and plan.rollback and not os.path.exists(plan.rollback.resume_path):
        proof = replace(proof, reason=_CLEARED)
    actions = case.with_action(replace(action, outcome=proof.outcome, reason=proof.reason))
    if proof.started_over:
        # Left running, it would overwrite the checkpoints that hold the progress.
        undo = replace(journal, plan=replace(plan, steps=(write_step(Stop()),)), step=0, step_began=case.now)
        case.update(actions=actions, journal=undo, stopped_by=DID_NOT_RESUME)
    else:
        case.update(actions=actions)
    return None


STEP = StepKind(options=Verify, plan=keep, act=act, harmless=True)
