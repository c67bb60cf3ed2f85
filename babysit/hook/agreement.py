"""Lets the ranks of a job take one decision, without any of them waiting for another."""

from __future__ import annotations

import ast
import os
from typing import Any

from .tensors import torch

_KEPT_KEYS = 8
_keys: list[str] = []


def count() -> int:
    """How many ranks the job has."""
    distributed = torch.distributed
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def on_this_host() -> int:
    """How many ranks share this machine's memory, at most."""
    local = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(int(local) if local.isdigit() else min(count(), 8), 1)


def is_first() -> bool:
    """Whether this is rank 0, or the only process."""
    return count() == 1 or torch.distributed.get_rank() == 0


def agree(topic: str, proposal: Any) -> Any:
    """The proposal of whichever rank came to this topic first.

    It goes through the group's store. A collective would hang the job if one rank's hook were off.
    """
    if count() == 1:
        return proposal
    _keys.append(key(topic))
    decision = ast.literal_eval(store().compare_set(_keys[-1], "", ascii(proposal)).decode())
    if len(_keys) > _KEPT_KEYS:
        store().delete_key(_keys.pop(0))
    return decision


def store() -> Any:
    """The key-value store through which the ranks found each other."""
    return torch.distributed.distributed_c10d._get_default_store()


def key(topic: str) -> str:
    """A topic's name in the store, which outlives torchrun's restarts."""
    return f"babysit/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{topic}"
