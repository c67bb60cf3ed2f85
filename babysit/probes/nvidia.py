"""NVIDIA GPUs through NVML. Each field is read alone, since any of them may be unsupported."""

from collections.abc import Callable
from functools import cache
from typing import Any

from babysit.model.machine import Gpu


class GpuUnavailable(Exception):
    """Says why no GPU can be read."""


@cache
def _nvml() -> Any:
    import pynvml

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        raise GpuUnavailable("no GPU driver found") from None
    except pynvml.NVMLError as problem:
        raise GpuUnavailable(f"the GPU driver did not answer: {problem}") from None
    return pynvml


def _query(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except _nvml().NVMLError:
        return None


def read_gpus() -> list[Gpu]:
    nvml = _nvml()
    count = _query(nvml.nvmlDeviceGetCount)
    if not count:
        raise GpuUnavailable("the GPU driver reports no GPU")
    return [_read_gpu(nvml, index) for index in range(count)]


def _read_gpu(nvml: Any, index: int) -> Gpu:
    device = _query(nvml.nvmlDeviceGetHandleByIndex, index)
    if device is None:
        return Gpu(index=index)
    rates = _query(nvml.nvmlDeviceGetUtilizationRates, device)
    memory = _query(nvml.nvmlDeviceGetMemoryInfo, device)
    processes = _query(nvml.nvmlDeviceGetComputeRunningProcesses, device)
    return Gpu(
        index=index,
        uuid=_query(nvml.nvmlDeviceGetUUID, device),
        model=_query(nvml.nvmlDeviceGetName, device),
        utilization=rates.gpu if rates else None,
        memory_used=memory.used if memory and memory.total else None,
        memory_total=memory.total if memory and memory.total else None,
        temperature=_query(nvml.nvmlDeviceGetTemperature, device, nvml.NVML_TEMPERATURE_GPU),
        processes=None if processes is None else {str(entry.pid): entry.usedGpuMemory for entry in processes},
    )
