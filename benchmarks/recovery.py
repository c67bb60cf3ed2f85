"""What `babysit run` costs: its share of the time from a crash to the relaunch, and the slowdown of a real job.

Run as `python benchmarks/recovery.py [ROUNDS]`.
"""

import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BABYSIT = [sys.executable, "-m", "babysit", "run", "--"]
CRASHES = """
import argparse, json, os, signal, sys, time
began = time.time()
parser = argparse.ArgumentParser()
parser.add_argument("--after", type=float)
parser.add_argument("--resume", help="checkpoint file")
args = parser.parse_args()
if args.resume:
    open("relaunched", "w").write(str(began))
step = json.load(open(args.resume))["step"] if args.resume else 0
while time.time() < began + (0.3 if args.resume else args.after):
    step += 1
    print(f"step {step} loss {1 / step:.4f}")
    if step % 10 == 0:
        with open("checkpoint.json", "w") as file:
            json.dump({"step": step}, file)
    time.sleep(0.02)
if not args.resume:
    open("crashed", "w").write(str(time.time()))
    os.kill(os.getpid(), signal.SIGKILL)
"""
TRAINS = """
import time, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs, targets = torch.randn(256, 512), torch.randn(256, 1)
began = time.perf_counter()
for step in range(1, 2501):
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step}/2500 loss {loss.item():.4f}", flush=True)
    if step % 500 == 0:
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
open("seconds", "w").write(str(time.perf_counter() - began))
"""


def run_in_scratch(script: str, command: list[str], *results: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "screen").open("w") as screen:
        Path(folder, "train.py").write_text(script)
        subprocess.run(command, cwd=folder, check=True, stdout=screen, stderr=screen)
        return [float(Path(folder, name).read_text()) for name in results]


def crash_to_relaunch() -> float:
    """From the job's last act to the first statement of its successor, so Python's own start is included."""
    command = [*BABYSIT, sys.executable, "train.py", "--after", str(1.5 + random.random())]
    crashed, relaunched = run_in_scratch(CRASHES, command, "crashed", "relaunched")
    return relaunched - crashed


def main(rounds: int) -> None:
    delays = [crash_to_relaunch() for _ in range(2 * rounds)]
    print(
        f"crash to relaunch: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s ({len(delays)} runs)"
    )
    alone, watched = [], []
    for _ in range(rounds):
        alone += run_in_scratch(TRAINS, [sys.executable, "train.py"], "seconds")
        watched += run_in_scratch(TRAINS, [*BABYSIT, sys.executable, "train.py"], "seconds")
    base = statistics.median(alone)
    print(
        f"training loop: {base:.2f} s alone, {statistics.median(watched):.2f} s under `babysit run` "
        f"({statistics.median(watched) / base - 1:+.1%}); the runs alone span {(max(alone) - min(alone)) / base:.1%}"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
