"""AMD GPUs, from the files of the amdgpu driver."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from babysit.model.machine import Gpu

_AMD = "0x1002"
_DISPLAY_ONLY_BYTES = 2 << 30  # a laptop's integrated graphics have no more than this set aside


def read_gpus(drm: Path = Path("/sys/class/drm")) -> list[Gpu]:
    cards = [card / "device" for card in drm.glob("card*") if card.name[4:].isdigit()]
    # In the order of their bus addresses, which is how ROCm numbers them on ordinary machines.
    devices = sorted(device.resolve() for device in cards if _text([device / "vendor"]) == _AMD)
    usable = [device for device in devices if (_number([device / "mem_info_vram_total"]) or 0) > _DISPLAY_ONLY_BYTES]
    return [_read_gpu(index, device) for index, device in enumerate(usable)]


def _read_gpu(index: int, device: Path) -> Gpu:
    # Data-centre cards have no edge sensor, temp1, and begin with the junction's.
    millidegrees = _number(sorted(device.glob("hwmon/hwmon*/temp[12]_input")))
    unique_id = _text([device / "unique_id"])
    counts = dict(line.partition(": ")[::2] for line in (_text([device / "ras/umc_err_count"]) or "").splitlines())
    return Gpu(
        index=index,
        uuid=unique_id and f"GPU-{unique_id}",
        model=_text([device / "product_name"]) or "AMD GPU",
        utilization=_number([device / "gpu_busy_percent"]),
        memory_traffic=_number([device / "mem_busy_percent"]),
        memory_used=_number([device / "mem_info_vram_used"]),
        memory_total=_number([device / "mem_info_vram_total"]),
        temperature=None if millidegrees is None else round(millidegrees / 1000),
        ecc_errors=int(counts["ue"]) if counts.get("ue", "").isdigit() else None,
        unknown={"throttled": "amdgpu does not say whether it throttles"},
    )


def _text(candidates: Iterable[Path]) -> str | None:
    for path in candidates:
        with suppress(OSError, ValueError):
            return path.read_text().strip()
    return None


def _number(candidates: Iterable[Path]) -> int | None:
    text = _text(candidates)
    return int(text) if text and text.isdigit() else None
