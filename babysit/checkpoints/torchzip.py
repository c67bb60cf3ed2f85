"""What `torch.save` writes: a zip of one pickle and its tensor storages."""

import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from babysit.checkpoints.pickles import Call, Float, Storage, read_pickle
from babysit.model.checkpoint import Contents

# Bytes per value, and the exponent's bits in its top two bytes: all set means NaN or inf.
_FLOATS = {
    "FloatStorage": (4, 0x7F80),
    "BFloat16Storage": (2, 0x7F80),
    "HalfStorage": (2, 0x7C00),
    "DoubleStorage": (8, 0x7FF0),
}
# Scaling all of these scales the whole remaining schedule, for every scheduler of torch.
_GROUP_RATES = ("lr", "initial_lr", "max_lr", "min_lr")
_SCHEDULER_RATES = ("base_lrs", "_last_lr", "max_lrs", "min_lrs", "eta_min")


def inspect_torch(path: Path) -> Contents:
    try:
        with zipfile.ZipFile(path) as archive:
            pickle_name = _pickle_name(archive)
            if pickle_name is None:
                return Contents()
            root, storages = read_pickle(archive.read(pickle_name))
            members = {storage: pickle_name.removesuffix(".pkl") + f"/{storage.key}" for storage in storages}
            if missing := set(members.values()).difference(archive.namelist()):
                return Contents(health="corrupt", problem=f"{len(missing)} of its tensors are missing")
            poisoned = any(_has_nonfinite(archive, members[found], found.kind) for found in _weights(root))
    except (zipfile.BadZipFile, ValueError, EOFError) as problem:
        return Contents(health="corrupt", problem=f"it is cut short or damaged ({problem})")
    groups = list(_param_groups(root))
    top = root if isinstance(root, dict) else {}
    return Contents(
        health="nonfinite" if poisoned else "sound",
        problem="it holds NaN or inf weights" if poisoned else None,
        step=next((top[key] for key in ("global_step", "step", "iter_num") if type(top.get(key)) is int), None),
        epoch=top["epoch"] if type(top.get("epoch")) is int else None,
        resumable=bool(groups),
        lrs=tuple(float(group["lr"]) for group in groups if isinstance(group.get("lr"), int | float)),
        base_lrs=tuple(float(group["initial_lr"]) for group in groups if isinstance(group.get("initial_lr"), float)),
    )


def copy_with_scaled_lr(source: Path, target: Path, factor: float) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        pickle_name = _pickle_name(old)
        for member in old.infolist():
            content = bytearray(old.read(member))
            if member.filename == pickle_name:
                for rate in _rates(read_pickle(bytes(content))[0]):
                    struct.pack_into(">d", content, rate.offset, rate * factor)
            new.writestr(member.filename, bytes(content))


def _pickle_name(archive: zipfile.ZipFile) -> str | None:
    return next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)


def _walk(root: Any, skip: tuple[str, ...] = ()) -> Iterator[Any]:
    seen, waiting = set(), [root]
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(node, dict):
                waiting += reversed(
                    [value for key, value in node.items() if not any(word in str(key) for word in skip)]
                )
            elif isinstance(node, list | tuple):
                waiting += reversed(node)
            elif isinstance(node, Call):
                waiting += [node.arguments, node.items, node.state]


def _weights(root: Any) -> Iterator[Storage]:
    """A healthy checkpoint may hold inf elsewhere, such as a best score that is not yet set."""
    return (node for node in _walk(root, skip=("callbacks", "best", "mask")) if isinstance(node, Storage))


def _param_groups(root: Any) -> Iterator[dict[str, Any]]:
    for node in _walk(root):
        if isinstance(node, dict) and isinstance(node.get("param_groups"), list):
            yield from (group for group in node["param_groups"] if isinstance(group, dict))


def _rates(root: Any) -> Iterator[Float]:
    values = [group.get(key) for group in _param_groups(root) for key in _GROUP_RATES]
    values += [node.get(key) for node in _walk(root) if isinstance(node, dict) for key in _SCHEDULER_RATES]
    return (node for node in _walk(values) if isinstance(node, Float))


def _has_nonfinite(archive: zipfile.ZipFile, member: str, kind: str) -> bool:
    if kind not in _FLOATS:
        return False
    width, mask = _FLOATS[kind]
    high_set, low_set = (bytes(byte & bits == bits for byte in range(256)) for bits in divmod(mask, 256))
    with archive.open(member) as stream:
        while block := stream.read(1 << 22):
            high = block[width - 1 :: width].translate(high_set)
            low = block[width - 2 :: width].translate(low_set) if 1 in high else b""
            if low and int.from_bytes(high, "big") & int.from_bytes(low, "big"):
                return True
    return False
