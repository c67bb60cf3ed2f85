"""How much host memory is left to a job: the machine's, or its container's if that runs out first."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from babysit.frozen import replace
from babysit.model.machine import HostMemory
from babysit.probes.timeout import shared_reading

# For cgroup v2 and v1: where it is mounted, the limit, the use, and the page cache in memory.stat.
_V2 = ("", "memory.max", "memory.current", ("active_file", "inactive_file"))
_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file"))


def read_memory(pid: int | None, job_bytes: int | None, root: Path = Path("/")) -> HostMemory:
    """Returns the memory in use under the limit that leaves least room: the host's or a cgroup's.

    `pid` is one of the job's processes.
    """
    groups = ""
    with suppress(OSError), open(f"{root}/proc/{pid or 'self'}/cgroup") as file:
        groups = file.read()
    return replace(shared_reading(("memory", root, groups), lambda: _read_for(groups, root)), job=job_bytes)


def _read_for(groups: str, root: Path) -> HostMemory:
    host = psutil.virtual_memory()
    limits = [(host.total - host.available, host.total), *_cgroup_limits(groups, host.total, root)]
    used, total = min(limits, key=lambda limit: limit[1] - limit[0])
    swap_used = None
    with suppress(OSError):
        swap_used = _swap_used(root) if psutil.LINUX else psutil.swap_memory().used
    return HostMemory(used=used, total=total, limited=total != host.total, swap_used=swap_used)


def _swap_used(root: Path) -> int:
    """psutil prints a warning in sandboxes that have no /proc/vmstat."""
    return sum(int(line.split()[3]) << 10 for line in (root / "proc/swaps").read_text().splitlines()[1:])


def _cgroup_limits(groups: str, host_total: int, root: Path) -> Iterator[tuple[int, int]]:
    for _, controllers, group in (line.split(":", 2) for line in groups.splitlines()):
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, usage_file, cache_keys = _V1 if controllers else _V2
        # Any ancestor may set the limit, and a container sees its own group as the top one.
        for ancestor in (Path(group), *Path(group).parents):
            folder = root / "sys/fs/cgroup" / mount / str(ancestor).lstrip("/")
            with suppress(OSError, ValueError):  # the limit may be the word `max`
                if 0 < (limit := int((folder / limit_file).read_text())) < host_total:
                    stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                    cache = sum(int(stats.get(key, 0)) for key in cache_keys)
                    yield max(int((folder / usage_file).read_text()) - cache, 0), limit
