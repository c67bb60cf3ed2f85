"""A gloo job for torchrun. On its first launch, rank 1 suffers `--fault` at step 12."""

import argparse
import json
import os
import signal
import time
from datetime import timedelta

import torch
import torch.distributed as distributed

parser = argparse.ArgumentParser()
parser.add_argument("--fault", required=True)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--resume")
args = parser.parse_args()

distributed.init_process_group("gloo")
rank = distributed.get_rank()
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
done = 0
if args.resume:
    state = torch.load(args.resume)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    done = state["step"]
with open("launches.jsonl", "a") as launches:
    launches.write(json.dumps({"rank": rank, "from": done}) + "\n")
distributed.barrier()
impatient = distributed.new_group(timeout=timedelta(seconds=5))

for step in range(done + 1, args.steps + 1):
    if step == 12 and not args.resume and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        if rank == 1 and args.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if rank == 1:
            time.sleep(3600)
        distributed.barrier(impatient)
    inputs = torch.randn(32, 4)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    for parameter in model.parameters():
        distributed.all_reduce(parameter.grad)
    optimizer.step()
    if rank == 0:
        print(f"step {step} loss {loss.item():.4f}")
        if step % 5 == 0:
            os.makedirs("checkpoints", exist_ok=True)
            state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, "checkpoints/last.pt")
distributed.destroy_process_group()
