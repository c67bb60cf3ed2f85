"""Adds to a recipe what the hook can supply where the script has no flag: the checkpoint, and some knobs."""

from babysit.config.frameworks import known
from babysit.frozen import replace
from babysit.model.hook import Hook
from babysit.model.recipe import BY_HOOK, Knob, Recipe, Resume
from babysit.model.supply import Supplied, Trainer, TrainerCall

_BATCH = ("batch_size", "grad_accum")


def with_supply(recipe: Recipe, hook: Hook, supplied: Supplied | None, *, launched: bool) -> Recipe:
    """Returns the recipe with the resume and knobs that the hook can give the next launch.

    `supplied` is what the latest launch was given. `launched` says that babysit made that one, so that the hook had
    its chance to see the trainer. Otherwise the script's source decides.
    """
    if hook.turned_off:
        return replace(recipe, trainer=None)
    call = hook.trainer or (supplied.call if supplied else None)
    trainer = _called(recipe, call) if call else recipe.trainer
    if trainer is None or (call is None and launched):
        return recipe
    recipe = replace(recipe, trainer=trainer, knobs=recipe.knobs | (_knobs(recipe, call, supplied) if call else {}))
    if recipe.resume or recipe.cannot_resume:
        return recipe
    if why := _why_not(trainer, call, hook):
        return replace(recipe, cannot_resume=why)
    return replace(recipe, resume=Resume(source=BY_HOOK))


def _called(recipe: Recipe, call: TrainerCall) -> Trainer | None:
    from babysit.launch.script.trainer import as_trainer

    if recipe.trainer and recipe.trainer.adapter == call.adapter:
        return recipe.trainer
    described = [as_trainer(hooked, once=False) for hooked in known().hooked_trainers if hooked.adapter == call.adapter]
    # Libraries that share an adapter differ in their knobs.
    return max(described, key=lambda trainer: len(call.knobs.keys() & trainer.knobs), default=None)


def _why_not(trainer: Trainer, call: TrainerCall | None, hook: Hook) -> str | None:
    """A relaunch runs the script from its top, and only its first training call is resumed."""
    unclear = "so a relaunch could give one of them another's checkpoint. Have the script resume, and set `resume:`"
    if call is None:
        return None if trainer.once else f"it may call {trainer.name} several times, {unclear}"
    if (count := max(call.calls, hook.models)) > 1:
        return f"it has begun {count} trainings in turn, {unclear}"
    if call.returned and not trainer.once:
        return f"its first training is over and others may follow, {unclear}"
    return call.cannot_resume


def _knobs(recipe: Recipe, call: TrainerCall, supplied: Supplied | None) -> dict[str, Knob]:
    """Flags come first. But where one for the batch has none for accumulation beside it, the hook turns both."""
    given = supplied.knobs if supplied else {}
    names = call.knobs.keys() - recipe.knobs.keys()
    if names.intersection(_BATCH):
        stated = any(recipe.knobs[name].source == "config" for name in _BATCH if name in recipe.knobs)
        names = names - set(_BATCH) if stated else names | call.knobs.keys() & _BATCH
    if call.calls > 1:  # only the first call would get them
        return {}
    edited = {name for name in given if supplied and supplied.call.knobs.get(name) != call.knobs.get(name)}
    values = call.knobs | {name: value for name, value in given.items() if name not in edited}
    return {name: Knob(flag="", value=values[name], source=BY_HOOK) for name in call.knobs if name in names}
