"""Holds back a step that is sure to spoil the weights, which for a large model is far quicker than undoing it.

That it is sure is found out by trying the step on a copy of the optimizer, with one small parameter of each group.
"""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from types import FunctionType
from typing import Any

from . import agreement
from .snapshots import trained_by
from .step_checks import with_spoilt_momentum
from .tensors import PendingValues, Tensor, norms, readable, torch

_IMMUTABLE = (int, float, str, type(None), torch.dtype, torch.device)


class HeldStep:
    def __init__(self, gradients: list[tuple[Any, Any]], spoilt: list[int]) -> None:
        self.spoilt = spoilt  # the ids of the parameters that it would have spoilt
        self._gradients = gradients
        for parameter, _ in gradients:
            parameter.grad = None

    def give_gradients_back(self) -> None:
        for parameter, gradient in self._gradients:
            parameter.grad = gradient

    def take(self, optimizer: Any) -> None:
        """Takes the step after all, as the script meant to. Its hooks have fired already."""
        type(optimizer).step.__wrapped__(optimizer)


def hold_back(optimizer: Any) -> HeldStep | None:
    """Hides the gradients from the coming step. None where the optimizer or a hook might deal with them."""
    if not _may_try(optimizer):
        return None
    gradients = [(value, value.grad) for value in trained_by([optimizer]) if value.grad is not None]
    sizes = PendingValues(norms([gradient for _, gradient in gradients])).values()
    spoilt = [id(value) for (value, _), size in zip(gradients, sizes) if not math.isfinite(size)]
    return HeldStep(gradients, spoilt) if spoilt and _is_sure_to_spoil(optimizer, set(spoilt)) else None


def expects_to_hold_back(optimizer: Any) -> bool:
    """Whether a bad step should need no copy. Of an optimizer that is not torch's own, only the trial tells."""
    return _is_torchs_own(optimizer) and _may_try(optimizer)


def _is_torchs_own(optimizer: Any) -> bool:
    return type(optimizer).__module__.startswith("torch.optim.")


def _may_try(optimizer: Any) -> bool:
    module, kind = sys.modules["torch.optim.optimizer"], type(optimizer)
    has_other_hooks = (
        len(module._global_optimizer_pre_hooks) + len(module._global_optimizer_post_hooks) > 2
        or getattr(optimizer, "_optimizer_step_pre_hooks", True)
        or getattr(optimizer, "_optimizer_step_post_hooks", True)
        or kind.__del__ is not module.Optimizer.__del__
    )
    may_call_other_ranks = agreement.count() > 1 and not _is_torchs_own(optimizer)
    if has_other_hooks or may_call_other_ranks or not hasattr(kind.step, "hooked"):
        return False
    return all(value.grad is None or readable(value.grad) is not None for value in trained_by([optimizer]))


def _is_sure_to_spoil(optimizer: Any, spoilt: set[int]) -> bool:
    """Whether a step does nothing without gradients, and spoils finite weights or their momentum with them."""
    samples = [
        (group, min(group["params"], key=lambda value: (id(value) not in spoilt, value.numel())))
        for group in optimizer.param_groups
        if group["params"]
    ]
    try:
        with torch.random.fork_rng(devices=[]):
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
