"""Whether a checkpoint is sound, and what it holds. A file's first bytes tell its format, not its name."""

import errno
import json
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Literal

from babysit.checkpoints.find import files_in
from babysit.checkpoints.formats import agents, arrays, distributed, hdf5, keras, torchfile
from babysit.checkpoints.formats.jsonfile import inspect_json
from babysit.checkpoints.formats.safetensors import inspect_safetensors
from babysit.frozen import replace
from babysit.model.checkpoint import Contents, Health

Format = Literal["empty", "zip", "pickle", "safetensors", "hdf5", "json", "other"]

DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, EOFError, OverflowError, RuntimeError, struct.error,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip
_WORST_FIRST: tuple[Health, ...] = ("empty", "corrupt", "nonfinite", "unchecked", "sound")
_SIDE_FILES = (
    r"rng_state|random_states|training_args|tokenizer|vocab|config|special_tokens|added_tokens|index\.json|\.md$"
)


def format_of(path: Path) -> Format:
    """Names a file's format by its first bytes; safetensors and JSON go by the suffix too."""
    with path.open("rb") as file:
        head = file.read(9)
    if not head:
        return "empty"
    if path.suffix == ".safetensors":
        return "safetensors"
    if head.startswith(b"PK\x03\x04"[: len(head)]):
        return "zip"
    if head.startswith(hdf5.MAGIC):
        return "hdf5"
    if head[0] == 0x80 and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        return "pickle"
    return "json" if path.suffix == ".json" and head.lstrip().startswith(b"{") else "other"


def inspect(path: Path, *, deep: bool = True) -> Contents:
    """Returns the health and contents of a checkpoint file or folder. Damage is reported, not raised.

    `deep` also scans the weights, which takes about as long as a copy. Only then can it be found `sound`.
    """
    try:
        return _inspect_folder(path, deep) if path.is_dir() else _inspect_file(path, deep)
    except DAMAGE as problem:
        return Contents(health="corrupt", problem=f"it is cut short or damaged ({str(problem)[:100]})")
    except OSError as problem:
        # A damaged header can send a reader to a place before the file's start.
        health: Health = "corrupt" if problem.errno == errno.EINVAL else "unchecked"
        return Contents(health=health, problem=f"it cannot be read: {problem.strerror}")


def _inspect_file(path: Path, deep: bool) -> Contents:
    kind = format_of(path)
    if kind == "empty":
        return Contents(health="empty", problem="it is empty")
    if kind == "zip":
        with zipfile.ZipFile(path) as archive:
            if torchfile.is_torch_zip(archive):
                return torchfile.inspect_zip(archive, deep=deep)
            if keras.WEIGHTS in archive.namelist():
                return keras.inspect_keras_zip(archive, path, deep=deep)
            if {agents.POLICY, "data"}.issubset(archive.namelist()):
                return agents.inspect_agent(archive, path, deep=deep)
            if deep and arrays.is_npz(archive):
                return arrays.inspect_npz(archive)
    if kind == "hdf5":
        with path.open("rb") as file:
            return hdf5.inspect_hdf5(file, path.stat().st_size, deep=deep)
    if kind == "safetensors":
        return inspect_safetensors(path, deep=deep)
    if kind == "pickle" and path.suffix != ".joblib":  # joblib puts raw arrays between the opcodes
        return torchfile.inspect_pickle(path, deep=deep)
    return inspect_json(path) if kind == "json" else Contents()


def state_files(folder: Path) -> list[Path]:
    """The files of a folder checkpoint that hold weights or training state."""
    files = sorted(Path(entry.path) for entry in files_in(str(folder)))
    return [file for file in files if not file.name.startswith(".") and not re.search(_SIDE_FILES, file.name)]


def _inspect_folder(folder: Path, deep: bool) -> Contents:
    if missing := _missing_from(folder):
        return Contents(health="corrupt", problem=f"it is incomplete: {missing}")
    files = state_files(folder)
    parts = {file: inspect(file, deep=deep) for file in files if file.suffix != distributed.SHARD_SUFFIX}
    parts |= {sharded: distributed.inspect_shards(sharded, deep=deep) for sharded in distributed.folders_of(files)}
    known = [part for part in parts.values() if part != Contents()] or [Contents()]
    name, worst = min(
        ((file.name, part) for file, part in parts.items() if part in known),
        key=lambda item: _WORST_FIRST.index(item[1].health),
        default=("", Contents()),
    )
    optimizer = next((part for part in known if part.resumable), Contents())
    state = next((part for part in known if part.step is not None), Contents())
    arguments = inspect(folder / "training_args.bin", deep=False)
    number = re.search(r"(?:^|checkpoint|step|iter)[-_]?(\d+)$", folder.name)
    return replace(
        optimizer,
        health="corrupt" if worst.health == "empty" else worst.health,
        problem=worst.problem and f"{name}: {worst.problem}",
        step=state.step if state.step is not None else int(number[1]) if number else None,
        epoch=state.epoch,
        optimizer_only=False,
        batch_size=state.batch_size,
        noted_batch_sizes=tuple(size for part in (*known, arguments) for size in part.noted_batch_sizes),
        resumable=optimizer.resumable or None,
    )


def _missing_from(folder: Path) -> str | None:
    names = {path.name for path in folder.iterdir() if not path.is_fifo()}
    if "checkpoint-is-incomplete.txt" in names:
        return "it says so itself"
    from_trainer = names & {"training_args.bin", "optimizer.pt"} or names <= {"config.json", "generation_config.json"}
    half_saved = any(name.startswith(".tmp") for name in names)
    if re.fullmatch(r"checkpoint-\d+", folder.name) and "trainer_state.json" not in names:
        wrote_state = "training_args.bin" in names or any(folder.parent.glob("checkpoint-*/trainer_state.json"))
        if half_saved or (from_trainer and wrote_state) or not state_files(folder):
            return "trainer_state.json, which is written last, is missing"
    if "trainer_state.json" in names and ("optimizer.pt" in names) != ("scheduler.pt" in names):
        sharded = any(name.startswith(("optimizer", "global_step")) and name != "optimizer.pt" for name in names)
        if not sharded:
            return "it has only one of optimizer.pt and scheduler.pt"
    wanted: set[str] = set()
    for index in (name for name in names if name.endswith(".index.json")):
        wanted |= set(json.loads((folder / index).read_bytes())["weight_map"].values())
    if any(name.endswith(distributed.SHARD_SUFFIX) for name in names):
        metadata = (folder / distributed.INDEX).read_bytes() if distributed.INDEX in names else b""
        wanted |= {distributed.INDEX, *(shard.decode() for shard in re.findall(rb"__\d+_\d+\.distcp", metadata))}
        for shard in (folder / name for name in wanted & names if name.endswith(distributed.SHARD_SUFFIX)):
            if format_of(shard) == "zip" and not zipfile.is_zipfile(shard):
                return f"{shard.name} is cut short"
    return f"{min(wanted - names)} is missing" if wanted - names else None
