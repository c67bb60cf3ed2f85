"""Takes apart optimizer state of any form, such as SOAP's lists of matrices, so that its tensors can be copied."""

from __future__ import annotations

import io
import pickle
from types import FunctionType
from typing import Any

from .tensors import torch

_LARGEST_FORM = 1 << 20  # bytes. Unlike the tensors' copies, they cannot give way to the job


class Packed:
    """A value without its tensors. Those are appended to `tensors`, and `unpack` is given the same list's copies."""

    def __init__(self, value: object, tensors: list[Any]) -> None:
        self._shared: list[object] = []
        stream = io.BytesIO()
        _Packer(stream, tensors, self._shared).dump(value)
        if stream.tell() > _LARGEST_FORM:
            raise pickle.PicklingError("it holds much that is not in tensors")
        self._form = stream.getvalue()

    def unpack(self, tensors: list[Any]) -> Any:
        return _Unpacker(io.BytesIO(self._form), tensors, self._shared).load()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, tensors: list[Any], shared: list[object]) -> None:
        super().__init__(stream)
        self._lists = tensors, shared
        self._places: dict[int, tuple[int, int]] = {}

    def persistent_id(self, value: Any) -> tuple[int, int] | None:
        if isinstance(value, torch.optim.Optimizer):
            raise pickle.PicklingError("an optimizer's own pickle leaves out most of it")
        if not isinstance(value, (torch.Tensor, FunctionType)):
            return None
        if id(value) not in self._places:
            which = int(isinstance(value, (torch.nn.Parameter, FunctionType)))  # these are referred to, not copied
            self._places[id(value)] = which, len(self._lists[which])
            self._lists[which].append(value)
        return self._places[id(value)]


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, tensors: list[Any], shared: list[object]) -> None:
        super().__init__(stream)
        self._lists = tensors, shared

    def persistent_load(self, place: Any) -> Any:
        return self._lists[place[0]][place[1]]
