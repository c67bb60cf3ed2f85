"""Finds NaN and inf in raw little-endian floats, at the speed of a copy and without NumPy."""

from functools import cache
from typing import IO

# Bytes per value, and the exponent's bits in its top two bytes: all set means NaN or inf.
_LAYOUTS = {"F16": (2, 0x7C00), "BF16": (2, 0x7F80), "F32": (4, 0x7F80), "F64": (8, 0x7FF0)}
_BLOCK = 1 << 22


@cache
def _all_set(bits: int) -> bytes:
    return bytes(byte & bits == bits for byte in range(256))


def has_nonfinite(stream: IO[bytes], size: int, dtype: str) -> bool:
    """Reads up to `size` bytes. Other types than floats of 16 bits or more hold none."""
    if dtype not in _LAYOUTS:
        return False
    width, mask = _LAYOUTS[dtype]
    while size > 0 and (block := stream.read(min(size, _BLOCK))):
        size -= len(block)
        high = block[width - 1 :: width].translate(_all_set(mask >> 8))
        if 1 in high:
            low = block[width - 2 :: width].translate(_all_set(mask & 0xFF))
            if int.from_bytes(high, "little") & int.from_bytes(low, "little"):
                return True
    return False
