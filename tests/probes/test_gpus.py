"""Apple and AMD GPUs on output in the shape that their systems give, and which GPUs belong to a run."""

import os
import plistlib

import pytest

from babysit.model.machine import Gpu, Machine
from babysit.probes.gpus import GpuUnavailable, amd, apple
from babysit.probes.gpus.join import join

GIB = 1 << 30
NO_SUCH_PID = "4194399"


def test_apple_counts_what_is_allocated_against_the_shared_memory():
    statistics = {"Device Utilization %": 88, "Alloc system memory": 12 * GIB, "In use system memory": 2 * GIB}
    entry = {"IOClass": "AGXAcceleratorG13X", "model": "Apple M1 Pro", "PerformanceStatistics": statistics}
    (gpu,) = apple.parse_ioreg(plistlib.dumps([entry]), 16 * GIB)
    assert (gpu.model, gpu.utilization, gpu.memory_percent, gpu.temperature) == ("Apple M1 Pro", 88, 75, None)


def test_apple_keys_are_optional():
    (gpu,) = apple.parse_ioreg(plistlib.dumps([{"IOClass": "IntelAccelerator", "model": b"Iris\0"}]), 16 * GIB)
    assert (gpu.utilization, gpu.memory_used, gpu.memory_total) == (None, None, None)


def test_apple_output_that_is_cut_off_is_unknown():
    with pytest.raises(GpuUnavailable, match="ioreg"):
        apple.parse_ioreg(plistlib.dumps([{"model": "M2"}])[:-30], GIB)


def add_card(root, card, address, files):
    for name, value in files.items():
        path = root / "pci" / address / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
    (root / "drm" / card).mkdir(parents=True)
    (root / "drm" / card / "device").symlink_to(root / "pci" / address)


def test_amd_cards_in_bus_order_without_connectors_or_integrated_graphics(tmp_path):
    card = {"vendor": "0x1002", "mem_info_vram_total": 64 * GIB}
    readings = {
        "gpu_busy_percent": 93,
        "mem_info_vram_used": 16 * GIB,
        "hwmon/hwmon3/temp2_input": 67000,
        "ras/umc_err_count": "ue: 1\nce: 40",
    }
    add_card(tmp_path, "card0", "0000:c1:00.0", card)
    add_card(tmp_path, "card0-DP-1", "0000:c1:00.0", card)
    add_card(tmp_path, "card1", "0000:03:00.0", card | readings)
    add_card(tmp_path, "card2", "0000:01:00.0", card | {"vendor": "0x8086"})
    add_card(tmp_path, "card3", "0000:02:00.0", card | {"mem_info_vram_total": GIB // 2})
    first, bare = amd.read_gpus(tmp_path / "drm")
    assert (first.utilization, first.memory_percent, first.temperature, first.ecc_errors) == (93, 25, 67, 1)
    assert (bare.utilization, bare.memory_percent, bare.temperature, bare.ecc_errors) == (None,) * 4


@pytest.mark.parametrize(
    ("listed", "visible"),
    [
        ("2,0", [0, 2]),
        ("", []),
        ("-1", []),
        ("0,-1,2", [0]),
        ("1,7,2", [1]),
        ("GPU-b,GPU-c1", [1, 2]),
        ("MIG-77", [0, 1, 2]),
        ("5", [0, 1, 2]),
    ],
)
def test_visible_devices(listed, visible):
    gpus = [Gpu(index=index, uuid=f"GPU-{letter}1") for index, letter in enumerate("abc")]
    assert [gpu.index for gpu in join(gpus, [1], {"CUDA_VISIBLE_DEVICES": listed}) if gpu.visible] == visible


def test_numbers_of_unlike_cards_count_only_in_bus_order():
    gpus, env = [Gpu(index=0, model="T4"), Gpu(index=1, model="A100")], {"CUDA_VISIBLE_DEVICES": "0"}
    assert [gpu.in_use for gpu in join(gpus, [1], env)] == [None, None]
    assert [gpu.in_use for gpu in join(gpus, [1], env | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})] == [None, False]


def test_in_a_container_only_an_empty_card_is_known_not_to_be_the_runs():
    gpus = [
        Gpu(index=0, processes={NO_SUCH_PID: GIB}),
        Gpu(index=1, processes={}, utilization=0, memory_used=60, memory_total=100),
        Gpu(index=2, processes={}, utilization=0, memory_used=1, memory_total=100),
    ]
    machine = Machine(gpus=join(gpus, [os.getpid()], {}))
    assert [gpu.in_use for gpu in machine.gpus] == [None, None, False]
    assert machine.passed_over is None
    assert Machine(gpus=machine.gpus[2:]).passed_over.index == 2
