"""Holds back a step that is sure to spoil the weights, which for a large model is far quicker than undoing it.

That it is sure is found out by trying the step on a copy of the optimizer, with one small parameter of each group.
"""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from contextlib import nullcontext
from types import FunctionType
from typing import Any, Callable, Iterable

from . import agreement, guard
from .snapshots import trained_by
from .step_checks import with_spoilt_momentum
from .tensors import PendingValues, Tensor, norms, readable, torch

_IMMUTABLE = (int, float, str, type(None), torch.dtype, torch.device)


class HeldStep:
    """`spoilt` has the ids of the parameters that it would have spoilt. `take` takes it after all."""

    def __init__(self, spoilt: list[int], take: Callable[[], object], hide: Iterable[Any] = ()) -> None:
        self.spoilt, self.take = spoilt, take
        self._gradients = [(parameter, parameter.grad) for parameter in hide]
        for parameter, _ in self._gradients:
            parameter.grad = None

    def give_gradients_back(self) -> None:
        for parameter, gradient in self._gradients:
            parameter.grad = gradient


def hold_back(optimizer: Any) -> HeldStep | None:
    """Hides the gradients from the coming step. None where the optimizer might deal with them."""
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
    return HeldStep(spoilt, lambda: kind.step.__wrapped__(optimizer), hide=parameters)


def gradient_norms(gradients: list[Any]) -> list[float]:
    """The norm of each. One that cannot be read counts as 0."""
    found = [readable(gradient._values() if gradient.is_sparse else gradient) for gradient in gradients]
    return PendingValues(norms([torch.zeros(1) if data is None else data for data in found])).values()


def inside_other_hooks(optimizer: Any, before: Callable[[], None], after: Callable[[], None], *, wait: bool) -> None:
    """Calls two functions around the coming step, and within the script's own step hooks.

    Those may mend or read the gradients, or average the weights. `wait` says that the pre-hooks have yet to run.
    """
    pending = [before]

    def last_pre_hook(*_: Any) -> None:
        if pending:
            guard.call(pending.pop())

    def stepped() -> None:
        vars(optimizer).pop("_optimizer_step_code", None)
        optimizer._optimizer_step_pre_hooks.pop(__name__, None)
        guard.call(after)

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


def _no_collectives() -> Any:
    """A context in which a call to other ranks raises. They might not answer a trial."""

    class NoCollectives(sys.modules["torch.utils._python_dispatch"].TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if "c10d" in operation.namespace:
                raise RuntimeError("the optimizer calls other ranks")
            return operation(*args, **(kwargs or {}))

    return NoCollectives() if agreement.count() > 1 else nullcontext()


def _is_sure_to_spoil(optimizer: Any, spoilt: set[int]) -> bool:
    """Whether a step does nothing without gradients, and spoils finite weights or their momentum with them."""
    samples = [
        (group, min(group["params"], key=lambda value: (id(value) not in spoilt, value.numel())))
        for group in optimizer.param_groups
        if group["params"]
    ]
    try:
        with torch.random.fork_rng(devices=[]), _no_collectives():
            idle, stepped = (
                _try_step(optimizer, samples, gradients=False),
                _try_step(optimizer, samples, gradients=True),
            )
    except Exception:  # it needs more than was copied
        return False
    before = [value for _, value in samples]
    after = _samples_in(stepped)
    worse = any(old.isfinite().all() and not new.isfinite().all() for old, new in zip(before, after))
    return (worse or bool(with_spoilt_momentum(stepped))) and all(map(torch.equal, before, _samples_in(idle)))


def _try_step(optimizer: Any, samples: list[tuple[Any, Any]], *, gradients: bool) -> Any:
    """A copy of the optimizer, with the sampled parameters, after a step. Nothing of the job's is within its reach."""
    trial = object.__new__(type(optimizer))
    state: dict[Any, dict[str, Any]] = defaultdict(dict)
    groups = []
    for group, value in samples:
        twin = value.detach().clone().requires_grad_(value.requires_grad)
        twin.grad = value.grad.clone() if gradients and value.grad is not None else None
        state[twin] = _unshared(optimizer.state.get(value, {}))
        groups.append(dict(_unshared(group), params=[twin]))
    vars(trial).update(_unshared(vars(optimizer)), defaults=_unshared(optimizer.defaults))
    vars(trial).update(state=state, param_groups=groups)
    type(optimizer).step.__wrapped__(trial)
    return trial


def _samples_in(trial: Any) -> list[Any]:
    return [group["params"][0] for group in trial.param_groups]


def _unshared(values: dict[str, Any]) -> dict[str, Any]:
    """Copies of the tensors, and the values that cannot change. The rest is left out."""
    return {
        name: value.clone() if isinstance(value, Tensor) else value
        for name, value in values.items()
        if _cannot_change(value) or isinstance(value, Tensor)
    }


def _cannot_change(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_cannot_change, value))
    return isinstance(value, _IMMUTABLE) or (isinstance(value, FunctionType) and not value.__closure__)
