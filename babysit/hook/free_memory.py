"""How much host memory is left for snapshots."""

from __future__ import annotations

import mmap
import os
from contextlib import suppress

# For cgroup v2 and v1: where it is mounted, the limit, the use, and the idle page cache in memory.stat.
_V2 = ("", "memory.max", "memory.current", "inactive_file")
_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_NO_LIMIT = 1 << 60  # cgroup v1 writes a larger number for it


def free_bytes(root: str = "/") -> int:
    """What is left under the tightest of the machine's memory, every enclosing cgroup's limit and `ulimit -v`."""
    if not os.path.exists(f"{root}proc/meminfo"):  # macOS, which swaps and does not kill
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4
    rooms = [_number(f"{root}proc/meminfo", "MemAvailable:") << 10]
    with suppress(OSError, ValueError):  # the limit may be the word `unlimited`
        mapped = _number(f"{root}proc/self/status", "VmSize:") << 10
        rooms.append(_number(f"{root}proc/self/limits", "Max address space") - mapped)
    with suppress(OSError), open(f"{root}proc/self/cgroup", "rb") as memberships:
        for _, controllers, group in (os.fsdecode(line).strip().split(":", 2) for line in memberships):
            if not controllers or "memory" in controllers.split(","):
                mount, limit, use, cache = _V1 if controllers else _V2
                parts = group.rstrip("/").split("/")
                for depth in range(len(parts)):
                    folder = f"{root}sys/fs/cgroup/{mount}{'/'.join(parts[: depth + 1])}"
                    with suppress(OSError, ValueError):  # or `max`
                        if (most := _number(f"{folder}/{limit}")) < _NO_LIMIT:
                            left = most - _number(f"{folder}/{use}")
                            rooms.append(left + _number(f"{folder}/memory.stat", f"{cache} "))
    return max(min(rooms), 0)


def _number(path: str, label: str = "") -> int:
    with open(path, "rb") as file:
        lines = (line[len(label) :] for line in file if line.startswith(label.encode()))
        return int(next(lines, b"0").split()[0])
