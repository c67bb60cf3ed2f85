"""Connects PyTorch to `training`. Everything built on it is seen through these few places."""

from __future__ import annotations

import sys
from time import time
from typing import Any

from . import checkpoint_files, collectives, guard, record, training
from .tensors import torch
from .training import routine

_depth = 0  # of backward passes; activation checkpointing runs one inside another
_begin_step = routine.begin_step


def watch_torch(module: Any) -> None:
    """Watches optimizers, backward passes, loaders and checkpoint files."""
    optimizers = sys.modules["torch.optim.optimizer"]
    if not hasattr(optimizers, "register_optimizer_step_post_hook"):
        raise RuntimeError(f"torch {module.__version__} is older than 2.0")
    optimizers.register_optimizer_step_pre_hook(_before_step)
    optimizers.register_optimizer_step_post_hook(_after_step)
    guard.wrap(optimizers.Optimizer, "__init__", lambda _, args, kwargs: training.current().optimizer_made(args[0]))
    guard.wrap(optimizers.Optimizer, "load_state_dict", _optimizer_filled)
    optimizers.Optimizer.__del__ = optimizer_freed
    guard.wrap(torch.nn.Module, "load_state_dict", _model_filled)
    scalers = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler  # it moved in torch 2.3
    guard.wrap(scalers, "__init__", _scaler_made)
    batches = sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter
    batches.__next__ = _timed(batches.__next__)
    guard.wrap(torch.cuda.CUDAGraph, "replay", lambda *_: training.current().worked())
    torch.autograd.backward = _counted(torch.autograd.backward)
    checkpoint_files.watch_torch()
    collectives.watch_groups()


def hide_from_compiler(dynamo: Any) -> None:
    """Keeps `torch.compile` from tracing the hook.

    Within a compiled function, every Python frame that is not marked like this gets compiled in its turn.
    """
    frames = dynamo.eval_frame
    _ask_once_compiling(frames, getattr(getattr(torch, "compiler", None), "is_compiling", None) or dynamo.is_compiling)
    if hasattr(frames, "FrameExecStrategy"):  # since torch 2.7, and free where `disable` costs at every call
        skip = frames.FrameAction.SKIP
        frames.set_code_exec_strategy(guard.call.__code__, frames.FrameExecStrategy(skip, skip))
    else:
        guard.call = dynamo.disable(guard.call)
    for function in (_before_step, _after_step, optimizer_freed, torch.autograd.backward, guard.wrapped(len, print)):
        frames.skip_code(function.__code__)
    for function in (_timed(next), _Closure.__call__, _Closure.__getattr__, _Closure.__init__, _Closure.pass_on):
        frames.skip_code(function.__code__)


def _ask_once_compiling(frames: Any, is_compiling: Any) -> None:
    """Every optimizer imports the compiler, but few jobs use it, and asking it costs a tenth of the hook's time."""
    if not hasattr(frames, "OptimizeContext"):
        guard.is_traced = is_compiling
        return
    begin = frames.OptimizeContext.__init__

    def babysit_hook(*args: Any, **kwargs: Any) -> None:
        guard.is_traced = is_compiling  # even if the hook has switched itself off
        begin(*args, **kwargs)

    frames.OptimizeContext.__init__ = sys.modules["functools"].wraps(begin)(babysit_hook)


def _counted(backward: Any) -> Any:
    passed = routine.passed

    def babysit_hook(tensors: Any, grad_tensors: Any = None, *args: Any, **kwargs: Any) -> Any:
        global _depth
        if guard.is_traced():
            return backward(tensors, grad_tensors, *args, **kwargs)
        if routine.on_device and not _depth:
            guard.call(routine.begin_pass, tensors)
        _depth += 1
        try:
            result = backward(tensors, grad_tensors, *args, **kwargs)
        finally:
            _depth -= 1
        if not _depth:
            guard.call(passed, tensors, grad_tensors)
        return result

    return sys.modules["functools"].wraps(backward)(babysit_hook)


def _timed(fetch: Any) -> Any:
    fetched = routine.fetched

    def babysit_hook(iterator: Any) -> Any:
        if guard.is_traced():
            return fetch(iterator)
        if routine.on_device:
            guard.call(routine.begin_fetch)
        began = time()
        batch = fetch(iterator)
        guard.call(fetched, iterator, began)
        return batch

    return sys.modules["functools"].wraps(fetch)(babysit_hook)


def _before_step(optimizer: Any, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
    if guard.is_traced():
        return None
    routine.stepping = True
    closure = args[1] if len(args) > 1 else kwargs.get("closure") if kwargs else None
    has_gradients = closure is None or not callable(closure) or isinstance(closure, torch.nn.Module)
    guard.call(_begin_step, optimizer, has_gradients)
    if has_gradients:
        return None
    if type(closure) is _Closure:
        closure.pass_on(optimizer)
        return None
    closure = _Closure(closure, optimizer)
    return ((args[0], closure, *args[2:]), kwargs) if len(args) > 1 else (args, {**kwargs, "closure": closure})


class _Closure:
    """Stands in for a step's closure. Only once that has returned are the gradients there, and clipped or mended."""

    def __init__(self, closure: Any, optimizer: Any) -> None:
        self.__wrapped__, self._optimizer = closure, optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def pass_on(self, optimizer: Any) -> None:
        """Where one optimizer wraps another, it is the inner one's step that is watched."""
        self._optimizer = None if self._optimizer is None else optimizer

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.__wrapped__(*args, **kwargs)
        if not guard.is_traced():
            optimizer, self._optimizer = self._optimizer, None  # some optimizers call it many times
            if optimizer is not None:
                routine.stepping = True  # the closure may have stepped another optimizer
                guard.call(_begin_step, optimizer, True, True)
        return result


def _after_step(optimizer: Any, args: Any, kwargs: Any, stepped: Any = routine.stepped) -> None:
    if guard.is_traced():
        routine.compiled_step = True
    else:
        guard.call(stepped, optimizer)


def optimizer_freed(optimizer: Any, is_finalizing: Any = sys.is_finalizing) -> None:
    """An optimizer's `__del__`."""
    if not is_finalizing():
        guard.call(lambda: training.current().optimizer_freed(optimizer))


def _scaler_made(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if args[0].is_enabled():
        record.current.facts = {**record.current.facts, "has_grad_scaler": True}


def _optimizer_filled(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    training.current().resume.optimizer_filled(args[0])


def _model_filled(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    training.current().model_filled(args[0], guard.argument(args, kwargs, 1, "state_dict"), result.missing_keys)
