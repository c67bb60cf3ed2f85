"""A plan is made while the job runs. If the job then saves as it is stopped, the relaunch resumes from that."""

from pathlib import Path

from babysit.checkpoints.clone import remove
from babysit.frozen import replace
from babysit.model.errors import Refusal
from babysit.model.playbook import Playbook
from babysit.model.record import Journal
from babysit.recovery.case import Case
from babysit.recovery.staging import stage_all


def follow_last_save(case: Case, journal: Journal) -> Journal:
    """Returns the journal, with its plan moved on to a later checkpoint if there is one. The job has ended."""
    from babysit.recovery.journal import action_for
    from babysit.recovery.plan.planner import Planner

    before = journal.plan
    if not before.takes_later_save or journal.placed:
        return journal
    try:
        plan = Planner(case, Playbook(id=before.playbook, steps=()), before.finding).with_later_save(before)
        if plan is None:
            return journal
        stage_all(plan)
    except Refusal as refusal:
        case.notices.append(f"what it saved as it stopped is not resumed from: {refusal}")
        return journal
    journal, action = replace(journal, plan=plan), case.action(plan.id)
    assert action
    moved = action_for(case, plan, action.outcome)
    action = replace(action, checkpoint=moved.checkpoint, command=moved.command, notes=moved.notes)
    case.update(journal=journal, actions=case.with_action(action))
    for back in before.deliveries:
        if back.staged:
            remove(Path(back.staged))
    return journal
