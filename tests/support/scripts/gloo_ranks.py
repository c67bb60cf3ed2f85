"""Gloo ranks, under torchrun or one per Slurm task. On the first launch, rank 1 suffers `--fault` at step 12."""

import argparse
import json
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as distributed
import torch.distributed.nn  # imported later, it keeps the group alive, whose threads can abort Python's exit

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--auto-batch-size", action="store_true")
parser.add_argument("--max-steps", type=int, default=20)
parser.add_argument("--output-dir", default="out")
parser.add_argument("--fault", default="raise", choices=["none", "raise", "kill", "sleep"])
parser.add_argument("--say", default="")
parser.add_argument("--wait-seconds", type=int, default=5, help="how long the ranks wait for a straggler")
parser.add_argument("--resume", help="checkpoint file")
args = parser.parse_args()

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
if "RANK" in os.environ:
    distributed.init_process_group("gloo")
else:
    meeting = Path(f"meeting-{os.environ['SLURM_JOB_ID']}").resolve()
    place, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
    distributed.init_process_group("gloo", init_method=f"file://{meeting}", rank=place, world_size=size)
rank = distributed.get_rank()

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
done = 0
if args.resume:
    state = torch.load(args.resume)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    done = state["step"]
with open("launches.jsonl", "a") as launches:
    launches.write(json.dumps({**vars(args), "rank": rank, "from": done, "node": os.getenv("SLURMD_NODENAME")}) + "\n")
distributed.barrier()
impatient = distributed.new_group(timeout=timedelta(seconds=args.wait_seconds))


def loss_of(batch_size):
    inputs = torch.randn(batch_size, 4)
    return torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))


if args.auto_batch_size:
    if rank == 0:
        print("Searching for the largest batch size that fits")
        for tried in (16, 32, 48):
            print(f"batch size {tried} fits, loss {loss_of(tried).item():.4f}")
        print(args.say)
        time.sleep(3000)
    distributed.barrier(impatient)
print(f"batch_size={args.batch_size}")

first_launch = not args.resume and os.getenv("TORCHELASTIC_RESTART_COUNT", "0") == "0"
for step in range(done + 1, args.max_steps + 1):
    if step == 12 and first_launch and args.fault != "none":
        if rank == 1 and args.fault == "raise":
            raise RuntimeError(args.say)
        if rank == 1 and args.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if rank == 1:
            time.sleep(3600)
        distributed.barrier(impatient)
    loss = loss_of(args.batch_size)
    optimizer.zero_grad()
    loss.backward()
    for parameter in model.parameters():
        distributed.all_reduce(parameter.grad)
    optimizer.step()
    if rank == 0:
        print(f"step {step}/{args.max_steps} loss {loss.item():.4f}")
        if step % 5 == 0:
            Path(args.output_dir).mkdir(exist_ok=True)
            state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, Path(args.output_dir, f"step_{step}.pt"))
distributed.destroy_process_group()
