"""Two ranks that each save their own shard, in a folder per step. One batch is NaN, once."""

import argparse
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed.nn  # imported later, it keeps the group alive, whose threads can abort Python's exit
from torch import distributed, nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer

parser = argparse.ArgumentParser()
parser.add_argument("sharding")
parser.add_argument("--resume")
args = parser.parse_args()
distributed.init_process_group("gloo")
rank = distributed.get_rank()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
if args.sharding == "fsdp1":
    model = FullyShardedDataParallel(model, device_id=torch.device("cpu"), use_orig_params=True)
elif args.sharding == "fsdp2":
    fully_shard(model, mesh=distributed.device_mesh.init_device_mesh("cpu", (2,)))
else:
    model = nn.parallel.DistributedDataParallel(model)
if args.sharding == "zero":
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.05)
else:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)


def shards():
    return {name: getattr(weight, "_local_tensor", weight).detach() for name, weight in model.named_parameters()}


start = 0
if args.resume:
    state = torch.load(Path(args.resume) / f"rank{rank}.pt")
    start = state["step"]
    for name, shard in shards().items():
        shard.copy_(state["model"][name])
with open("launches.jsonl", "a") as launches:
    print(json.dumps({"from": start, "rank": rank}), file=launches)
for step in range(start + 1, 101):
    x = torch.randn(32, 4)
    if step == 45 and not args.resume:
        x[0, 0] = float("nan")
    loss = nn.functional.mse_loss(model(x), x[:, :2] * 2)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"step {step}/100 loss {loss.item():.4g}", flush=True)
    if step % 20 == 0:
        os.makedirs(f"out/checkpoint-{step}", exist_ok=True)
        weights = {name: shard.clone() for name, shard in shards().items()}
        torch.save({"step": step, "model": weights}, f"out/checkpoint-{step}/rank{rank}.pt")
    time.sleep(0.01)
assert all(shard.isfinite().all() for shard in shards().values()) or not args.resume
distributed.barrier()
distributed.destroy_process_group()
