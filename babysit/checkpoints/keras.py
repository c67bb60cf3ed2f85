"""Keras checkpoints: an HDF5 file, or a `.keras` zip around one."""

import io
import struct
import zipfile
from pathlib import Path

from babysit.checkpoints.hdf5 import arrays, inspect_hdf5, learning_rate
from babysit.model.checkpoint import Contents

WEIGHTS = "model.weights.h5"


def inspect_keras_zip(archive: zipfile.ZipFile, path: Path, *, deep: bool) -> Contents:
    member = archive.getinfo(WEIGHTS)
    if member.compress_type != zipfile.ZIP_STORED:
        return Contents()
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    # A zip member's own `seek` reads from its start again each time.
    with io.BufferedReader(_Shifted(path, start)) as weights:
        return inspect_hdf5(weights, member.file_size, deep=deep)


def scale_keras(source: Path, target: Path, factor: float) -> None:
    if not zipfile.is_zipfile(source):
        target.write_bytes(_scaled(source.read_bytes(), factor))
        return
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, _scaled(old.read(name), factor) if name == WEIGHTS else old.read(name))


def _scaled(content: bytes, factor: float) -> bytes:
    edited = bytearray(content)
    if rate := learning_rate(list(arrays(io.BytesIO(content)))):
        struct.pack_into("<f", edited, rate.offset, struct.unpack_from("<f", content, rate.offset)[0] * factor)
    return bytes(edited)


class _Shifted(io.FileIO):
    """A file whose position 0 lies at `start`."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, position: int, whence: int = 0, /) -> int:
        return super().seek(position + (self._start if whence == 0 else 0), whence) - self._start

    def tell(self) -> int:
        return super().tell() - self._start
