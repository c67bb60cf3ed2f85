"""`notify`: sends a notification."""

from typing import TYPE_CHECKING

from babysit.frozen import frozen, replace
from babysit.model.record import Journal
from babysit.recovery.case import Case
from babysit.recovery.step import StepKind

if TYPE_CHECKING:
    from babysit.recovery.plan.planner import Planner


@frozen
class Notify:
    message: str  # a template


def plan(planner: "Planner", step: Notify) -> Notify:
    """Fills in the message."""
    return replace(step, message=planner.render(step.message))


def act(case: Case, journal: Journal, step: Notify) -> str | None:
    """Hands the message to this turn's events."""
    case.notices.append(step.message)
    return None


STEP = StepKind(options=Notify, plan=plan, act=act, templates=("message",), harmless=True)
