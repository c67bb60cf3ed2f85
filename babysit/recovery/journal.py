"""Carries a plan out, one step after another, saving its place before each."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from babysit.codec import ShapeError
from babysit.filenames import relative_if_inside
from babysit.frozen import replace
from babysit.model.errors import BabysitError, Refusal
from babysit.model.job import SchedulerUnreachable
from babysit.model.plan import FIRST_LAUNCH, STOP_CRASHED, Action, Outcome, Plan
from babysit.model.record import Journal
from babysit.recovery import incidents, placement
from babysit.recovery.case import Case
from babysit.recovery.preserve import manifest
from babysit.recovery.preserve.review import review
from babysit.recovery.staging import Overwritten, stage_all
from babysit.recovery.step import options_in, read_step
from babysit.recovery.steps.run_command import RunCommand
from babysit.recovery.steps.stop import Stop
from babysit.recovery.steps.write_issue import WriteIssue

_STAGING_PATIENCE_S = 0.3
_CLOCK_SKEW_S = 5


def new_plan_id() -> str:
    """Returns a new id made of the local time and four random hex digits."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def action_for(case: Case, plan: Plan, outcome: Outcome) -> Action:
    """Returns the entry that stands for a plan in the run's history, with this outcome."""
    path = plan.rollback.resume_path if plan.rollback else None
    return Action(
        id=plan.id,
        playbook=plan.playbook,
        run=case.run.name,
        rule=plan.finding.rule if plan.finding else None,
        outcome=outcome,
        changes=plan.changes,
        checkpoint=path and path.removeprefix(f"{case.project.root}/"),
        command=plan.launch.argv if plan.launch else (),
        notes=plan.notes,
        time=case.now,
    )


class Stepper:
    """Takes the steps of a run's plan, and keeps its place in the journal of the run's record."""

    def __init__(self, copier: ThreadPoolExecutor) -> None:
        self._copier = copier
        self._staging: dict[str, Future[None]] = {}

    def begin(self, case: Case, plan: Plan, stop_file: str | None = None) -> None:
        """Saves the plan as the run's journal, with a pending action unless it is a first launch. Takes no step."""
        journal = Journal(plan=replace(plan, made_at=case.now), step_began=case.now, stop_file=stop_file)
        if plan.playbook == FIRST_LAUNCH:
            case.update(journal=journal)
            return
        answered = case.record.answered | ({plan.finding.key: plan.id} if plan.finding else {})
        case.update(journal=journal, actions=case.with_action(action_for(case, plan, "pending")), answered=answered)

    def advance(self, case: Case) -> None:
        """Takes every step that can be taken now."""
        journal = case.record.journal
        if journal is None:
            return
        _require_known_steps(case, journal.plan)
        try:
            waiting = self._take_steps(case)
        except Overwritten as problem:
            if journal.plan.by_hand:  # no finding will bring it up again
                self.conclude(case, "refused", f"the job overwrote {problem} while it was being copied; try again")
                return
            actions = tuple(action for action in case.record.actions if action.id != journal.plan.id)
            case.update(journal=None, actions=actions, answered=_unanswered(case, journal.plan))
        except (BabysitError, OSError) as problem:
            if journal.plan.playbook == FIRST_LAUNCH:
                case.update(journal=None)
                raise
            self.conclude(case, "refused" if isinstance(problem, Refusal) else "failed", str(problem))
        else:
            action = case.action(journal.plan.id)
            if waiting is None:
                self.conclude(case, None, None)
            elif action and action.outcome == "pending":
                case.update(actions=case.with_action(replace(action, reason=waiting)))

    def refuse(self, case: Case, reason: str) -> None:
        """Ends the journal as refused, after opening the issue file if the plan asks for one."""
        assert case.record.journal
        self._open_issue(case, case.record.journal.plan)
        self.conclude(case, "refused", reason)

    def conclude(self, case: Case, outcome: Outcome | None, reason: str | None) -> None:
        """Ends the journal. Without an outcome, the steps all went well."""
        assert case.record.journal
        if stop_file := case.record.journal.stop_file:  # left behind, it would stop the next run
            Path(stop_file).unlink(missing_ok=True)
        plan, action = case.record.journal.plan, case.action(case.record.journal.plan.id)
        if action is None:
            case.update(journal=None)
            return
        if outcome:
            action = replace(action, outcome=outcome, reason=reason)
            if case.record.journal.launched_at is None:
                action = replace(action, changes={}, checkpoint=None, command=())
        elif action.outcome == "pending":
            action = replace(action, reason=None, outcome="reported")
            if plan.launch:
                action = replace(action, outcome="unverified", reason="the playbook has no `verify` step")
            elif ran := [step.argv[0] for step in options_in(plan.steps, RunCommand)]:
                reason = f"ran {', '.join(ran)}; its effect is not checked"
                action = replace(action, outcome="unverified", reason=reason)
            elif options_in(plan.steps, Stop) and _answers_an_error(case, plan):
                action = replace(action, notes=(*action.notes, "the job did not exit by itself, and was stopped"))
            elif options_in(plan.steps, Stop):
                action = replace(action, outcome="verified", reason="every process of the job has ended")
        if action.setback and (first := case.run.hook.history[:1]):  # the start-up was lost too
            action = replace(action, setback=replace(action.setback, until=max(first[0].time, action.setback.until)))
        files = placement.files_touched(case, plan) if case.record.journal.placed else []
        incidents.record_action(case, action, files + _unreviewed_copies(case, plan))
        case.update(journal=None, actions=case.with_action(action))
        review(case)

    def _take_steps(self, case: Case) -> str | None:
        while journal := case.record.journal:
            plan = journal.plan
            if not journal.staged:
                if not self._staged(plan):
                    return "copying the checkpoint"
                self._open_issue(case, plan)
                case.update(journal=replace(journal, staged=True, step_began=case.now))
                continue
            if journal.step >= len(plan.steps):
                break
            if case.now < journal.step_began - _CLOCK_SKEW_S:  # the clock was set back
                launched_at = journal.launched_at and min(journal.launched_at, case.now)
                case.update(journal=(journal := replace(journal, step_began=case.now, launched_at=launched_at)))
            step = read_step(plan.steps[journal.step])
            if isinstance(step.options, Stop) and _has_recovered(case, journal):
                case.update(answered=_unanswered(case, plan))
                raise Refusal("the trouble had passed before the job was touched")
            assert step.kind.act
            try:
                if waiting := step.kind.act(case, journal, step.options):
                    return waiting
            except SchedulerUnreachable as problem:
                if plan.playbook == FIRST_LAUNCH:
                    raise
                return f"waiting for the scheduler: {problem}"
            if (after := case.record.journal) and after.plan == plan:
                after = replace(after, step=after.step + 1, step_began=case.now, signalled=False, killed=False)
                case.update(journal=after)
        return None

    def _open_issue(self, case: Case, plan: Plan) -> None:
        """Before the job is touched, while the evidence is still the latest attempt."""
        action = case.action(plan.id)
        if action and plan.finding and plan.incident and options_in(plan.steps, WriteIssue):
            if plan.by_hand and (known := case.record.issues.get(plan.incident)):
                case.update(actions=case.with_action(replace(action, issue=known)))
            else:
                incidents.open_issue(case, action, plan.incident, plan.finding)

    def _staged(self, plan: Plan) -> bool:
        """A large copy goes on in the background, so that it holds up no other run."""
        if not any(back.staged for back in plan.deliveries):
            return True
        if plan.id not in self._staging:
            self._staging[plan.id] = self._copier.submit(stage_all, plan)
        if not wait([self._staging[plan.id]], timeout=_STAGING_PATIENCE_S).done:
            return False
        self._staging.pop(plan.id).result()
        return True


def _require_known_steps(case: Case, plan: Plan) -> None:
    """A plan with a step that this babysit lacks is left as it is, for the babysit that wrote it."""
    try:
        known = all(read_step(step).kind.act for step in plan.steps)
    except ShapeError:
        known = False
    if not known:
        raise BabysitError(f"the repair of {case.run.name} was planned by a newer babysit; upgrade to carry it on")


def _answers_an_error(case: Case, plan: Plan) -> bool:
    """To stop a job that has failed mends nothing, so it is not called verified."""
    rule = case.project.rules.get(plan.finding.rule) if plan.finding else None
    return rule is not None and plan.playbook in (STOP_CRASHED, rule.playbook_if_alive)


def _has_recovered(case: Case, journal: Journal) -> bool:
    """A plan may be old by the time that it is taken up: its copy took long, or its babysit was killed."""
    plan, record = journal.plan, case.record
    untouched = journal.step == 0 and record.hits_at_stop is None and not (journal.launched_at or record.ended_well)
    if plan.by_hand or plan.finding is None or not untouched or not case.run.job.live:
        return False
    return all(finding.rule != plan.finding.rule for finding in (*case.verdict.findings, *case.verdict.pending))


def _unanswered(case: Case, plan: Plan) -> dict[str, str]:
    return {key: answer for key, answer in case.record.answered.items() if answer != plan.id}


def _unreviewed_copies(case: Case, plan: Plan) -> list[str]:
    """Without `babysit run`, nobody may be looking when the job overwrites a file, as with a later best score."""
    folder = manifest.folder_of(case.folder, plan.id)
    if case.record.supervisor or not folder.exists():
        return []
    name = relative_if_inside(str(folder), case.project.root)
    return [f"{name}: what the job had written before the relaunch, until that is known to be unharmed"]
