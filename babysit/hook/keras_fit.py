"""Resumes and resizes Keras's `fit`.

A batch is resized inside the training step, in pieces whose gradients are added up. Keras's own accumulation would add
variables to the optimizer, which its checkpoints then would not fit.
"""

from __future__ import annotations

import sys
from typing import Any

from . import guard, record, supply

_ADAPTER = "keras"
_MOST_RESULTS = 200  # epochs, so that the record stays small


def adapt(module: Any) -> None:
    """Wraps the list of callbacks, through which `fit` tells what it does. It adds none."""
    supply.around(module.CallbackList, "on_train_begin", _begin)
    guard.wrap(module.CallbackList, "on_epoch_begin", _epoch_began)
    supply.around(module.CallbackList, "on_epoch_end", _end_epoch)
    supply.around(module.CallbackList, "on_train_end", _end)


def _begin(original: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
    model = callbacks.model
    if not hasattr(model, "train_function"):  # a loop of the script's own
        return original(callbacks, *args, **kwargs)  # type: ignore[no-any-return]
    given = supply.begin(_ADAPTER)
    guard.call(_describe, callbacks, given.get("memory", {}))
    for callback in callbacks.callbacks if given.get("checkpoint") else ():
        if type(callback).__name__ == "CSVLogger":
            callback.append = True
    original(callbacks, *args, **kwargs)
    if given.get("checkpoint"):
        _restore(callbacks, given["checkpoint"], given["memory"])
    if "batch_size" in given.get("knobs", {}):
        _train_in_pieces(model, given["knobs"]["batch_size"][1])
    elif "keras.src.backend.torch" in sys.modules:
        guard.call(_note_batch_size, model)
    supply.announce(given)
    return None


def _describe(callbacks: Any, memory: dict[str, Any]) -> None:
    why = None
    if getattr(callbacks.model, "optimizer", None) is None:
        why = "its model has no optimizer, so its checkpoints do not tell how far it had come"
    elif not (callbacks.params.get("steps") or memory.get("steps")):
        why = _UNKNOWN_EPOCH
    supply.note(cannot_resume=why, memory=memory)


_UNKNOWN_EPOCH = "the length of its epochs is not known, so its checkpoints do not tell how far it had come"


def _steps_of(model: Any) -> int:
    """Batches, also where the optimizer accumulates."""
    return int(model.optimizer._iterations.numpy())


def _remember(**changed: Any) -> None:
    supply.note(memory={**supply.facts().get("memory", {}), **changed})


def _is_watched(callbacks: Any) -> bool:
    return supply.facts().get("adapter") == _ADAPTER and getattr(callbacks.model, "optimizer", None) is not None


def _epoch_began(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if _is_watched(args[0]) and "first" not in supply.facts().get("memory", {}):
        _remember(first=[int(guard.argument(args, kwargs, 1, "epoch")), _steps_of(args[0].model)])


def _end_epoch(original: Any, callbacks: Any, epoch: int, logs: Any = None) -> None:
    guard.call(_remember_results, callbacks, epoch, logs or {})  # before a checkpoint of this epoch is saved
    original(callbacks, epoch, logs)
    guard.call(_epoch_ended, callbacks, epoch)


def _remember_results(callbacks: Any, epoch: int, logs: dict[str, Any]) -> None:
    if _is_watched(callbacks):
        earlier = [entry for entry in supply.facts().get("memory", {}).get("results", ()) if entry[0] < epoch]
        numbers = {name: value for name, value in logs.items() if isinstance(value, float) or _is_scalar(value)}
        results = {name: record.number(float(value)) for name, value in numbers.items()}
        _remember(results=[*earlier, [int(epoch), results]][-_MOST_RESULTS:])


def _is_scalar(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0 and not getattr(value, "requires_grad", False)


def _fill_history(callbacks: Any, epochs: range, results: dict[int, dict[str, Any]]) -> None:
    """Scripts plot what `fit` returns against all their epochs. One that was not remembered is NaN."""
    names = {name: None for each in results.values() for name in each}
    for history in (each for each in callbacks.callbacks if type(each).__name__ == "History"):
        for epoch in epochs:
            history.on_epoch_end(epoch, {name: float(results.get(epoch, {}).get(name, "nan")) for name in names})


def _epoch_ended(callbacks: Any, epoch: int) -> None:
    """Notes what no checkpoint holds: how many steps make an epoch, and the best scores so far."""
    first = supply.facts().get("memory", {}).get("first")
    if not (_is_watched(callbacks) and first):
        return
    epochs = epoch + 1 - first[0]
    steps = (_steps_of(callbacks.model) - first[1]) // max(epochs, 1)
    best = [None if each.best is None else record.number(float(each.best)) for each in _savers(callbacks)]
    _remember(steps=supply.facts()["memory"].get("steps") or steps, best=best)
    supply.note(cannot_resume=None if steps else "its training step does not use the model's own optimizer")


def _savers(callbacks: Any) -> list[Any]:
    return [each for each in callbacks.callbacks if getattr(each, "save_best_only", False) and hasattr(each, "best")]


def _restore(callbacks: Any, path: str, memory: dict[str, Any]) -> None:
    model, (epoch, steps) = callbacks.model, memory.get("first", (0, 0))
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    model.load_weights(path)
    if _steps_of(model) <= steps:
        raise RuntimeError(f"babysit cannot resume from {path}: it does not hold the optimizer's state")
    model._initial_epoch = epoch + (_steps_of(model) - steps) // (memory.get("steps") or callbacks.params["steps"])
    # Else the next epoch would overwrite the best checkpoint, however it scored.
    for saver, best in zip(_savers(callbacks), memory.get("best", ())):
        saver.best = saver.best if best is None else float(best)
    _fill_history(callbacks, range(epoch, model._initial_epoch), dict(memory.get("results", ())))
    _remember(first=[epoch, steps])


def _end(original: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
    original(callbacks, *args, **kwargs)
    if supply.facts().get("adapter") == _ADAPTER:
        if supply.facts().get("resumed_from"):
            callbacks.model._initial_epoch = None  # a later `fit` would begin there too
        supply.end()


def _rows_in(batch: Any) -> int:
    return len(next(part for part in sys.modules["keras.src.tree"].flatten(batch) if part is not None))


def _note_batch_size(model: Any) -> None:
    """Looks at the first batch, and then steps out of the way."""
    original = model.train_function

    def describe(batches: Any) -> None:
        if len(batches) == 1 and not model.jit_compile and getattr(model, "ddp_model", None) is None:
            supply.note(knobs={"batch_size": _rows_in(batches[0]), "grad_accum": 1})

    def babysit_hook(batches: Any) -> Any:
        model.train_function = original
        guard.call(describe, batches)
        return original(batches)

    model.train_function = babysit_hook


def _train_in_pieces(model: Any, size: int) -> None:
    from . import training
    from .batches import pieces

    original, tree = model.train_function, sys.modules["keras.src.tree"]

    def babysit_hook(batches: Any) -> Any:
        (batch,), optimizer = batches, model.optimizer
        rows, apply = _rows_in(batch), optimizer.apply
        sums: dict[int, Any] = {}

        def accumulate(gradients: Any, variables: Any = None) -> None:
            gradients = list(gradients)
            for at, gradient in enumerate(gradients):
                if gradient is not None:
                    sums[at] = sums.get(at, 0) + gradient * ((end - start) / rows)
            if end == rows:
                apply([sums.get(at) for at in range(len(gradients))], variables)

        vars(optimizer)["apply"] = accumulate
        try:
            for span in pieces(rows, size):
                start, end = span.start, span.stop
                training.current().fetched(min(size, rows), 0)  # the most that a piece may hold
                logs = original(
                    [tree.map_structure(lambda part, span=span: None if part is None else part[span], batch)]
                )
        finally:
            del vars(optimizer)["apply"]
        return logs

    model.train_function = babysit_hook
