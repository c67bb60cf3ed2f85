"""Does to a run what the keys ask for. All of it runs on the worker thread."""

import re
from collections.abc import Callable

from babysit.frozen import replace
from babysit.model.errors import BabysitError
from babysit.model.plan import Action
from babysit.model.units import Seconds
from babysit.recovery.case import Case
from babysit.recovery.responder import Responder
from babysit.recovery.steps.stop import Stop
from babysit.state.silences import lift_silences, silence
from babysit.supervisor.loop import Monitor
from babysit.tui.worker import RunRow

_POLITE_S = 60
_LONGEST_ISSUE = 200_000


def propose_fix(row: RunRow, rule: str | None) -> Action:
    """Returns the plan for that rule, or else the first one. Changes nothing. Raises BabysitError if there is none."""
    planner = Monitor(replace(row.monitor.scope, run_id=row.entry.run.id), "plan", row.monitor.clock)
    actions = [action for entry in planner.tick().runs for action in entry.actions]
    plans = [action for action in actions if action.outcome in ("planned", "refused")]
    if not plans:
        waiting = next((action.reason for action in actions if action.outcome == "pending"), None)
        raise BabysitError(f"no fix to propose for {row.label}" + (f" yet: {waiting}" if waiting else ""))
    return next((plan for plan in plans if plan.rule == rule), plans[0])


def apply_fix(row: RunRow, plan: Action) -> Action | None:
    """Begins a plan that was shown, and returns the action. Raises BabysitError if the plan has changed since."""
    fresh = propose_fix(row, plan.rule)
    if (fresh.rule, fresh.playbook, fresh.changes) != (plan.rule, plan.playbook, plan.changes):
        raise BabysitError("the plan has changed since it was shown, so nothing was done")
    return _do(row, lambda responder, case: responder.respond(case, only=plan.rule))


def restart(row: RunRow) -> Action | None:
    """Begins to restart the run with no knob changed, and returns the action that came of it, if any."""
    return _do(row, lambda responder, case: responder.restart(case, {}))


def stop(row: RunRow) -> Action | None:
    """Begins to stop the run's job, and returns the action that came of it, if any."""
    # One STOP file would stop every run that works in the same folder.
    how = Stop(polite=Seconds(_POLITE_S if row.monitor.alone else 0))
    return _do(row, lambda responder, case: responder.stop(case, "babysit watch", how))


def set_silence(row: RunRow, rule: str, seconds: float) -> None:
    """Silences a rule for this run. 0 seconds lifts the silence."""
    store, now = row.monitor.store, row.monitor.clock.now()
    if seconds:
        silence(store, rule, row.entry.run.name, seconds, now)
    else:
        lift_silences(store, rule, row.entry.run.name, now)


def read_issue(row: RunRow, name: str) -> str:
    """Returns an issue file's text without its front matter, which would fill a small screen."""
    with (row.root / name).open(errors="replace") as file:
        return re.sub(r"(?s)\A---\n.*?\n---\n", "", file.read(_LONGEST_ISSUE)).strip()


def _do(row: RunRow, act: Callable[[Responder, Case], None]) -> Action | None:
    """The action that came of it, if any."""
    before: list[Action] = []

    def noting(responder: Responder, case: Case) -> None:
        before.extend(case.record.actions)
        act(responder, case)

    if row.entry.run.id not in row.monitor.watchers:
        raise BabysitError(f"{row.label} is no longer being watched, so nothing was done")
    history = row.monitor.command(row.entry.run.id, noting).history
    return next((action for action in reversed(history) if action not in before), None)
