"""Holds back a step that is sure to spoil the weights, which for a large model is far quicker than undoing it.

That it is sure is found out by trying the step on a copy of the optimizer, with one small parameter of each group.
"""

from __future__ import annotations

import copy
import math
import sys
from collections import defaultdict, deque
from contextlib import contextmanager, nullcontext
from enum import Enum
from types import FunctionType
from typing import Any, Callable, Iterator

from . import agreement, guard
from .step_checks import with_spoilt_momentum
from .tensors import Tensor, read_norms, readable, torch
from .trained_parameters import trained_by

_IMMUTABLE = (int, float, str, type(None), torch.dtype, torch.device, Enum)
_DEEPEST = 6
_HOOKS = "_optimizer_"  # torch's tables of an optimizer's hooks


class HeldStep:
    """`spoilt` has the ids of the parameters that it would spoil. After `end`, `take` takes it after all."""

    def __init__(self, spoilt: list[int], take: Callable[[], object], end: Callable[[], None] = lambda: None) -> None:
        self.spoilt, self.take, self.end = spoilt, take, end


def hold_back(optimizer: Any) -> HeldStep | None:
    """Has the coming step run on a small copy instead. None where the optimizer might deal with its gradients."""
    if not isinstance(optimizer, torch.optim.Optimizer):
        held: HeldStep | None = optimizer.hold_back()  # an adapter's
        return held
    kind = type(optimizer)
    if kind.__del__ is not torch.optim.Optimizer.__del__ or not hasattr(kind.step, "hooked"):
        return None
    parameters = [value for value in trained_by([optimizer]) if value.grad is not None]
    sizes = gradient_norms([value.grad for value in parameters])
    spoilt = [id(value) for value, size in zip(parameters, sizes) if not math.isfinite(size)]
    if not (spoilt and _is_sure_to_spoil(optimizer, set(spoilt))):
        return None
    own = dict(vars(optimizer))

    def end() -> None:
        vars(optimizer).update(own)
        for name in vars(optimizer).keys() - own.keys():
            del vars(optimizer)[name]

    vars(optimizer).update(_small_copy(optimizer, set(spoilt)))
    return HeldStep(spoilt, lambda: _step_unseen(optimizer), end)


def gradient_norms(gradients: list[Any]) -> list[float]:
    """The norm of each. One that cannot be read counts as 0."""
    found = [readable(gradient._values() if gradient.is_sparse else gradient) for gradient in gradients]
    return read_norms([torch.zeros(1) if data is None else data for data in found])


def inside_other_hooks(optimizer: Any, before: Callable[[], None], after: Callable[[], None], *, wait: bool) -> None:
    """Calls two functions around the coming step, and within the script's own step hooks.

    Those may mend or read the gradients, or average the weights. `wait` says that the pre-hooks have yet to run.
    """
    pending = [before]

    def last_pre_hook(*_: Any) -> None:
        if pending:
            guard.call(pending.pop())

    def stepped() -> None:
        optimizer._optimizer_step_pre_hooks.pop(__name__, None)
        try:
            guard.call(after)
        finally:
            vars(optimizer).pop("_optimizer_step_code", None)

    vars(optimizer)["_optimizer_step_code"] = stepped  # torch calls it between the step and the post-hooks
    if wait:
        optimizer._optimizer_step_pre_hooks[__name__] = last_pre_hook
    else:
        last_pre_hook()


def has_other_hooks(optimizer: Any) -> bool:
    """Whether a step calls any hook but babysit's own two."""
    module = sys.modules["torch.optim.optimizer"]
    return isinstance(optimizer, module.Optimizer) and bool(
        len(module._global_optimizer_pre_hooks) + len(module._global_optimizer_post_hooks) > 2
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
    )


def post_hooks_of(optimizer: Any) -> list[Any]:
    """The functions that are called after its step."""
    everyones = sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks
    return [*getattr(optimizer, "_optimizer_step_post_hooks", {}).values(), *everyones.values()]


def call_own_post_hook_last() -> None:
    """It was registered before any of the script's. Nothing else is reordered."""
    hooks = sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks
    for key in [key for key, hook in hooks.items() if getattr(hook, "__module__", "").startswith(f"{__package__}.")]:
        hooks.move_to_end(key)


@contextmanager
def as_trial() -> Iterator[None]:
    """Leaves the job's random numbers as they were, and has a call to other ranks raise. They might not answer."""

    class NoCollectives(sys.modules["torch.utils._python_dispatch"].TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if "c10d" in operation.namespace:
                raise RuntimeError("the optimizer calls other ranks")
            return operation(*args, **(kwargs or {}))

    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices), NoCollectives() if agreement.count() > 1 else nullcontext():
        yield


def _is_sure_to_spoil(optimizer: Any, spoilt: set[int]) -> bool:
    """Whether a step spoils finite weights or their momentum. Nothing of the job's is within the trial's reach."""
    trial = object.__new__(type(optimizer))
    try:
        vars(trial).update(_small_copy(optimizer, spoilt), _optimizer_step_pre_hooks={}, _optimizer_step_post_hooks={})
        finite = [value for value in trained_by([trial]) if value.isfinite().all()]
        with as_trial():
            _step_unseen(trial)
    except Exception:  # it needs more than was copied
        return False
    return not all(value.isfinite().all() for value in finite) or bool(with_spoilt_momentum(trial))


def _step_unseen(optimizer: Any) -> None:
    """A step that calls its base class's would call the global hooks from there."""
    module = vars(sys.modules["torch.optim.optimizer"])
    tables = {name: module[name] for name in ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks")}
    module.update({name: {} for name in tables})
    try:
        type(optimizer).step.__wrapped__(optimizer)
    finally:
        module.update(tables)


def _small_copy(optimizer: Any, spoilt: set[int]) -> dict[str, Any]:
    """The optimizer's attributes, with one parameter of each group. Those that cannot be copied are left out."""
    shared = {key: entry for key, entry in optimizer.state.items() if isinstance(key, str)}
    state: dict[Any, Any] = defaultdict(dict, copy.deepcopy(shared))
    groups: list[dict[str, Any]] = [dict(_unshared(group), params=[]) for group in optimizer.param_groups]
    for group, small in zip(optimizer.param_groups, groups):
        if group["params"]:
            value = min(group["params"], key=lambda value: (id(value) not in spoilt, value.numel()))
            twin = value.detach().clone().requires_grad_(value.requires_grad)
            twin.grad = None if value.grad is None else value.grad.clone()
            state[twin] = copy.deepcopy(optimizer.state.get(value, {}), {id(value): twin})
            small["params"].append(twin)
    own = {name: value for name, value in vars(optimizer).items() if name != "state" and not name.startswith(_HOOKS)}
    return dict(_unshared(own), state=state, param_groups=groups)


def _unshared(values: dict[str, Any]) -> dict[str, Any]:
    """Copies of those values that are plain data."""
    return copy.deepcopy({name: value for name, value in values.items() if _is_data(value)})


def _is_data(value: Any, depth: int = 0) -> bool:
    if type(value) in (tuple, list, set, deque, dict, defaultdict):
        parts = value.items() if isinstance(value, dict) else value
        return depth < _DEEPEST and all(_is_data(part, depth + 1) for part in parts)
    if type(value) is Tensor:
        return not value.requires_grad
    return isinstance(value, _IMMUTABLE) or (isinstance(value, FunctionType) and not value.__closure__)
