"""Decides what to do about a run's findings, and does what the user asks by hand."""

import secrets
import shutil
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from babysit.checkpoints.catalog import version_of
from babysit.checkpoints.keep import keep, make_room, worth_keeping
from babysit.engine.expressions import evaluate
from babysit.model.errors import BabysitError, Refusal
from babysit.model.finding import Finding
from babysit.model.job import Launch
from babysit.model.plan import Plan
from babysit.model.playbook import PickCheckpoint, Playbook, SetKnob, Start, Step, Stop, Verify, WriteIssue
from babysit.model.report import RunReport
from babysit.model.units import format_duration
from babysit.observe.code import changed_files
from babysit.recovery import guards, incidents, slurm
from babysit.recovery.blowup import is_climbing
from babysit.recovery.case import Case
from babysit.recovery.journal import Stepper, action_for
from babysit.recovery.names import expression_names
from babysit.recovery.planner import Planner
from babysit.recovery.steps import FIRST_LAUNCH

# How long a live job that printed an error is given to recover from it or to end.
_ERROR_PATIENCE_S = 60
_YOUNG_ADVANCES = 100
_YOUNG_S = 60


def _new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Responder:
    """`patience_s` is how long a mere warning must last before it is worth an issue file."""

    def __init__(self, patience_s: float = 0) -> None:
        self._patience_s = patience_s
        self._copier = ThreadPoolExecutor(2, thread_name_prefix="copier")
        self._stepper = Stepper(self._copier)
        self._kept_count: Counter[str] = Counter()
        self._weighed: set[str] = set()
        self._keeping: dict[str, tuple[object, Future[None]]] = {}

    def respond(self, case: Case, *, only: str | None = None) -> None:
        """One turn of automatic repair. `only` restricts it to the finding of one rule."""
        if slurm.is_out_of_our_hands(case):
            return
        if case.record.journal:
            launched = case.record.handle
            self._stepper.advance(case)
            self._keep_checkpoints(case)
            if case.record.journal or case.record.handle != launched:
                return
        for finding in case.verdict.findings:
            if finding.playbook and finding.severity != "info" and only in (None, finding.rule):
                launched = case.record.handle
                self._answer(case, finding)
                if case.record.journal or case.record.handle != launched:
                    return
        self._keep_checkpoints(case)
        self._wrap_up(case)

    def is_eager(self, entry: RunReport) -> bool:
        """A young run may overwrite its first checkpoints within moments, so until two are kept, look more often."""
        run, age = entry.run, time.time() - (entry.run.job.started_at or 0)
        young = run.job.state == "alive" and run.attempt.advances < _YOUNG_ADVANCES and age < _YOUNG_S
        return young and run.recipe.saves_checkpoints is not False and self._kept_count[run.id] < 2

    def carry_on(self, case: Case) -> None:
        """Advances what was begun, and begins nothing."""
        self._stepper.advance(case)

    def preview(self, case: Case) -> None:
        """What `respond` would do. Touches nothing."""
        for finding in () if case.record.journal or slurm.is_out_of_our_hands(case) else case.verdict.findings:
            if finding.playbook and finding.severity != "info" and (planned := self._plan(case, finding)):
                plan, refusal = planned
                case.passing.append(
                    replace(action_for(case, plan, "refused" if refusal else "planned"), reason=refusal)
                )
                if plan.launch:
                    return

    def start(self, case: Case, launch: Launch) -> None:
        plan = Plan(id=_new_id(), playbook=FIRST_LAUNCH, steps=(Step(launch=Start()),), launch=launch, by_hand=True)
        self._run(case, plan)

    def restart(self, case: Case, knobs: Mapping[str, float], *, afresh: bool = False) -> None:
        if case.record.journal and case.record.journal.launched_at is None:
            raise BabysitError(f"a repair of {case.run.name} is under way; wait for it, or `babysit stop` first")
        if case.run.stop_file:
            raise BabysitError(f"{case.run.stop_file.path} asks the job to stop; remove it first")
        cause = next((finding for finding in case.verdict.findings if finding.rule == case.verdict.cause), None)
        remedy = case.project.playbooks.get(cause.playbook or "") if cause else None
        picks = [step.pick_checkpoint for step in remedy.steps if step.pick_checkpoint] if remedy else []
        picks = picks if len(picks) == 1 else []
        if cause and any(cause.rule in other.follows_up for other in case.project.playbooks.values()):
            picks = [PickCheckpoint(which="before-blow-up")]
        if case.run.trends.sweep and case.run.trends.sweep.stored:
            picks = [PickCheckpoint(which="none")]
        steps = (
            Step(pick_checkpoint=picks[0] if picks else PickCheckpoint()),
            *(Step(set_knob=SetKnob(knob=name, to=value)) for name, value in knobs.items()),
            Step(stop=Stop()),
            Step(launch=Start()),
            Step(verify=Verify()),
            Step(write_issue=WriteIssue()),
        )
        plan_id = _new_id()
        try:
            plan = Planner(case, Playbook(id="restart", steps=steps), cause, by_hand=True, afresh=afresh).plan(plan_id)
        except Refusal as refusal:
            refused = action_for(case, Plan(id=plan_id, playbook="restart", finding=cause), "refused")
            case.update(actions=case.with_action(replace(refused, reason=str(refusal))))
            return
        self._abandon(case, "it was restarted by hand")
        case.update(stopped_by=None)
        self._run(
            case, replace(plan, incident=cause.rule if cause else None, edited=tuple(changed_files(case.record.code)))
        )

    def stop(self, case: Case, who: str, how: Stop, *, success: bool = False) -> None:
        """The intent is saved first, so that no babysit restarts the job from here on."""
        if case.run.job.state == "unknown":
            raise BabysitError(f"{case.run.name} cannot be stopped from here: {case.run.job.reason}")
        if distrust := case.folder.store.distrust():
            raise BabysitError(distrust)
        if case.verdict.state != "finished" or case.run.job.live:
            case.update(**{"ended_well" if success else "stopped_by": who})
        self._abandon(case, f"it was stopped by {who}")
        if not (case.job_now().live or case.run.job.pids):
            return
        stop_file = Path(case.run.cwd or ".", "STOP")
        asks = how.polite and case.run.recipe.knows_stop_file and not stop_file.exists()
        plan = Plan(id=_new_id(), playbook="stop", steps=(Step(stop=how),), by_hand=True, notes=(f"by {who}",))
        self._stepper.begin(case, plan, str(stop_file) if asks else None)
        self._stepper.advance(case)

    def enforce_limits(self, case: Case) -> None:
        """Ends a job at --max-steps or --max-time."""
        record, step = case.record, case.run.progress.step
        if case.run.job.state != "alive" or record.ended_well or record.stopped_by:
            return
        if record.journal and record.journal.launched_at is None:
            return
        max_steps, max_time = record.options.max_steps, record.options.max_time
        if max_steps is not None and step is not None and step >= max_steps:
            self.stop(case, f"--max-steps {max_steps}", Stop(), success=True)
        elif max_time is not None and record.began_at and case.now - record.began_at >= max_time:
            self.stop(case, f"--max-time {format_duration(max_time)}", Stop(), success=True)

    def _abandon(self, case: Case, reason: str) -> None:
        if journal := case.record.journal:
            if journal.placed and journal.launched_at is None:
                self._stepper.advance(case)  # the job may have started unrecorded
            if case.record.journal:
                self._stepper.conclude(case, "unverified" if case.record.journal.launched_at else "refused", reason)

    def _run(self, case: Case, plan: Plan) -> None:
        self._stepper.begin(case, plan)
        self._stepper.advance(case)

    def _answer(self, case: Case, finding: Finding) -> None:
        lasted = case.now - case.verdict.timers.get(finding.key, 0)
        if finding.severity == "warning" and finding.playbook == "report" and lasted < self._patience_s:
            return
        earlier = case.action(case.record.answered.get(finding.key, ""))
        # A refusal is weighed once more by each new babysit, since the user may have supplied what it asked for.
        if earlier and (earlier.outcome != "refused" or earlier.id in self._weighed):
            return
        if not (planned := self._plan(case, finding)):
            return
        plan, refusal = planned
        self._weighed.add(plan.id)
        if earlier and refusal == earlier.reason:
            self._weighed.add(earlier.id)
            case.update(actions=case.with_action(replace(earlier, time=case.now)))
            return
        self._retract_if_premature(case, plan)
        if refusal:
            self._stepper.begin(case, plan)
            self._stepper.refuse(case, refusal)
            return
        if any(step.stop for step in plan.steps) and case.project.rules[finding.rule].state == "finished":
            case.update(ended_well=finding.rule)
        self._run(case, plan)

    def _plan(self, case: Case, finding: Finding) -> tuple[Plan, str | None] | None:
        """A plan, or an empty one with the reason for refusing; None while it is too early to say."""
        playbook, incident, given_up = _playbook_for(case, finding)
        report = Plan(id=_new_id(), playbook=playbook.id, finding=finding, incident=incident)
        report = replace(report, steps=tuple(step for step in playbook.steps if step.write_issue))
        if not _may_act(case, finding, playbook):
            return self._hold_back(case, report, finding)
        try:
            plan = replace(Planner(case, playbook, finding).plan(report.id), incident=incident)
        except Refusal as refusal:
            return report, str(refusal)
        except Exception as problem:  # a user's playbook may hold any mistake
            return report, f"playbook {playbook.id} could not be planned: {type(problem).__name__}: {problem}"
        return replace(plan, notes=(*given_up, *plan.notes)), None

    def _hold_back(self, case: Case, report: Plan, finding: Finding) -> tuple[Plan, str | None] | None:
        """A silent job that may be at work is reported once, and stays open to repair should it come to stand still."""
        trends = case.run.trends
        if trends.standing_still is None or (finding.from_error and (trends.idle_s or 0) < _ERROR_PATIENCE_S):
            reason = "the job is still alive; watching whether it goes on"
            case.passing.append(replace(action_for(case, report, "pending"), id=finding.key, reason=reason))
            return None
        busy = replace(finding, subject="busy")
        if busy.key in case.record.answered:
            return None
        reason = (
            "the job is silent but still busy, so it was left alone; `babysit restart` or --stall-after overrides this"
        )
        return replace(report, finding=busy), reason

    def _retract_if_premature(self, case: Case, plan: Plan) -> None:
        """A fix that looked good, but whose fault came back before the run got any further, did not work."""
        last = next(reversed(case.relaunches), None)
        returned = last and plan.finding and plan.incident == last.rule and guards.restarts_without_progress(case)
        if last and returned and last.outcome in ("verified", "unverified"):
            retracted = replace(last, outcome="failed", reason="the fault came back before the run got any further")
            case.update(actions=case.with_action(retracted))

    def _keep_checkpoints(self, case: Case) -> None:
        run, shelf = case.run, case.folder.kept
        version, busy = self._keeping.get(run.id, (None, None))
        planning = case.record.journal and case.record.journal.launched_at is None
        newest = worth_keeping(run.checkpoints or ())
        if newest is None or planning or not run.job.live or (busy and not busy.done()):
            return
        if any(disk.free is not None and disk.free < 16 * newest.size for disk in run.machine.disks or ()):
            make_room(shelf, newest.size)
        if version_of(newest) != version and not is_climbing(run.loss):
            self._kept_count[run.id] += 1
            self._keeping[run.id] = version_of(newest), self._copier.submit(keep, newest, shelf)

    def _wrap_up(self, case: Case) -> None:
        if case.verdict.state == "finished" and not case.run.job.live and not case.record.wrapped_up:
            if case.run.id in self._keeping:
                self._keeping.pop(case.run.id)[1].exception()
            incidents.resolve_open_issues(case)
            shutil.rmtree(case.folder.kept, ignore_errors=True)
            case.update(wrapped_up=True)


def _may_act(case: Case, finding: Finding, playbook: Playbook) -> bool:
    """A live job's silence, or an error that it may be handling, is no proof that it is beyond help."""
    run, state = case.run, case.project.rules[finding.rule].state
    if not run.job.live or not (finding.from_error or state in ("stalled", "finished")):
        return True
    idle_s, limit = run.trends.idle_s or 0, run.options.stall_after
    if limit is not None and idle_s >= limit:
        return True
    if finding.from_error and idle_s < _ERROR_PATIENCE_S:
        return False
    return bool(run.trends.standing_still) or not any(step.stop for step in playbook.steps)


def _playbook_for(case: Case, finding: Finding) -> tuple[Playbook, str, list[str]]:
    """The playbook after any escalation, the incident that it belongs to, and what was given up on."""
    playbooks, incident = case.project.playbooks, finding.rule
    # A failure rule that is not the cause was softened: the evidence does not justify touching the job.
    doubtful = case.project.rules[finding.rule].cause is not None and finding.rule != case.verdict.cause
    if doubtful:
        return playbooks["report"], incident, []
    playbook = playbooks[finding.playbook or "report"]
    if case.run.trends.sweep and any(step.launch for step in playbook.steps):
        # A trial's trouble is the sweep's business, and a sweep has no knobs or checkpoints of its own.
        return playbooks["report" if case.run.job.live else "restart-with-resume"], incident, []
    last = next(reversed(case.relaunches), None)
    if last and last.rule and last.playbook in playbooks and finding.rule in playbooks[last.playbook].follows_up:
        playbook = playbooks[last.playbook]
        incident = next((rule for rule, path in case.record.issues.items() if path == last.issue), last.rule)
    given_up: list[str] = []
    while playbook.escalate and len(given_up) < len(playbooks):
        names = expression_names(case, playbook, finding)
        if names["uses"] < evaluate(playbook.escalate.after, names):
            break
        given_up.append(f"{playbook.id} was tried {names['uses']} time(s) and did not help")
        playbook = playbooks[playbook.escalate.to]
    return playbook, incident, given_up
