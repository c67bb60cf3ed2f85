"""Tells the hook what it may rescue, and records each of its rescues as an action with an issue file."""

from pathlib import Path

from babysit.config.project import param_value
from babysit.engine.expressions import evaluate
from babysit.frozen import replace
from babysit.model.finding import Finding
from babysit.model.hook import HookSettings
from babysit.model.plan import IN_PLACE, Action, Outcome, Plan
from babysit.model.rescue import Rescue
from babysit.model.snapshot import Run
from babysit.model.units import format_number
from babysit.recovery import incidents
from babysit.recovery.case import Case
from babysit.recovery.step import options_in
from babysit.recovery.steps.rescue_in_place import RescueInPlace

_RULE = "loss-nan"
_SYMPTOMS = {
    "batch": "One batch made the weights NaN or inf at step {step}{where}.",
    "batches": "The weights went NaN or inf within {steps}{where}, with no climb in the loss before.",
    "climb": "The loss climbed from about {loss}, and had blown up by step {step}{where}.",
    "repeat": "The weights went NaN or inf again at step {step}{where}.",
}


def rescue_settings(case: Case, plan: Plan, steps_before: int) -> HookSettings:
    """The hook's section `rescue`, from the playbook that answers a NaN loss."""
    section: dict[str, object] = {"lr_scale": case.record.lr_scale_in_place, "steps_before": steps_before}
    rule = next((rule for rule in case.project.enabled_rules if rule.id == _RULE), None)
    playbook = case.project.playbooks.get(rule.playbook or "") if rule else None
    if playbook and "restart" in case.config.allow and (case.record.repairs_allowed or not plan.by_hand):
        params = {name: param_value(value) for name, value in playbook.params.items()}
        for step in options_in(playbook.steps, RescueInPlace)[:1]:
            section |= {name: float(evaluate(value, params | {"params": params})) for name, value in vars(step).items()}
        section |= {} if "lr" in case.config.allow else {"factor": 1}
    return {"rescue": section}


def record_rescues(case: Case) -> None:
    """Adds an action for each new rescue, settles those that were pending, and retracts one that did not last."""
    hook, handle = case.run.hook, case.record.handle
    if not (hook.rescues and handle and handle.receipt):
        return
    for rescue in hook.rescues:
        action_id = f"{Path(handle.receipt).name}-{hook.pid}-{rescue.number}"
        known = case.action(action_id)
        if _is_settled(known, case.run, rescue) if known else not rescue.is_listed:
            continue
        action = _action(case.run, rescue, action_id)
        if known is None:
            incidents.open_issue(case, action, _RULE, _finding(case.run, rescue), rescue)
        action = replace(action, issue=(case.action(action_id) or action).issue)
        if action.outcome != "pending":
            incidents.record_action(case, action, [])
        case.update(actions=case.with_action(action))


def _is_settled(known: Action, run: Run, rescue: Rescue) -> bool:
    """A loss may come back late, and a verified rescue be undone."""
    if known.outcome == "unverified":
        return _outcome(run, rescue)[0] != "verified"
    return not _was_undone(run, rescue) if known.outcome == "verified" else known.outcome != "pending"


def _action(run: Run, rescue: Rescue, action_id: str) -> Action:
    outcome, reason = _outcome(run, rescue)
    lowered, rate = rescue.lr_factor != 1, (rescue.lr or 1) * rescue.lr_scale
    back = rescue.step - rescue.rows_to_step
    rows = f"an earlier step had spoilt {rescue.rows_reset} of the weights' rows, and those went back {back} steps"
    return Action(
        id=action_id,
        playbook=IN_PLACE,
        run=run.name,
        rule=_RULE,
        outcome=outcome,
        reason=f"dropped {rescue.dropped_steps(run.hook.steps_before)}, with no restart; {reason}",
        changes={"lr" if rescue.lr else "lr_scale": (rate / rescue.lr_factor, rate)} if lowered else {},
        notes=("the rate that the script prints and saves lacks this change",) * lowered
        + (rows,) * bool(rescue.rows_reset)
        + ("a copy of the model that had gone bad too was given the restored weights",) * bool(rescue.averages_reset)
        + ("other tensors that the script keeps in the model's shapes are still bad",) * bool(rescue.left_spoilt),
        time=rescue.time,
        setback=rescue.setback(run.hook.steps_before),
    )


def _was_undone(run: Run, rescue: Rescue) -> bool:
    """Whether it was to cure a lasting trouble, and the next rescue threw away all that was done since."""
    following = run.hook.rescues[rescue.number : rescue.number + 1]
    is_lasting = rescue.cause != "batch" and not rescue.model_ended
    return is_lasting and any(later.back_to_step <= rescue.step for later in following)


def _outcome(run: Run, rescue: Rescue) -> tuple[Outcome, str]:
    latest = rescue.number == len(run.hook.rescues) and not rescue.model_ended
    if latest and run.hook.weights_finite is False:
        return "failed", "the weights went bad again"
    if _was_undone(run, rescue):
        return "failed", "the trouble came back"
    if rescue.held and rescue.loss_is_usual:
        return "verified", f"the hook saw {rescue.steps_after} more steps with finite weights"
    if rescue.held and latest and run.job.live and not (rescue.has_had_time or rescue.overruled):
        return "pending", "waiting for the loss to come back down"
    if rescue.held:
        after, before = format_number(rescue.loss_after or 0), format_number(rescue.loss_to_reach)
        return "unverified", f"the weights are finite, but the loss is {after} where it had been {before}"
    if rescue.overruled:
        return "unverified", "the script then loaded weights of its own"
    if not (latest or rescue.model_ended):
        return "failed", "the trouble came back"
    if latest and run.job.live:
        return "pending", "waiting for training to advance"
    what = "the job" if latest else "that model's training"
    return "unverified" if rescue.loss_is_back else "failed", f"{what} ended {rescue.steps_after} steps later"


def _finding(run: Run, rescue: Rescue) -> Finding:
    kind = "batches" if rescue.cause == "batch" and rescue.dropped > 1 else rescue.cause
    message = _SYMPTOMS[kind].format(
        steps=rescue.dropped_steps(run.hook.steps_before),
        step=rescue.last_step(run.hook.steps_before),
        loss=format_number(rescue.loss_to_reach),
        where=f", in {', '.join(rescue.parameters)}" if rescue.parameters else "",
    )
    advice = (
        f"Look for NaN or an outlier in the data of {'that batch' if kind == 'batch' else 'those steps'}."
        if rescue.cause == "batch"
        else "Next time, start with the lower learning rate, or clip the gradients."
    )
    return Finding(rule=_RULE, run=run.name, severity="critical", message=message, advice=advice, grade="witnessed")
