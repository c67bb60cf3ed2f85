"""NumPy arrays in a pickle or an `.npz` file, scanned without NumPy."""

import ast
import io
import math
import struct
import zipfile
from typing import Any

from babysit.checkpoints.formats import tree
from babysit.checkpoints.formats.floats import has_nonfinite
from babysit.checkpoints.formats.pickles import Blob, Float, PickledCall
from babysit.frozen import replace
from babysit.model.checkpoint import NONFINITE, Contents

_DTYPES = {"f2": "F16", "f4": "F32", "f8": "F64"}


def with_pickled_weights(contents: Contents, root: Any) -> Contents:
    """Returns `contents` with the health that a scan of the pickle's arrays and floats shows.

    A pickle may hold its weights in objects of any kind, so it is sound only if some arrays were found.
    """
    scanned = False
    for name, node in tree.weights(root):
        bad = isinstance(node, Float) and tree.is_learned(name) and math.isnan(node)
        if array := _pickled_array(node):
            scanned = True
            bad = has_nonfinite(io.BytesIO(array[0]), len(array[0]), array[1], learned=tree.is_learned(name))
        if bad:
            return replace(contents, health="nonfinite", problem=NONFINITE)
    return replace(contents, health="sound") if scanned else contents


def _pickled_array(node: Any) -> tuple[bytes, str] | None:
    """Its bytes and its type. JAX pickles an array as the parts of NumPy's."""
    match node:
        case PickledCall(state=(_, _, PickledCall(arguments=(str(kind), *_)), _, data)):
            pass
        case (_, _, (_, _, PickledCall(arguments=(str(kind), *_)), _, data), *_):
            pass
        case PickledCall(arguments=(data, PickledCall(arguments=(str(kind), *_)), _, _)):  # protocol 5
            pass
        case _:
            return None
    data = data.arguments[0] if isinstance(data, PickledCall) and data.arguments else data
    data = data.content if isinstance(data, Blob) else data
    return (bytes(data), _DTYPES[kind]) if isinstance(data, bytes | bytearray) and kind in _DTYPES else None


def is_npz(archive: zipfile.ZipFile) -> bool:
    """Whether every member of the archive is a `.npy` array."""
    return all(name.endswith(".npy") for name in archive.namelist())


def inspect_npz(archive: zipfile.ZipFile) -> Contents:
    """Scans the weights of an `.npz` archive for NaN and inf.

    Raises ValueError or BadZipFile if it is damaged.
    """
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        with archive.open(member) as stream:
            length = struct.Struct("<H" if stream.read(8)[6] == 1 else "<I")
            try:
                kind = ast.literal_eval(stream.read(length.unpack(stream.read(length.size))[0]).decode())["descr"]
            except SyntaxError as problem:
                raise ValueError(f"{member.filename} has a damaged header") from problem
            dtype = _DTYPES.get(str(kind).removeprefix("<"), "") if tree.is_weight(name) else ""
            if has_nonfinite(stream, member.file_size, dtype, learned=tree.is_learned(name)):
                return Contents(health="nonfinite", problem=NONFINITE)
    return Contents(health="sound")
