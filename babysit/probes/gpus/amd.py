"""AMD GPUs, from the files of the amdgpu driver."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from babysit.frozen import replace
from babysit.model.machine import Gpu

_AMD = "0x1002"
_CARVE_OUT_BYTES = 2 << 30  # integrated graphics have no more than this set aside, unless the user chose otherwise


def read_gpus(classes: Path = Path("/sys/class")) -> list[Gpu]:
    """Reads each AMD card from sysfs. Integrated graphics count only if ROCm has nothing else to run on."""
    cards = [card / "device" for card in classes.glob("drm/card*") if card.name[4:].isdigit()]
    amd = [card.resolve() for card in cards if _text([card / "vendor"]) == _AMD]
    # ROCm numbers the cards as the driver found them, integrated graphics included. So are the render nodes numbered.
    devices = sorted(filter(_is_amdgpu, amd), key=lambda card: ([*map(_minor, card.glob("drm/renderD*"))], card))
    usable = [device for device in devices if not _is_integrated(device)]
    if not usable and any(classes.glob("kfd/kfd/proc/*")):  # a ROCm program runs, and has nothing else to run on
        usable = devices
    return [_read_gpu(index, device) for index, device in enumerate(devices) if device in usable]


def _is_amdgpu(device: Path) -> bool:
    """An MI300A, whose memory is the host's, has no VRAM files."""
    return any((device / name).exists() for name in ("mem_info_vram_total", "gpu_busy_percent"))


def _minor(node: Path) -> int:
    return int(node.name.removeprefix("renderD"))


def _is_integrated(device: Path) -> bool:
    return 0 < (_number([device / "mem_info_vram_total"]) or 0) <= _CARVE_OUT_BYTES


def _read_gpu(index: int, device: Path) -> Gpu:
    # The MI300 series has no edge sensor, temp1, and begins with the junction's.
    millidegrees = _number(sorted(device.glob("hwmon/hwmon*/temp[12]_input")))
    unique_id = _text([device / "unique_id"])
    counts = dict(line.partition(": ")[::2] for line in (_text([device / "ras/umc_err_count"]) or "").splitlines())
    # The display alone fills a carve-out. Programs get host memory, through the GTT.
    pool = "gtt" if _is_integrated(device) else "vram"
    gpu = Gpu(
        index=index,
        uuid=unique_id and f"GPU-{unique_id}",
        model=_text([device / "product_name"]) or "AMD GPU",
        utilization=_number([device / "gpu_busy_percent"]),
        memory_traffic=_number([device / "mem_busy_percent"]),
        memory_used=_number([device / f"mem_info_{pool}_used"]),
        memory_total=_number([device / f"mem_info_{pool}_total"]),
        temperature=None if millidegrees is None else round(millidegrees / 1000),
        ecc_errors=int(counts["ue"]) if counts.get("ue", "").isdigit() else None,
    )
    readings = ("utilization", "memory_percent", "temperature", "throttled", "ecc_errors")
    missing = [name for name in readings if getattr(gpu, name) is None]
    return replace(gpu, unknown=dict.fromkeys(missing, f"GPU {index}: amdgpu does not tell"))


def _text(candidates: Iterable[Path]) -> str | None:
    for path in candidates:
        with suppress(OSError, ValueError):
            return path.read_text().strip()
    return None


def _number(candidates: Iterable[Path]) -> int | None:
    text = _text(candidates)
    return int(text) if text and text.isdigit() else None
