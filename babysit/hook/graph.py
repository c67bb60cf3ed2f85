"""What a loss's autograd graph shows: the parameters, what follows each, the batch size and the precision."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any, Iterator

_NEAR_THE_LOSS = 24
_MOST_NODES = 20_000
# What is done to a weight before it meets the data.
_OF_WEIGHTS = ("AccumulateGrad", "TBackward", "TransposeBackward", "PermuteBackward", "ToCopyBackward")


def leaves(loss: Any) -> list[Any]:
    """The tensors that get its gradients."""
    return [node.variable for node in _walk(loss.grad_fn) if hasattr(node, "variable")]


def operations_after(loss: Any) -> dict[int, int]:
    """By the id of each leaf, the operations between it and the loss, as bits. Empty for a very large graph."""
    nodes = list(islice(_walk(loss.grad_fn), _MOST_NODES + 1))
    if len(nodes) > _MOST_NODES:
        return {}
    inputs = {node: [child for child, _ in node.next_functions if child is not None] for node in nodes}
    uses = Counter(child for children in inputs.values() for child in children)
    ready, found = nodes[:1], {}
    after = dict.fromkeys(ready, 0)
    for at, node in enumerate(ready):
        operations = after.pop(node)
        if not type(node).__name__.startswith(_OF_WEIGHTS):
            operations |= 1 << at
        if hasattr(node, "variable"):
            found[id(node.variable)] = operations
        for child in inputs[node]:
            after[child] = after.get(child, 0) | operations
            uses[child] -= 1
            if not uses[child]:
                ready.append(child)
    return found


def batch_size(loss: Any) -> int | None:
    """The first dimension of the activations nearest the loss. Of (B * T, V) and (B, T, V), that is the smaller."""
    sizes = []
    for _, node in zip(range(_NEAR_THE_LOSS), _walk(loss.grad_fn, without=_OF_WEIGHTS)):
        shapes = [tuple(output.shape) for output in getattr(node, "_input_metadata", ())[:1]]
        sizes += [int(shape[0]) for shape in shapes if shape]
    return min((size for size in sizes if sizes[0] % max(size, 1) == 0), default=None)


def uses_fp16(loss: Any) -> bool | None:
    """Whether the operations nearest the loss do. None where a compiled function, or an old torch, hides them."""
    nodes = list(islice(_walk(loss.grad_fn), _NEAR_THE_LOSS**2))
    kinds = {str(getattr(output, "dtype", "")) for node in nodes for output in getattr(node, "_input_metadata", ())}
    if "torch.float16" in kinds:
        return True
    return False if any(kinds) and not any("Compiled" in type(node).__name__ for node in nodes) else None


def _walk(root: Any, without: tuple[str, ...] = ()) -> Iterator[Any]:
    """Breadth first."""
    queue = [root] if root is not None else []
    seen = set(queue)
    for node in queue:
        yield node
        for child, _ in node.next_functions:
            if child is not None and child not in seen and not type(child).__name__.startswith(without):
                seen.add(child)
                queue.append(child)
