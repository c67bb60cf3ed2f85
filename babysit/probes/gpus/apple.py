"""Apple GPUs, from `ioreg`. Its keys are undocumented, so each is optional."""

import subprocess
import sys
from typing import Any

import psutil

from babysit.model.machine import Gpu
from babysit.probes.gpus import GpuUnavailable

_IOREG = ("/usr/sbin/ioreg", "-r", "-d", "1", "-w", "0", "-c", "IOAccelerator", "-a")


def read_gpus() -> list[Gpu]:
    listing = b""
    if sys.platform == "darwin":
        listing = subprocess.run(_IOREG, stdin=subprocess.DEVNULL, capture_output=True).stdout
    return parse_ioreg(listing, psutil.virtual_memory().total) if listing.strip() else []


def parse_ioreg(listing: bytes, host_memory: int) -> list[Gpu]:
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        entries = plistlib.loads(listing)
    except (ValueError, ExpatError) as problem:
        raise GpuUnavailable(f"the output of ioreg cannot be read: {problem}") from None
    return [_gpu(index, entry, host_memory) for index, entry in enumerate(entries) if isinstance(entry, dict)]


def _gpu(index: int, entry: dict[str, Any], host_memory: int) -> Gpu:
    numbers = {key: value for key, value in entry.get("PerformanceStatistics", {}).items() if isinstance(value, int)}
    # What is allocated, not what is in use at this moment: memory that was never released shows only there.
    used = numbers.get("Alloc system memory", numbers.get("In use system memory"))
    shares_memory = str(entry.get("IOClass", "")).startswith("AGX")
    return Gpu(
        index=index,
        model=entry["model"] if isinstance(entry.get("model"), str) else "Apple GPU",
        utilization=numbers.get("Device Utilization %"),
        memory_used=used,
        memory_total=host_memory if shares_memory and used is not None else None,
        unknown=dict.fromkeys(("temperature", "throttled", "ecc_errors"), "macOS tells this only to root"),
    )
