"""How full the volumes are that a run writes to."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from babysit.frozen import replace
from babysit.model.machine import Disk
from babysit.probes.timeout import ProbeTimeout, shared_probe
from babysit.scheduler_conventions import of_all_schedulers

_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/folders", "/var/folders")


def read_disks(places: Sequence[tuple[str, str]]) -> tuple[tuple[Disk, ...], tuple[str, ...]]:
    """One entry per volume, from (what it holds, path) pairs, and what did not answer."""
    probes = {path: shared_probe(f"the volume of {path}", partial(_read_volume, path)) for _, path in places}
    volumes: dict[object, Disk] = {}
    timed_out = []
    for role, path in places:
        key: object = path
        try:
            key, disk = probes[path].result()
        except (ProbeTimeout, OSError) as problem:
            disk = _unknown(path, str(problem))
            timed_out += [probes[path].what] if isinstance(problem, ProbeTimeout) else []
        known = volumes.get(key, disk)
        volumes[key] = replace(known, holds=tuple(dict.fromkeys((*known.holds, role))))
    return tuple(volumes.values()), tuple(dict.fromkeys(timed_out))


def in_temp(places: Iterable[tuple[str, str]], env: Mapping[str, str]) -> dict[str, str]:
    """For each (what it holds, path) pair that lies where the system clears files away, that folder."""
    # TMPDIR is often pointed at lasting scratch space; the one that a scheduler makes for a job is not.
    variables = of_all_schedulers(lambda scheduler: scheduler.temp_variables)
    folders = [*_TEMP_FOLDERS, *filter(None, map(env.get, variables))]
    return {role: folder for role, path in places for folder in folders if _lies_in(path, folder)}


def _lies_in(path: str, folder: str) -> bool:
    return f"{os.path.normpath(path)}/".startswith(os.path.join(os.path.normpath(folder), ""))


def _read_volume(place: str) -> tuple[int, Disk]:
    given = Path(place).absolute()
    path = next(path for path in chain([given], given.parents) if os.path.exists(path)).resolve()
    device, stats, mount = path.stat().st_dev, os.statvfs(path), str(path)
    while mount != "/" and os.stat(os.path.dirname(mount)).st_dev == device:
        mount = os.path.dirname(mount)
    used = stats.f_blocks - stats.f_bfree
    if stats.f_flag & os.ST_RDONLY or not used + stats.f_bavail:  # an image is always full, and is no concern
        return device, _unknown(mount, f"{mount} is read-only or gives no size")
    return device, Disk(
        name=mount,
        percent=round(100 * used / (used + stats.f_bavail), 1),  # as df counts: root's reserve is not ours
        inodes_percent=100 * (1 - stats.f_ffree / stats.f_files) if stats.f_files else None,
        free=stats.f_bavail * stats.f_frsize,
        total=stats.f_blocks * stats.f_frsize,
    )


def _unknown(name: str, reason: str) -> Disk:
    return Disk(name=name, unknown=dict.fromkeys(("percent", "inodes_percent", "free", "total"), reason))
