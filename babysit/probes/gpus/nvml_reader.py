"""A program that answers each line of input with one line of JSON: every NVIDIA GPU, or why there is none.

It is a process of its own because a call into a wedged driver cannot be interrupted, and would keep babysit from
exiting. Each field is read alone, since any of them may be unsupported.
"""

import json
import sys
from typing import Any

import pynvml

# Idling and the software power cap are ordinary, and are left out.
_THROTTLE_REASONS = {0x20: "heat", 0x40: "heat", 0x80: "the power brake", 0x8: "a hardware slowdown"}


def _read_gpu(index: int) -> dict[str, Any]:
    unknown: dict[str, str] = {}
    errors: list[Exception] = []

    def query(fields: str, names: str, *arguments: Any) -> Any:
        """`names` are alternatives, the newest first: old drivers and new bindings each lack some."""
        for function in filter(None, (getattr(pynvml, f"nvmlDeviceGet{name}", None) for name in names.split())):
            try:
                return function(*arguments)
            except pynvml.NVMLError as problem:
                errors.append(problem)
        unknown.update(dict.fromkeys(fields.split(), f"GPU {index}: {errors[-1] if errors else 'not supported'}"))
        return None

    gpu: dict[str, Any] = {"index": index, "unknown": unknown}
    device = query("utilization memory_percent temperature throttled ecc_errors", "HandleByIndex", index)
    if device is not None:
        gpu["uuid"] = query("uuid", "UUID", device)
        gpu["model"] = query("model", "Name", device)
        gpu["temperature"] = query("temperature", "Temperature", device, pynvml.NVML_TEMPERATURE_GPU)
        uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
        gpu["ecc_errors"] = query("ecc_errors", "TotalEccErrors", device, *uncorrected)
        if rates := query("utilization memory_traffic", "UtilizationRates", device):
            gpu |= {"utilization": rates.gpu, "memory_traffic": rates.memory}
        if (memory := query("memory_used memory_total memory_percent", "MemoryInfo", device)) and memory.total:
            gpu |= {"memory_used": memory.used, "memory_total": memory.total}
        if (bits := query("throttled", "CurrentClocksEventReasons CurrentClocksThrottleReasons", device)) is not None:
            # The driver sets the general bit together with the specific ones.
            gpu["throttled"] = list(dict.fromkeys(why for bit, why in _THROTTLE_REASONS.items() if bits & bit))
            if bits & 0xC0 and bits & 0x8:
                gpu["throttled"].pop()
        if (processes := query("processes", "ComputeRunningProcesses", device)) is not None:
            gpu["processes"] = {str(entry.pid): entry.usedGpuMemory for entry in processes}
    return gpu | {"lost": any(isinstance(problem, pynvml.NVMLError_GpuIsLost) for problem in errors)}


def _answer() -> list[dict[str, Any]] | str:
    try:
        pynvml.nvmlInit()  # only counts up once it has succeeded
        return [_read_gpu(index) for index in range(pynvml.nvmlDeviceGetCount())] or "the GPU driver reports no GPU"
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return []
    except pynvml.NVMLError as problem:
        return f"the GPU driver reports: {problem}"


if __name__ == "__main__":
    for _ in sys.stdin:
        print(json.dumps(_answer()), flush=True)
