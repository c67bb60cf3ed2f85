"""Inspects and patches what `torch.save` writes, a zip of one pickle and its tensor storages; and plain pickles."""

import io
import shutil
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from babysit.checkpoints.formats import tree
from babysit.checkpoints.formats.arrays import with_pickled_weights
from babysit.checkpoints.formats.floats import has_nonfinite
from babysit.checkpoints.formats.pickles import Blob, Float, Int, PickledCall, Storage, TooLarge, read_pickle
from babysit.checkpoints.formats.window import data_offset
from babysit.frozen import replace
from babysit.model.checkpoint import NONFINITE, Contents

_DTYPES = {"HalfStorage": "F16", "BFloat16Storage": "BF16", "FloatStorage": "F32", "DoubleStorage": "F64"}
_SCALAR_FORMATS = {4: "<f", 8: "<d"}
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LARGEST_PICKLE = 256 << 20
_MOST_COMPRESSION = 20  # torch compresses nothing, but an archive may have been packed again
_MOST_HYPERPARAMETERS = 200
_ALIGNMENT = 64
_HEADER_BYTES = 30 + 4 + 20  # a zip member's own, the start of the padding field, and the zip64 field


@dataclass(frozen=True)
class _Rate:
    """A learning rate, and how to write another in its place."""

    value: float
    storage: Storage | None  # None if it lies in the pickle
    offset: int
    pack: Callable[[float], bytes]


def is_torch_zip(archive: zipfile.ZipFile) -> bool:
    """Whether the archive holds the `data.pkl` that `torch.save` writes."""
    return _pickle_name(archive) is not None


def inspect_zip(archive: zipfile.ZipFile, *, deep: bool, name: str = "") -> Contents:
    """Reads a `torch.save` archive's position and learning rates, and with `deep` scans its weights.

    `name` is that of a tensor saved on its own. Raises ValueError or BadZipFile if it is damaged.
    """
    try:
        root, storages = read_pickle(_load_pickle(archive))
    except TooLarge:
        return Contents()
    if missing := {_member(archive, storage) for storage in storages}.difference(archive.namelist()):
        raise ValueError(f"{len(missing)} of its tensors were never written")
    contents = _contents(root, archive)
    if not deep:
        return contents
    for storage, key in {node: key for key, node in tree.weights(root, name) if isinstance(node, Storage)}.items():
        member = archive.getinfo(_member(archive, storage))
        with archive.open(member) as stream:  # reading to its end also checks its checksum
            if has_nonfinite(stream, member.file_size, _DTYPES.get(storage.kind, ""), learned=tree.is_learned(key)):
                return replace(contents, health="nonfinite", problem=NONFINITE)
    return replace(contents, health="sound")


def inspect_pickle(path: Path, *, deep: bool) -> Contents:
    """Reads a plain pickle's position and learning rates, and with `deep` scans its weights.

    Only NumPy's arrays are scanned, not the tensors of torch's old format.
    """
    try:
        root = read_plain(path)
    except TooLarge:
        return Contents()
    contents = _contents(root, None)
    has_tensors = any(isinstance(node, PickledCall) and node.name.startswith("torch") for node in tree.walk(root))
    return with_pickled_weights(contents, root) if deep and not has_tensors else contents


def patch_zip(source: Path, target: Path, factor: float, settings: Mapping[str, int]) -> None:
    """Writes a `torch.save` archive to `target` with its rates multiplied by `factor`, and hyperparameters set."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        edits = _rates_by_member(read_pickle(_load_pickle(old))[0], old)
        edits.setdefault(_pickle_name(old) or "", [])
        for member in old.infolist():
            with new.open(_aligned(member.filename, new), "w", force_zip64=True) as output, old.open(member) as content:
                if member.filename in edits:
                    scaled = _scaled(content.read(), edits[member.filename], factor)
                    output.write(_with_settings(scaled, settings) if member.filename == _pickle_name(old) else scaled)
                else:
                    shutil.copyfileobj(content, output, 1 << 20)


def scale_pickle(source: Path, target: Path, factor: float) -> None:
    """Writes a plain pickle to `target` with its learning rates multiplied by `factor`."""
    target.write_bytes(_scaled(source.read_bytes(), _rates(read_plain(source), None), factor))


def value_in(saved: bytes) -> float | None:
    """The number that `torch.save` was given, if it was one."""
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        root = read_pickle(_load_pickle(archive))[0]
        return root if type(root) is int else rate.value if (rate := _rate(root, archive)) else None


def scaled_in_place(saved: bytes, factor: float) -> bytes:
    """What `torch.save` made of a rate or a list of them, scaled, and exactly as long."""
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        root = read_pickle(_load_pickle(archive))[0]
        for name, rates in _rates_by_member({"lr": root, "base_lrs": root}, archive).items():
            member, old = archive.getinfo(name), archive.read(name)
            if len(new := _scaled(old, rates, factor)) != len(old):
                raise ValueError("a rate is stored in a form that cannot be rewritten")
            start = data_offset(io.BytesIO(saved), member)
            if not hasattr(member, "CRC"):
                saved = saved[:start] + new + saved[start + len(old) :]
                continue
            # The checksum stands in the member's header or after its data, and again in the archive's directory.
            sums = [struct.pack("<I", checksum) for checksum in (member.CRC, zlib.crc32(new))]
            saved = new.join(part.replace(sums[0], sums[1]) for part in (saved[:start], saved[start + len(old) :]))
    return saved


def read_plain(path: Path) -> Any:
    """Returns the inert data of a pickle file, or of a checkpoint in torch's old format. May raise TooLarge."""
    if path.stat().st_size > _LARGEST_PICKLE:
        raise TooLarge
    stream = io.BytesIO(path.read_bytes())
    root = read_pickle(stream)[0]
    # torch's old format: a magic number, a version and facts about the system come before the checkpoint.
    for _ in range(3 if type(root) is int and root == _LEGACY_MAGIC else 0):
        root = read_pickle(stream)[0]
    return root


def _pickle_name(archive: zipfile.ZipFile) -> str | None:
    return next((member.filename for member in archive.infolist() if member.filename.endswith("/data.pkl")), None)


def _load_pickle(archive: zipfile.ZipFile) -> io.BytesIO:
    """Comes before any other read of the archive."""
    # torch can be told to write 0 for every checksum. `zipfile` checks only members that have one.
    if all(getattr(member, "CRC", None) == 0 for member in archive.infolist()):
        for member in archive.infolist():
            del member.CRC
    member = archive.getinfo(_pickle_name(archive) or "")
    if member.file_size > min(_LARGEST_PICKLE, _MOST_COMPRESSION * member.compress_size):
        raise TooLarge
    return io.BytesIO(archive.read(member))


def _member(archive: zipfile.ZipFile, storage: Storage) -> str:
    return f"{(_pickle_name(archive) or '').removesuffix('.pkl')}/{storage.key}"


def _contents(root: Any, archive: zipfile.ZipFile | None) -> Contents:
    groups = tree.param_groups(root)
    step, epoch = tree.position(root)
    holders = groups or ([root] if isinstance(root, dict) else [])
    lrs, base_lrs = (
        tuple(rate.value for holder in holders if (rate := _rate(holder.get(key), archive)))
        for key in ("lr", "initial_lr")
    )
    return Contents(
        step=step,
        epoch=epoch,
        resumable=bool(groups) or (None if step or epoch else False),
        optimizer_only=isinstance(root, dict) and "param_groups" in root,
        lrs=lrs,
        base_lrs=base_lrs,
        noted_batch_sizes=tree.batch_sizes(root),
        hyperparameters=tuple(tree.hyperparameters(root)[:_MOST_HYPERPARAMETERS]) if archive else (),
    )


def _rates(root: Any, archive: zipfile.ZipFile | None) -> list[_Rate]:
    found = (_rate(holder[key], archive) for holder, key in tree.rate_slots(root))
    return list({(rate.storage, rate.offset): rate for rate in found if rate}.values())


def _rates_by_member(root: Any, archive: zipfile.ZipFile) -> dict[str, list[_Rate]]:
    found: dict[str, list[_Rate]] = {}
    for rate in _rates(root, archive):
        name = _member(archive, rate.storage) if rate.storage else _pickle_name(archive) or ""
        found.setdefault(name, []).append(rate)
    return found


def _rate(node: Any, archive: zipfile.ZipFile | None) -> _Rate | None:
    """A Python float, a NumPy scalar or a tensor of one value."""
    if isinstance(node, Float):
        return _Rate(float(node), None, node.offset, lambda value: struct.pack(">d", value))
    if not isinstance(node, PickledCall) or not isinstance(node.arguments, tuple) or len(node.arguments) < 2:
        return None
    first, second = node.arguments[:2]
    if (
        node.name.endswith("multiarray scalar")
        and isinstance(first, PickledCall)
        and first.arguments[:1] in (("f4",), ("f8",))
    ):
        blob = second.arguments[0] if isinstance(second, PickledCall) else second
        form = _SCALAR_FORMATS[len(blob.content)]
        return _Rate(
            struct.unpack(form, blob.content)[0], None, blob.offset, lambda v: _opcode(blob, struct.pack(form, v))
        )
    if archive and isinstance(first, Storage) and first.kind in ("FloatStorage", "DoubleStorage"):
        member = archive.getinfo(_member(archive, first))
        if member.file_size == (4 if first.kind == "FloatStorage" else 8):
            form = _SCALAR_FORMATS[member.file_size]
            return _Rate(struct.unpack(form, archive.read(member))[0], first, 0, lambda value: struct.pack(form, value))
    return None


def _opcode(like: Blob, content: bytes) -> bytes:
    if not like.as_text:
        return b"C" + bytes([len(content)]) + content
    text = content.decode("latin-1").encode()
    return b"X" + struct.pack("<I", len(text)) + text


def _scaled(content: bytes, rates: list[_Rate], factor: float) -> bytes:
    edited = bytearray(content)
    for rate in sorted(rates, key=lambda rate: rate.offset, reverse=True):
        edited[rate.offset : rate.offset + len(rate.pack(rate.value))] = rate.pack(rate.value * factor)
    return bytes(edited)


def _with_settings(pickled: bytes, settings: Mapping[str, int]) -> bytes:
    """A number that outgrows its opcode gets a wider one. torch's pickles have no frames whose length would change."""
    root = read_pickle(io.BytesIO(pickled), locate_ints=True)[0] if settings else None
    places = {
        old.offset: (old, settings[key])
        for key, old in tree.hyperparameters(root)
        if key in settings and isinstance(old, Int)
    }
    for offset, (old, new) in sorted(places.items(), reverse=True):
        fits = 0 <= new < 1 << 8 * old.width
        written = (
            pickled[offset : offset + 1] + new.to_bytes(old.width, "little") if fits else b"J" + struct.pack("<i", new)
        )
        pickled = pickled[:offset] + written + pickled[offset + 1 + old.width :]
    return pickled


def _aligned(name: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Pads the header as torch does, so that `torch.load(mmap=True)` finds each tensor aligned."""
    member = zipfile.ZipInfo(name)
    padding = -(archive.start_dir + _HEADER_BYTES + len(name.encode())) % _ALIGNMENT
    member.extra = b"FB" + struct.pack("<H", padding) + b"Z" * padding
    return member
