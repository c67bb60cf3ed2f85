"""How soon `babysit wait` returns after a job fails, and what it costs while it sleeps.

Run as `python benchmarks/wait.py [ROUNDS]`.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

BABYSIT = [sys.executable, "-m", "babysit"]
IDLE_S = 3
JOB = """
import itertools, os, time
for step in itertools.count(1):
    if os.path.exists("fail"):
        with open("failed", "w") as file:
            file.write(str(time.time()))
        raise KeyError("label")
    print(f"step {step} loss {1 + 1 / step:.4f}", flush=True)
    time.sleep(0.05)
"""


def one_round(folder: Path) -> tuple[float, float]:
    """Seconds from the exception to the exit of `wait`, and the share of a core that it used until then."""
    (folder / "train.py").write_text(JOB)
    start = [*BABYSIT, "run", "--detach", "--", sys.executable, "train.py"]
    subprocess.run(start, cwd=folder, check=True, capture_output=True)
    try:
        subprocess.run(
            [*BABYSIT, "wait", "--timeout", "1s"], cwd=folder, capture_output=True
        )  # this machine's own news
        waiter = psutil.Popen([*BABYSIT, "wait", "--timeout", "1m"], cwd=folder, stdout=subprocess.PIPE, text=True)
        time.sleep(1.5 + random.random())
        before = sum(waiter.cpu_times()[:2])
        time.sleep(IDLE_S)
        used = sum(waiter.cpu_times()[:2]) - before
    finally:
        (folder / "fail").touch()
    report = waiter.communicate()[0]
    returned = time.time()
    if "KeyError" not in report:
        sys.exit(f"wait did not report the failure: {report}")
    subprocess.run([*BABYSIT, "wait", "--until", "end"], cwd=folder, capture_output=True)
    return returned - float((folder / "failed").read_text()), used / IDLE_S


def main() -> None:
    random.seed(0)
    rounds = []
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 10):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(one_round(Path(folder)))
    delays, shares = zip(*rounds, strict=True)
    print(f"exception to report: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s")
    print(f"while asleep: {statistics.mean(shares):.1%} of one core")


if __name__ == "__main__":
    main()
