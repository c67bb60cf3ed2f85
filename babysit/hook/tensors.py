"""Reads numbers from the job's tensors without changing them, and on CUDA without waiting for the device."""

from __future__ import annotations

import sys
from contextlib import contextmanager
from typing import Any, Iterable, Iterator

torch: Any = sys.modules["torch"]
Tensor = torch.Tensor  # for each step, as a name in so large a module is slow to find

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.complex64, torch.complex128)
_DEVICES = ("cpu", "cuda", "mps", "xpu")  # on a lazy device such as XLA, any reading changes the job's graph


@contextmanager
def unobserved() -> Iterator[None]:
    """Keeps the hook's operations from autograd, and from the job's tensor subclasses and modes."""
    with torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def readable(tensor: Any) -> Any:
    """The tensor, or this rank's shard of it. None if it has no plain numbers to read."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    plain = (
        isinstance(tensor, torch.Tensor)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.dtype in _FLOATS
        and tensor.layout is torch.strided
        and tensor.device.type in _DEVICES
        and not (tensor.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(tensor))
    )
    # FSDP frees the storage under a tensor that it is not using.
    return tensor if plain and tensor.numel() and tensor.untyped_storage().nbytes() else None


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured, during which the device must be left alone."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def is_on_host(tensor: Any) -> bool:
    """Whether it can be read without waiting for a device."""
    return bool(tensor.is_cpu)


def has_events(tensor: Any) -> bool:
    """Whether its device can be asked how far it is, and be waited for up to a given point."""
    return bool(tensor.is_cuda)


def _send_to_host(values: Any) -> tuple[Any, Any]:
    """Returns where they will be, and the event of their arrival."""
    return values.to("cpu", non_blocking=True), torch.cuda.current_stream(values.device).record_event()


class PendingValues:
    """The values of some one-element tensors, on their way to the host."""

    def __init__(self, scalars: list[Any]) -> None:
        self._count = len(scalars)
        self._parts = []
        for places in _alike(scalars):
            values = torch.stack([scalars[at].reshape(()) for at in places])
            values, arrived = _send_to_host(values) if has_events(values) else (values, None)
            self._parts.append((places, values, arrived))

    def is_ready(self) -> bool:
        return all(arrived is None or arrived.query() for _, _, arrived in self._parts)

    def values(self) -> list[float]:
        """Waits for them, unless they are ready."""
        numbers = [0.0] * self._count
        for places, values, arrived in self._parts:
            if arrived is not None:
                arrived.synchronize()
            for at, value in zip(places, values.tolist()):
                numbers[at] = value
        return numbers


def norms(tensors: list[Any]) -> list[Any]:
    """The norm of each tensor, left on its device.

    A norm is NaN exactly where its tensor holds one, and takes no memory to work out.
    """
    found = [None] * len(tensors)
    for places in _alike(tensors):
        for at, norm in zip(places, torch._foreach_norm([tensors[at] for at in places])):
            found[at] = norm
    return found


def read_norms(tensors: list[Any]) -> list[float]:
    """The norm of each tensor. It waits for their device."""
    return PendingValues(norms(tensors)).values()


def _alike(tensors: list[Any]) -> Iterable[list[int]]:
    groups: dict[object, list[int]] = {}
    for at, tensor in enumerate(tensors):
        groups.setdefault((tensor.device, tensor.dtype), []).append(at)
    return groups.values()
