"""`scale_knob`: multiplies a knob, such as the batch size."""

import math
from typing import TYPE_CHECKING

from babysit.frozen import frozen
from babysit.model.errors import Refusal
from babysit.model.recipe import BY_HOOK
from babysit.model.snapshot import Run
from babysit.recovery.step import StepKind

if TYPE_CHECKING:
    from babysit.recovery.plan.planner import Planner


@frozen
class ScaleKnob:
    knob: str
    by: float | str
    minimum: float = 0
    compensate: str | None = None  # a knob to scale the other way, so that the product stays


def plan(planner: "Planner", step: ScaleKnob) -> None:
    """Changes the knob and its partner. Raises Refusal if it is at its minimum."""
    adjust, factor = planner.adjust, float(planner.evaluate(step.by))
    before = adjust.value(step.knob)
    after = max(before * factor if step.knob == "lr" else math.floor(before * factor), step.minimum)
    knob = planner.case.run.recipe.knobs.get(step.knob)
    splits = bool(step.compensate and knob and knob.source == BY_HOOK)
    whole = _batch_of_uneven_pieces(planner.case.run) if splits and step.knob == "batch_size" else None
    if whole:
        after = max(math.ceil(before * factor), step.minimum)
    elif splits:  # so that each step keeps exactly its examples
        after = next((size for size in range(int(after), 0, -1) if before % size == 0), after)
    if after == before:
        raise Refusal(f"{step.knob} is already {before:g}, and cannot go lower")
    adjust.set(step.knob, after)
    partner = planner.case.run.recipe.knobs.get(step.compensate or "")
    if step.compensate and whole:
        adjust.set(step.compensate, math.ceil(whole / after))
    elif step.compensate and partner:
        was = partner.value or 1
        adjust.set(step.compensate, round(was * before / after), before=was)
        if (product := adjust.knobs[step.compensate] * after) != was * before:
            adjust.notes.append(f"the effective batch goes from {was * before:g} to {product:g}")
    elif splits:
        adjust.notes.append("this trainer cannot accumulate gradients, so the effective batch shrinks too")
    elif step.compensate and not planner.case.run.recipe.keeps_effective_batch:
        adjust.notes.append("the script has no gradient accumulation knob, so the effective batch shrinks too")


def _batch_of_uneven_pieces(run: Run) -> float | None:
    """The script's own batch size, if the hook can split that into pieces of any size."""
    trainer, call = run.recipe.trainer, run.hook.trainer
    return call.knobs.get("batch_size") if trainer and trainer.uneven_pieces and call else None


STEP = StepKind(options=ScaleKnob, plan=plan, act=None, expressions=("by",))
