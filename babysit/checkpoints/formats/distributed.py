"""A `torch.distributed.checkpoint` folder: shards of `torch.save` archives back to back, and a pickled index."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from babysit.checkpoints.formats import torchfile, tree
from babysit.checkpoints.formats.pickles import TooLarge
from babysit.checkpoints.formats.window import open_window
from babysit.frozen import replace
from babysit.model.checkpoint import NONFINITE, Contents

INDEX = ".metadata"
SHARD_SUFFIX = ".distcp"
_LARGEST_QUICK_INDEX = 1 << 20
_LARGEST_SETTING = 1 << 20


@dataclass(frozen=True)
class _Item:
    name: str  # such as optimizer.param_groups.0.lr
    shard: Path
    offset: int
    size: int

    @property
    def key(self) -> str:
        """A list of tensors is stored item by item, as in scheduler.base_lrs.0."""
        return self.name.rstrip(".0123456789").rpartition(".")[2]


def folders_of(files: list[Path]) -> list[Path]:
    """Returns the folders that hold shards among `files` and have an index.

    Accelerate and Transformers keep one for the model and one for the optimizer, inside their own.
    """
    holders = dict.fromkeys(file.parent for file in files if file.suffix == SHARD_SUFFIX)
    return [folder for folder in holders if (folder / INDEX).is_file()]


def inspect_shards(folder: Path, *, deep: bool) -> Contents:
    """Reads a sharded folder's step, epoch and learning rates, and with `deep` scans its weights.

    Raises ValueError or BadZipFile if it is damaged.
    """
    worth_reading = deep or (folder / INDEX).stat().st_size <= _LARGEST_QUICK_INDEX
    items = _items(folder) if worth_reading else None
    if items is None:
        return Contents(resumable=True)
    settings = {item: torchfile.value_in(_bytes_of(item)) for item in items if _is_setting(item)}
    step, epoch = tree.position({item.name: value for item, value in settings.items()})
    groups = [(item.key, value) for item, value in settings.items() if "param_groups" in item.name]
    # A flattened optimizer repeats its rate for every parameter.
    lrs, base_lrs = (
        tuple(dict.fromkeys(float(value) for key, value in groups if key == wanted and value is not None))
        for wanted in ("lr", "initial_lr")
    )
    has_optimizer = any("param_groups" in item.name or "optim" in item.name for item in items)
    contents = Contents(step=step, epoch=epoch, lrs=lrs, base_lrs=base_lrs, resumable=has_optimizer or None)
    if not deep:
        return contents
    if any(_has_nonfinite(item) for item in items if tree.is_weight(item.name)):
        return replace(contents, health="nonfinite", problem=NONFINITE)
    return replace(contents, health="sound")


def scale_shards(folder: Path, factor: float) -> None:
    """Multiplies the learning rates in a sharded folder by `factor`.

    In place, so `folder` must be a copy. Every item keeps its size, and the index therefore stays true.
    """
    for item in _items(folder) or ():
        if tree.is_rate(item.key) and item.size <= _LARGEST_SETTING:
            scaled = torchfile.scaled_in_place(_bytes_of(item), factor)
            with item.shard.open("r+b") as shard:
                shard.seek(item.offset)
                shard.write(scaled)


def _items(folder: Path) -> list[_Item] | None:
    """None if the index is too large or of an unknown layout, or the shards are compressed or in another format."""
    try:
        index = torchfile.read_plain(folder / INDEX)
        places = [(name.state["fqn"], place.state) for name, place in index.state["storage_data"].items()]
        items = [
            _Item(name, folder / Path(at["relative_path"]).name, at["offset"], at["length"]) for name, at in places
        ]
    except (TooLarge, AttributeError, KeyError, TypeError):
        return None
    sizes = {shard: shard.stat().st_size for shard in {item.shard for item in items}}
    for item in items:
        if not 0 <= item.offset <= item.offset + item.size <= sizes[item.shard]:
            raise ValueError(f"{item.shard.name} is shorter than the index says")
    if not items or any(at.get("transform_descriptors") for _, at in places):
        return None
    return items if _bytes_of(replace(items[0], size=2)) == b"PK" else None


def _is_setting(item: _Item) -> bool:
    return item.size <= _LARGEST_SETTING and (item.key in ("lr", "initial_lr") or item.name in tree.POSITION_KEYS)


def _bytes_of(item: _Item) -> bytes:
    with open_window(item.shard, item.offset, item.size) as window:
        return window.read()


def _has_nonfinite(item: _Item) -> bool:
    with open_window(item.shard, item.offset, item.size) as window, zipfile.ZipFile(window) as archive:
        return torchfile.inspect_zip(archive, deep=True, name=item.name).health == "nonfinite"
