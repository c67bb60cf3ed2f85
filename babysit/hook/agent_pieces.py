"""Has the networks of a Stable-Baselines3 agent take each training batch in pieces.

A piece's activations are dropped, and worked out again when the backward pass adds up its gradients. The algorithm
still sees the whole batch, so that it normalises advantages, clips gradients and stops early just as it would.
"""

from __future__ import annotations

import sys
import weakref
from functools import partial
from typing import Any

from . import supply, training
from .batches import pieces
from .tensors import Tensor, torch

# What the algorithms call on a network as they train. Each gives a row for each row that it is given.
_CALLS = ("evaluate_actions", "action_log_prob", "q1_forward", "forward")


def batch_size_of(agent: Any) -> int | None:
    """None unless it derives from one of the library's own algorithms. In another's batch, the rows may be linked."""
    modules = [kind.__module__ for kind in type(agent).__mro__]
    if not any(name.startswith("stable_baselines3.") and ".common." not in name for name in modules):
        return None
    if getattr(agent, "rollout_buffer", None) is None:
        return int(agent.batch_size)
    rollout = agent.n_steps * agent.n_envs
    return int(min(getattr(agent, "batch_size", rollout), rollout))


def train_in_pieces(agent: Any, size: int) -> None:
    """The networks are changed only while it trains, and the agent not at all, as checkpoints hold its attributes."""
    meant: Any = weakref.ref(agent)

    def train(original: Any, trained: Any, *args: Any, **kwargs: Any) -> Any:
        if trained is not meant():
            return original(trained, *args, **kwargs)
        kind = sys.modules["stable_baselines3.common.policies"].BaseModel
        networks = [network for network in trained.policy.modules() if isinstance(network, kind)]
        calls = [(each, name, vars(each).get(name)) for each in networks for name in _CALLS if hasattr(each, name)]
        for network, name, _ in calls:
            vars(network)[name] = partial(_in_pieces, getattr(network, name), size)
        try:
            return original(trained, *args, **kwargs)
        finally:
            for network, name, own in calls:
                del vars(network)[name]
                if own is not None:
                    vars(network)[name] = own

    supply.around(type(agent), "train", train)


def _in_pieces(function: Any, size: int, /, *args: Any, **kwargs: Any) -> Any:
    from torch.utils import _pytree as tree
    from torch.utils.checkpoint import checkpoint

    leaves, form = tree.tree_flatten((args, kwargs))
    rows = next((len(leaf) for leaf in leaves if isinstance(leaf, Tensor) and leaf.dim()), 0)
    if rows <= size:
        return function(*args, **kwargs)

    def call(*piece: Any) -> Any:
        piece_args, piece_kwargs = tree.tree_unflatten(list(piece), form)
        return function(*piece_args, **piece_kwargs)

    results = []
    for span in pieces(rows, size):
        piece = [leaf[span] if isinstance(leaf, Tensor) and leaf.shape[:1] == (rows,) else leaf for leaf in leaves]
        result = checkpoint(call, *piece, use_reentrant=False) if torch.is_grad_enabled() else call(*piece)
        parts, result_form = tree.tree_flatten(result)
        results.append(parts)
    training.current().split_batch(size, len(results))
    return tree.tree_unflatten([None if parts[0] is None else torch.cat(parts) for parts in zip(*results)], result_form)
