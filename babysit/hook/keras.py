"""Keras on torch has optimizers and files of its own. Its backward passes are seen as any loop's are."""

from __future__ import annotations

import sys
from typing import Any

from . import guard

_STEPS_A_DEVICE_READING = 256


def _is_on_torch() -> bool:
    return "keras.src.backend.torch" in sys.modules


def watch_optimizers(module: Any) -> None:
    """Counts the steps of Keras's optimizers, and notes their rate."""
    if not _is_on_torch():
        return
    from . import keras_rescue, tensors, training

    def stepped(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if keras_rescue.is_trial(args[0]):
            return
        current = training.current()
        rate = getattr(getattr(args[0], "_learning_rate", None), "value", None)  # a schedule is the job's code
        due = rate is not None and (rate.is_cpu or current.steps % _STEPS_A_DEVICE_READING == 0)
        current.count_step(rate.item() if due and rate is not None and not tensors.is_capturing() else None)

    # Every optimizer calls it once for each update, whether it clips or not, and not while it accumulates.
    guard.wrap(module.BaseOptimizer, "_clip_gradients", stepped)
    keras_rescue.adapt(module.BaseOptimizer)


def watch_files(module: Any) -> None:
    """Notes the models and weights that Keras loads and saves."""
    if not _is_on_torch():
        return
    from . import checkpoint_files, training

    def weights_loaded(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        training.current().resume.loaded(guard.argument(args, kwargs, 1, "filepath"), args[0])
        training.current().rescuer.script_loaded(args[0].parameters())

    guard.wrap(module, "save_model", checkpoint_files.saving(1, "filepath"))
    guard.wrap(module, "save_weights", checkpoint_files.saving(1, "filepath"))
    guard.wrap(module, "load_model", checkpoint_files.loading(0, "filepath"))
    guard.wrap(module, "load_weights", weights_loaded)
