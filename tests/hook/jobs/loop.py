"""A plain PyTorch loop of 12 steps, each of 2 batches of 8. The words on its command line choose its style."""

import os
import random
import sys
import threading
from pathlib import Path

import torch
import torch.distributed.nn  # imported later, it keeps the group alive, whose threads can abort Python's exit
from torch import nn

STYLE = set(sys.argv[1:])


class Layered(torch.optim.Adam):
    def step(self, closure=None):
        return super().step(closure)


def build():
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.1), nn.Linear(6, 1))


def distribute(model, rank):
    torch.distributed.init_process_group("gloo", init_method=f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
    if "ddp" in STYLE:
        return nn.parallel.DistributedDataParallel(model)
    if "fsdp1" in STYLE:
        from torch.distributed.fsdp import FullyShardedDataParallel

        return FullyShardedDataParallel(model, device_id=torch.device("cpu"), use_orig_params=True)
    from torch.distributed.fsdp import fully_shard

    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def batches(inputs):
    data = torch.utils.data.TensorDataset(inputs, inputs.sum(1, keepdim=True))
    context = next(iter(STYLE & {"fork", "spawn"}), None)
    if "slices" in STYLE:
        return [data[at : at + 8] for at in range(0, len(data), 8)]
    return torch.utils.data.DataLoader(
        data, 8, shuffle=True, num_workers=2 * bool(context), multiprocessing_context=context
    )


def train(rank=0):
    torch.manual_seed(0)
    random.seed(0)
    model = build()
    if STYLE & {"ddp", "fsdp1", "fsdp2"}:
        model = distribute(model, rank)
    if "subclass" in STYLE:
        torch.optim.Adam(model.parameters())  # which makes torch hook the base class's `step` as well
    optimizer = (Layered if "subclass" in STYLE else torch.optim.Adam)(model.parameters(), lr=0.01)
    scaler = torch.amp.GradScaler("cpu", enabled="scaler" in STYLE)
    forward = torch.compile(model) if "compile-model" in STYLE else model

    def backward(x, y):
        if "recompute" in STYLE:
            out = torch.utils.checkpoint.checkpoint(forward, x.requires_grad_(), use_reentrant=True)
        else:
            out = forward(x)
        scaler.scale(nn.functional.mse_loss(out, y)).backward()

    def step():
        closure = [lambda: None] if "closure" in STYLE else []
        scaler.step(optimizer) if "scaler" in STYLE else optimizer.step(*closure)
        optimizer.zero_grad()

    if "compile-step" in STYLE:
        backward, step = (torch.compile(part, backend="aot_eager") for part in (backward, step))
    for at, (x, y) in enumerate(batches(torch.randn(192, 4))):
        backward(x, y * (1e38 if "scaler" in STYLE and at == 5 else 1))
        if at % 2:
            step()
            scaler.update()
    Path("out").mkdir(exist_ok=True)
    weights = [getattr(weight, "_local_tensor", weight).detach().clone() for weight in model.parameters()]
    state = {} if STYLE & {"fsdp1", "fsdp2"} else optimizer.state_dict()
    torch.save({"weights": weights, "optimizer": state}, f"out/last{rank}.pt")
    if rank == 0:
        threads = [thread.name for thread in threading.enumerate() if not thread.daemon]
        # The compiler starts threads of its own, unless its cache spares it the work.
        print(torch.rand(1).item(), "compile-model" in STYLE or (random.random(), threads))
    if STYLE & {"compile-model", "compile-step"}:
        print(torch._dynamo.utils.counters["stats"]["unique_graphs"], "graphs")
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]))
    elif STYLE & {"ddp", "fsdp1", "fsdp2"}:
        torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    else:
        train()
