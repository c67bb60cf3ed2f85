"""How full the volumes are that a run writes to."""

import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from babysit.model.machine import Disk


def read_disks(places: Iterable[tuple[str, str]]) -> tuple[Disk, ...]:
    """One entry per volume, from (what it holds, path) pairs."""
    volumes: dict[int, tuple[Path, list[str]]] = {}
    for role, place in places:
        path = next(path for path in (Path(place), *Path(place).parents) if os.path.exists(path)).resolve()
        volumes.setdefault(path.stat().st_dev, (path, []))[1].append(role)
    return tuple(_read_disk(path, tuple(dict.fromkeys(roles))) for path, roles in volumes.values())


def _read_disk(path: Path, roles: tuple[str, ...]) -> Disk:
    mount = str(next(folder for folder in (path, *path.parents) if os.path.ismount(folder)))
    try:
        usage, inodes = psutil.disk_usage(str(path)), os.statvfs(path)
    except OSError:
        return Disk(name=mount, holds=roles)
    if inodes.f_flag & os.ST_RDONLY or not usage.total:  # an image is always full, and is no concern
        return Disk(name=mount, holds=roles)
    return Disk(
        name=mount,
        holds=roles,
        percent=usage.percent,
        inodes_percent=100 * (1 - inodes.f_ffree / inodes.f_files) if inodes.f_files else None,
        free=usage.free,
        total=usage.total,
    )
