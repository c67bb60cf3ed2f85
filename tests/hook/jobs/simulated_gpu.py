"""A simulated device and clock. The sums are the CPU's, but their results come when a queue of work would end."""

import sys
from types import SimpleNamespace

import torch


def hook(module):
    return sys.modules[f"_babysit_hook.{module}"]


class Gpu:
    def __init__(self):
        self.now = self.busy_until = 0.0
        hook("gradient_probe").is_on_host = lambda tensor: False
        for module in ("tensors", "step_checks", "device_probe"):
            hook(module).has_events = lambda tensor: True
        hook("tensors")._send_to_host = lambda values: (values, self.event())
        hook("device_probe").monotonic = hook("wait_costs").monotonic = lambda: self.now
        hook("wait_costs").thread_time = lambda: 0

    def launch(self, host_ms, device_ms):
        self.busy_until = max(max(self.busy_until, self.now) + device_ms / 1000, self.now + host_ms / 1000)
        self.now += host_ms / 1000

    def event(self):
        at = self.busy_until
        return SimpleNamespace(
            query=lambda: self.now >= at, synchronize=lambda: vars(self).update(now=max(self.now, at))
        )

    def wait(self):
        self.event().synchronize()


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
