"""Answers a run's findings with their playbooks."""

from babysit.frozen import replace
from babysit.model.errors import Refusal
from babysit.model.finding import Finding
from babysit.model.plan import STOP_CRASHED, Plan
from babysit.recovery import incidents, leftovers, rescues, scheduled
from babysit.recovery.case import Case
from babysit.recovery.journal import action_for, new_plan_id
from babysit.recovery.keeper import Keeper
from babysit.recovery.operator import Operator
from babysit.recovery.plan import guards
from babysit.recovery.plan.picker import TooEarly
from babysit.recovery.plan.planner import Planner
from babysit.recovery.plan.triage import ERROR_PATIENCE_S, awaits_evidence, is_softened, may_act, playbook_for
from babysit.recovery.step import options_in, write_step
from babysit.recovery.steps.stop import Stop
from babysit.recovery.steps.write_issue import WriteIssue


class Responder(Operator):
    """An `Operator` that also repairs by itself: it plans and carries out the playbook of each finding.

    `patience_s` is how long a mere warning must last before it is worth an issue file.
    """

    def __init__(self, patience_s: float = 0) -> None:
        super().__init__()
        self._patience_s = patience_s
        self._weighed: set[str] = set()
        self.keeper = Keeper(self._copier)

    def respond(self, case: Case, *, only: str | None = None) -> None:
        """One turn of automatic repair. `only` restricts it to the finding of one rule."""
        if scheduled.is_out_of_our_hands(case):
            return
        self.keeper.look_after_copies(case)
        rescues.record_rescues(case)
        if case.record.journal:
            launched = case.record.handle
            self._stepper.advance(case)
            self.keeper.keep_newest(case)
            if case.record.journal or case.record.handle != launched:
                return
        for finding in case.verdict.findings:
            if _wants_answer(finding) and only in (None, finding.rule):
                launched = case.record.handle
                self._answer(case, finding)
                if case.record.journal or case.record.handle != launched:
                    return
        self.keeper.keep_newest(case)
        self._wrap_up(case)

    def preview(self, case: Case) -> None:
        """Adds what `respond` would do to this turn's report. Touches nothing."""
        for finding in () if case.record.journal or scheduled.is_out_of_our_hands(case) else case.verdict.findings:
            if _wants_answer(finding) and (planned := self._plan(case, finding)):
                plan, refusal = planned
                case.passing.append(
                    replace(action_for(case, plan, "refused" if refusal else "planned"), reason=refusal)
                )
                if plan.launch:
                    return

    def _answer(self, case: Case, finding: Finding) -> None:
        lasted = case.now - case.verdict.timers.get(finding.key, 0)
        softened = is_softened(case, finding) and case.run.job.live
        if finding.severity == "warning" and (finding.playbook == "report" or softened) and lasted < self._patience_s:
            return
        if softened:  # a report of it now must not pass for the answer, should the evidence come
            finding = replace(finding, subject="doubtful")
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
        if options_in(plan.steps, Stop) and case.project.rules[finding.rule].state == "finished":
            case.update(ended_well=finding.rule)
        self._carry_out(case, plan)

    def _plan(self, case: Case, finding: Finding) -> tuple[Plan, str | None] | None:
        """A plan, or an empty one with the reason for refusing; None while it is too early to say."""
        playbook, incident, given_up = playbook_for(case, finding)
        report = Plan(id=new_plan_id(), playbook=playbook.id, finding=finding, incident=incident)
        report = replace(report, steps=tuple(map(write_step, options_in(playbook.steps, WriteIssue))))
        if awaits_evidence(case, finding, playbook):
            if finding.severity == "critical" and not scheduled.may_predate_requeue(case, finding):
                _keep_watching(case, report, finding, "only the log says so; watching whether the job goes on")
            return None
        if not may_act(case, finding, playbook):
            return self._hold_back(case, report, finding)
        try:
            plan = replace(Planner(case, playbook, finding).plan(report.id), incident=incident)
        except TooEarly as reason:
            _keep_watching(case, report, finding, str(reason))
            return None
        except Refusal as refusal:
            stop = _stop_instead(case, report, finding)
            return (stop, None) if stop else (report, str(refusal))
        except Exception as problem:  # a user's playbook may hold any mistake
            return report, f"playbook {playbook.id} could not be planned: {type(problem).__name__}: {problem}"
        return replace(plan, notes=(*given_up, *plan.notes)), None

    def _hold_back(self, case: Case, report: Plan, finding: Finding) -> tuple[Plan, str | None] | None:
        """A silent job that may be at work is reported once, and stays open to repair should it come to stand still."""
        if scheduled.may_predate_requeue(case, finding):
            return None
        trends = case.run.trends
        if trends.standing_still is None or (finding.from_error and (trends.idle_s or 0) < ERROR_PATIENCE_S):
            _keep_watching(case, report, finding, "the job is still alive; watching whether it goes on")
            return None
        busy = replace(finding, subject="busy")
        if busy.key in case.record.answered:
            return None
        reason = (
            "the job is silent but still busy, so it was left alone; --stall-after overrides this, and "
            f"{case.run.how_to_restart}"
        )
        return replace(report, finding=busy), reason

    def _retract_if_premature(self, case: Case, plan: Plan) -> None:
        """A fix that looked good, but whose fault came back before the run got any further, did not work."""
        last = next(reversed(case.relaunches), None)
        if not (last and plan.finding and plan.incident == last.rule and last.outcome in ("verified", "unverified")):
            return
        if guards.restarts_without_progress(case) or guards.went_bad_no_further(case.run.hook, last):
            retracted = replace(last, outcome="failed", reason="the fault came back before the run got any further")
            case.update(actions=case.with_action(retracted))

    def _wrap_up(self, case: Case) -> None:
        if case.verdict.state == "finished" and not case.run.job.live and not case.record.wrapped_up:
            incidents.resolve_open_issues(case)
            self.keeper.finish(case.run)
            leftovers.drop_copies(case)
            case.update(wrapped_up=True)


def _wants_answer(finding: Finding) -> bool:
    return bool(finding.playbook) and finding.severity != "info"


def _stop_instead(case: Case, report: Plan, finding: Finding) -> Plan | None:
    """Ends a job that died of an exception and lingers, where it cannot be repaired. The refusal follows its end."""
    crashed, playbook = replace(finding, subject="crashed"), case.project.playbooks[STOP_CRASHED]
    lingers = case.run.job.live and case.run.hook.uncaught and finding.from_error
    if not lingers or crashed.key in case.record.answered or not may_act(case, finding, playbook):
        return None
    try:
        plan = Planner(case, playbook, crashed).plan(report.id)
    except Refusal:
        return None
    return replace(plan, incident=report.incident, steps=tuple(map(write_step, options_in(plan.steps, Stop))))


def _keep_watching(case: Case, plan: Plan, finding: Finding, reason: str) -> None:
    case.passing.append(replace(action_for(case, plan, "pending"), id=finding.key, reason=reason))
