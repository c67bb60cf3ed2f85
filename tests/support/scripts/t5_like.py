"""Real torch in a common layout: one checkpoint overwritten in place, resumed by its run folder."""

import argparse
import json
import os
import time
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--learning_rate", type=float, default=0.1)
parser.add_argument("--max_n_epochs", type=int, default=22)
parser.add_argument("--resume", help="run directory")
args = parser.parse_args()

torch.manual_seed(0)
inputs = torch.randn(256, 4)
targets = inputs @ torch.ones(4, 1)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=args.learning_rate)
# SGD on this problem is stable below a rate of about 0.9.
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.001 if epoch < 6 else 1.0)

run_dir = Path(args.resume or f"output/t5_{time.strftime('%Y%m%d_%H%M%S')}")
(run_dir / "checkpoints").mkdir(parents=True, exist_ok=True)
print(f"Run directory: {run_dir}", flush=True)
done = 0
if args.resume:
    state = torch.load(run_dir / "checkpoints" / "training_state.pt")
    for name, part in {"model": model, "optimizer": optimizer, "scheduler": scheduler}.items():
        part.load_state_dict(state[name])
    done = state["epoch"]
    print(f"Resumed from epoch {done}", flush=True)

best = float("inf")
for epoch in range(done + 1, args.max_n_epochs + 1):
    while Path(f"hold-{epoch}").exists():
        time.sleep(0.02)
    for _ in range(60):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    used = {"pid": os.getpid(), "epoch": epoch, "lr": optimizer.param_groups[0]["lr"], "loss": loss.item()}
    with open("used.jsonl", "a") as record:
        record.write(json.dumps(used) + "\n")
    print(f"Epoch {epoch}: train loss = {loss.item():.4f}, dev loss = {loss.item() * 1.1:.4f}", flush=True)
    scheduler.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
    torch.save({"epoch": epoch, **state}, run_dir / "checkpoints" / "training_state.pt")
    if loss.item() < best:
        best = loss.item()
        torch.save(model.state_dict(), run_dir / "checkpoints" / "model_best.pt")
    time.sleep(0.05)
