"""The part of HDF5 that Keras writes: old-style groups of contiguous arrays. Anything newer stays unchecked."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from babysit.checkpoints.formats.floats import has_nonfinite
from babysit.checkpoints.formats.tree import is_learned, is_weight
from babysit.frozen import replace
from babysit.model.checkpoint import NONFINITE, Contents

MAGIC = b"\x89HDF\r\n\x1a\n"
_DATASPACE, _DATATYPE, _LAYOUT, _CONTINUATION, _SYMBOL_TABLE = 0x01, 0x03, 0x08, 0x10, 0x11
_FLOAT_CLASS = 1
_UNDEFINED = (1 << 64) - 1
_LARGEST_BLOCK = 1 << 24
_RATE_VARIABLE = "/optimizer/vars/1"  # after the iteration count
# Under loss scaling that one is a dummy. The wrapped optimizer's rate is stored twice, and loading takes either.
_WRAPPED_RATE_VARIABLES = ("/optimizer/inner_optimizer/vars/1", "/optimizer/vars/5")


@dataclass(frozen=True)
class Array:
    """Where one array of floats lies in the file, and of what type it is."""

    name: str
    offset: int
    size: int
    dtype: str
    scalar: bool


def inspect_hdf5(file: IO[bytes], size: int, *, deep: bool) -> Contents:
    """Reads an HDF5 checkpoint's learning rate and whether it has an optimizer; `deep` also scans its weights.

    Raises ValueError or struct.error if it is damaged.
    """
    head = _read(file, 0, 96)
    version = head[8]
    if struct.unpack_from("<Q", head, {0: 40, 1: 44}.get(version, 28))[0] > size:
        raise ValueError("it is shorter than its header says")
    if version != 0 or head[13:15] != b"\x08\x08":
        return Contents()
    found = sorted(arrays(file), key=lambda array: array.offset)
    if not found:
        return Contents()
    lrs = tuple(struct.unpack("<f", _read(file, rate.offset, 4))[0] for rate in learning_rates(found)[:1])
    contents = Contents(lrs=lrs, resumable=any("optimizer" in array.name for array in found))
    for array in found if deep else ():
        file.seek(array.offset)
        if is_weight(array.name) and has_nonfinite(file, array.size, array.dtype, learned=is_learned(array.name)):
            return replace(contents, health="nonfinite", problem=NONFINITE)
    return replace(contents, health="sound") if deep else contents


def learning_rates(found: list[Array]) -> list[Array]:
    """Returns the scalars among `found` in which Keras stores the optimizer's one learning rate."""
    wrapped = any(array.name.startswith("/optimizer/inner_optimizer/") for array in found)
    names = _WRAPPED_RATE_VARIABLES if wrapped else (_RATE_VARIABLE,)
    return [array for array in found if array.name in names and array.scalar and array.dtype == "F32"]


def arrays(file: IO[bytes]) -> Iterator[Array]:
    """Yields every contiguous array of floats in the file."""
    visited: set[int] = set()
    waiting = [("", struct.unpack("<Q", _read(file, 64, 8))[0])]
    while waiting:
        name, address = waiting.pop()
        messages = _messages(file, address, visited)
        if _SYMBOL_TABLE in messages:
            waiting += [(f"{name}/{child}", at) for child, at in _children(file, messages[_SYMBOL_TABLE], visited)]
        elif messages.get(_LAYOUT, b"")[:2] == b"\x03\x01" and messages[_DATATYPE][0] & 0xF == _FLOAT_CLASS:
            offset, size = struct.unpack_from("<QQ", messages[_LAYOUT], 2)
            width = struct.unpack_from("<I", messages[_DATATYPE], 4)[0]
            if offset != _UNDEFINED:
                yield Array(name, offset, size, f"F{8 * width}", scalar=messages[_DATASPACE][1] == 0)


def _read(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(min(size, _LARGEST_BLOCK))


def _messages(file: IO[bytes], address: int, visited: set[int]) -> dict[int, bytes]:
    version, length = struct.unpack("<B7xI", _read(file, address, 12))
    messages = {}
    blocks = [(address + 16, length)] if version == 1 else []
    while blocks:
        start, length = blocks.pop()
        block, at = b"" if start in visited else _read(file, start, length), 0
        visited.add(start)
        while at + 8 <= len(block):
            kind, size = struct.unpack_from("<HH", block, at)
            messages[kind] = block[at + 8 : at + 8 + size]
            if kind == _CONTINUATION:
                blocks.append(struct.unpack_from("<QQ", messages[kind]))
            at += 8 + size
    return messages


def _children(file: IO[bytes], table: bytes, visited: set[int]) -> Iterator[tuple[str, int]]:
    top, heap = struct.unpack_from("<QQ", table)
    names = struct.unpack("<Q", _read(file, heap + 24, 8))[0]
    nodes = [top]
    while nodes:
        node = nodes.pop()
        if node in visited:
            raise ValueError("its groups form a loop")
        visited.add(node)
        signature, count = struct.unpack("<4s2xH", _read(file, node, 8))
        if signature == b"TREE":
            nodes += [child for (child,) in struct.iter_unpack("<8xQ", _read(file, node + 24, 16 * count))]
        elif signature == b"SNOD":
            for name, address in struct.iter_unpack("<QQ24x", _read(file, node + 8, 40 * count)):
                yield _read(file, names + name, 256).partition(b"\0")[0].decode(errors="replace"), address
        else:
            raise ValueError("a group is damaged")
