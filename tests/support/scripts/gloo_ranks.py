"""One rank per Slurm task, joined by gloo. On the first launch, rank 1 fails at step 12 with the given error."""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--max-steps", type=int, default=30)
parser.add_argument("--output-dir", default="out")
parser.add_argument("--say")
parser.add_argument("--resume", help="checkpoint file")
args = parser.parse_args()

rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
meeting = Path(f"meeting-{os.environ['SLURM_JOB_ID']}").resolve()
dist.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=size)

torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
step = 0
if args.resume:
    state = torch.load(args.resume)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    step = state["step"]
with open("launches.jsonl", "a") as launches:
    launches.write(json.dumps({**vars(args), "from": step, "node": os.environ["SLURMD_NODENAME"]}) + "\n")
Path(args.output_dir).mkdir(exist_ok=True)
print(f"batch_size={args.batch_size}")

while step < args.max_steps:
    step += 1
    if rank == 1 and step == 12 and not args.resume:
        raise RuntimeError(args.say)
    inputs = torch.randn(args.batch_size, 4)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0:
        print(f"step {step}/{args.max_steps} loss {loss.item():.4f}")
        if step % 5 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, Path(args.output_dir, f"step_{step}.pt"))
dist.destroy_process_group()
