"""All rules against one run: timers, suppression, the cause and the state."""

from collections.abc import Collection, Mapping

from babysit.engine.evaluate import Firing, fire
from babysit.engine.expressions import MissingData
from babysit.engine.hits import is_outlived, with_its_end_settled
from babysit.frozen import replace
from babysit.model.finding import SEVERITY_ORDER, RunState, Skipped, Verdict
from babysit.model.rule import Rule
from babysit.model.snapshot import Run


def judge(
    run: Run, rules: list[Rule], timers: Mapping[str, float], now: float, silenced: Collection[str] = ()
) -> Verdict:
    """The verdict of all the rules on one run. `timers` says since when each finding's condition has held."""
    run = with_its_end_settled(run)
    firing: list[Firing] = []
    pending: list[Firing] = []
    skipped: list[Skipped] = []
    new_timers: dict[str, float] = {}
    for rule in sorted(rules, key=lambda rule: rule.refines is not None):
        refined = next((result for result in firing if result.rule.id == rule.refines), None) if rule.refines else None
        if rule.refines and not refined:
            continue
        try:
            results = list(fire(rule, run, now, timers, refined))
        except Exception as problem:  # one rule's failure must not hide the findings of the others
            broken = not isinstance(problem, MissingData)
            reason = f"the rule failed: {type(problem).__name__}: {problem}" if broken else str(problem)
            skipped.append(Skipped(rule=rule.id, reason=reason, broken=broken))
            # Missing data neither starts nor resets a timer.
            new_timers |= {key: since for key, since in timers.items() if key.partition(":")[0] == rule.id}
            continue
        for result in results:
            since = new_timers[result.finding.key] = min(timers.get(result.finding.key, now), now)
            # A log on its own has no later look to wait for.
            (firing if run.log_only or now - since >= rule.for_ else pending).append(result)

    muted = {other for result in firing for other in result.rule.suppresses if other != result.rule.id}
    muted |= {result.rule.refines for result in firing if result.rule.refines}
    unmuted = [result for result in firing if result.rule.id not in muted]
    standing = _without_outlived(run, unmuted or firing)  # rules that suppress each other must not all vanish
    standing = _without_unconfirmed(run, _confirmed_by_a_stall(standing))
    cause = _cause(standing)
    meant = any(result.rule.state == "stopped" for result in standing)
    # Whatever else could have been the cause is a follow-on error.
    standing = [result for result in standing if result.cause_rank is None or (cause and result.rule is cause.rule)]
    standing.sort(key=lambda result: (SEVERITY_ORDER.index(result.finding.severity), result is not cause))
    return Verdict(
        state=_state(run, cause, standing),
        cause=cause.rule.id if cause else None,
        meant=meant,
        findings=tuple(result.finding for result in standing if result.rule.id not in silenced),
        silenced=tuple(result.finding for result in standing if result.rule.id in silenced),
        pending=tuple(result.finding for result in pending if result.rule.id not in {*muted, *silenced}),
        skipped=tuple(skipped),
        timers=new_timers,
    )


def _without_outlived(run: Run, standing: list[Firing]) -> list[Firing]:
    """Where the job outlived every error that could be its cause, the likeliest one stays, as a warning."""
    errors = [result for result in standing if result.cause_rank is not None]
    likeliest = _cause(errors)
    if not likeliest or not all(
        error.hit and not error.rule.state and is_outlived(run, error.hit.evidence) for error in errors
    ):
        return standing
    others = [result for result in standing if result.cause_rank is None]
    return [_as_warning(likeliest, "The job carried on after this error."), *others]


def _confirmed_by_a_stall(standing: list[Firing]) -> list[Firing]:
    """A job that has stalled after an error did not get over it."""
    if not any(result.rule.state == "stalled" and result.cause_rank is not None for result in standing):
        return standing
    return [
        replace(result, finding=replace(result.finding, grade="measured", unconfirmed=False))
        if result.finding.unconfirmed and result.cause_rank is not None
        else result
        for result in standing
    ]


def _without_unconfirmed(run: Run, standing: list[Firing]) -> list[Firing]:
    """Text alone does not fail a job that exited 0. The likeliest such cause stays, as a warning."""
    doubtful = [
        result
        for result in standing
        if run.exited_cleanly and result.finding.unconfirmed and result.cause_rank is not None and not result.rule.state
    ]
    others = [result for result in standing if not any(result is one for one in doubtful)]
    likeliest = _cause(doubtful)
    if likeliest is None or _cause(others):
        return others
    return [_as_warning(likeliest, "The job exited 0, and nothing confirms that this made it fail."), *others]


def _as_warning(result: Firing, reason: str) -> Firing:
    message = f"{reason} {result.finding.message}"
    warning = replace(result.finding, severity="warning", message=message, playbook=None, from_error=False)
    return replace(result, finding=warning, cause_rank=None)


def _cause(firing: list[Firing]) -> Firing | None:
    """The highest rank wins; among equals, whichever the log shows first; on one line, the rule that matched it."""

    def order(result: Firing) -> tuple[int, float, bool]:
        line = next((quote.line for quote in result.finding.evidence if quote.line), float("inf"))
        matched = result.hit and (result.hit.first or result.hit.evidence).line == line
        return -(result.cause_rank or 0), line, not matched

    return min((result for result in firing if result.cause_rank is not None), key=order, default=None)


def _state(run: Run, cause: Firing | None, standing: list[Firing]) -> RunState:
    stated = (result for result in standing if not (result.rule.state == "finished" and result.finding.unconfirmed))
    declared = next((result.rule.state for result in stated if result.rule.state), None)
    if run.job.live:
        if declared in ("stalled", "finished"):
            return declared
        return "running" if run.attempt.advances else "starting"
    if cause:
        return cause.rule.state if cause.rule.state in ("stopped", "finished") else "failed"
    if run.stopped_by:
        return "stopped"
    if run.completed:
        return "finished"
    return "failed" if run.job.exit_code else "unknown"
