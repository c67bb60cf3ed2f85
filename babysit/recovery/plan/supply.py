"""Settles what the hook supplies to a relaunch, in place of flags, and tells the hook."""

from collections.abc import Mapping

from babysit.filenames import relative_if_inside
from babysit.frozen import replace
from babysit.model.errors import Refusal
from babysit.model.hook import HookSettings
from babysit.model.job import Launch
from babysit.model.plan import Rollback
from babysit.model.recipe import BY_HOOK
from babysit.model.supply import Supplied, TrainerCall
from babysit.model.units import format_number
from babysit.recovery.case import Case


def with_supplied(case: Case, launch: Launch, knobs: Mapping[str, float], back: Rollback | None) -> Launch:
    """Returns the launch with its checkpoint and with the hook's knobs, those of earlier repairs included."""
    recipe, earlier = case.run.recipe, launch.supplied
    ours = {name for name, knob in recipe.knobs.items() if knob.source == BY_HOOK}
    call = case.run.hook.trainer or (earlier and earlier.call)
    if earlier and earlier.knobs and recipe.trainer is None:
        raise Refusal(f"the hook is turned off, and only it can keep the changed {' and '.join(earlier.knobs)}")
    kept = {
        name: value
        for name, value in (earlier.knobs if earlier else {}).items()
        if earlier and call and earlier.call.knobs.get(name) == call.knobs.get(name)  # else the script was edited
    }
    values = kept | {name: value for name, value in knobs.items() if name in ours}
    back = back if recipe.resume and recipe.resume.source == BY_HOOK else None
    if recipe.trainer is None or not (values or back):
        return replace(launch, supplied=None)
    supplied = Supplied(
        call=replace(call or TrainerCall(adapter=recipe.trainer.adapter), resumed_from=None, not_restored=()),
        checkpoint=back.resume_path if back else None,
        origin=back.source.origin if back else None,
        knobs=values,
    )
    return replace(launch, supplied=supplied)


def supply_notes(case: Case, launch: Launch) -> list[str]:
    """What the action says of it."""
    supplied, trainer = launch.supplied, case.run.recipe.trainer
    if not (supplied and trainer):
        return []
    return [f"the hook gives {trainer.name} {_listed(supplied, 'the checkpoint')}, with no flag"]


def supply_settings(case: Case, launch: Launch) -> HookSettings:
    """The hook's sections `supply` and `stop`."""
    settings: HookSettings = {"stop": {"save": "restart" in case.config.allow and _may_repair(case)}}
    if supplied := launch.supplied:
        checkpoint = relative_if_inside(supplied.checkpoint or "", launch.cwd)
        settings["supply"] = {
            "adapter": supplied.call.adapter,
            "checkpoint": supplied.checkpoint,
            "origin": supplied.origin,
            "knobs": {
                name: (_as_set(name, supplied.call.knobs[name]), _as_set(name, value))
                for name, value in supplied.knobs.items()
            },
            "memory": supplied.call.memory if supplied.checkpoint else {},
            "words": f"supplied to the trainer: {_listed(supplied, checkpoint)}",
        }
    return settings


def _may_repair(case: Case) -> bool:
    """Not under `run --no-fix`."""
    return case.record.repairs_allowed or not case.record.command


def _as_set(name: str, value: float) -> float:
    return value if name == "lr" else int(value)


def _listed(supplied: Supplied, checkpoint: str) -> str:
    knobs = [f"{name} {format_number(value)}" for name, value in supplied.knobs.items()]
    return ", ".join([*[checkpoint] * bool(supplied.checkpoint), *knobs])
