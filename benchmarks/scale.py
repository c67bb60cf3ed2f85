"""What babysit costs in a large project: a run with 2,000 checkpoint folders, and 100 live runs.

Run as `python benchmarks/scale.py [SECONDS]`. Each share of a core is measured for that long (60).
"""

import json
import resource
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from watch import SILENT, end, watched

FOLDERS = 2000
RUNS = 100
BABYSIT = [sys.executable, "-m", "babysit"]
# It has saved FOLDERS times already, and goes on to log every second and save every 20.
SAVING_JOB = f"""
import itertools, math, os, shutil, time
def save(step):
    shutil.copytree(".one-save", f"output/checkpoint-{{step}}", copy_function=shutil.copyfile)
    print(f"Saving model checkpoint to output/checkpoint-{{step}}", flush=True)
for step in itertools.count(1):
    print(f"step {{step}}/9000000 loss {{1 + 1 / math.sqrt(step):.5f}}", flush=True)
    if step <= {FOLDERS} or step % 20 == 0:
        save(step)
    time.sleep(step > {FOLDERS})
"""


def share_of_a_core(process: psutil.Process, seconds: float) -> float:
    began, used = time.monotonic(), sum(process.cpu_times()[:4])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:4]) - used) / (time.monotonic() - began)


def write_job(folder: Path) -> None:
    """The script, and the small checkpoint that it copies."""
    (folder / "train.py").write_text(SAVING_JOB)
    (save := folder / ".one-save").mkdir()
    header = json.dumps({"weight": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    (save / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<f", 1))
    for name in ("config.json", "trainer_state.json", "tokenizer.json", "generation_config.json"):
        (save / name).write_text("{}")


def many_checkpoints(seconds: float) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder, quiet = Path(name), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        write_job(folder)
        command = [*BABYSIT, "run", "--", sys.executable, "train.py"]
        supervisor = psutil.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, **quiet)
        try:
            while not (folder / f"output/checkpoint-{FOLDERS + 20}").exists():
                if supervisor.poll() is not None:
                    raise RuntimeError("the supervisor has ended")
                time.sleep(1)
            share = share_of_a_core(supervisor, seconds)
            snapshot = subprocess.run([*BABYSIT, "snapshot"], cwd=folder, capture_output=True, check=True).stdout
            newest = json.loads(snapshot)["runs"][0]["checkpoints"][-1]["path"]
            if int(newest.rpartition("-")[2]) <= FOLDERS:
                raise RuntimeError(f"{newest} was taken for the newest checkpoint")
            return f"{share:.1%} of a core"
        finally:
            subprocess.run([*BABYSIT, "stop"], cwd=folder, check=False, **quiet)
            end(supervisor)


def check_time(folder: Path, *logs: str) -> tuple[float, float]:
    """How long the user waits, and the CPU time of `check` with its workers."""
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [*BABYSIT, "check", "--format", "json", *logs]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    waited_s, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if len(json.loads(done.stdout)["runs"]) != (len(logs) or RUNS):
        raise RuntimeError("check did not see every run")
    return waited_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def many_runs(pause_s: float, seconds: float) -> str:
    with watched(RUNS, pause_s) as (watch, log):
        watch.idle(20)
        share = watch.idle(seconds)
        turns = []
        for _ in range(9):
            time.sleep(10)  # so that each run that logs has a new line
            turns.append((*check_time(log.parent), *check_time(log.parent, log.name)))
        every, every_cpu, one, one_cpu = map(statistics.median, zip(*turns, strict=True))
        return (
            f"watch {share:.1%} of a core; check {every:.2f} s, {every_cpu:.2f} s of CPU "
            f"(of one run {one:.2f} s, {one_cpu:.2f} s of CPU)"
        )


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are ended too
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 60
    print(f"supervisor, {FOLDERS:,} checkpoint folders:", many_checkpoints(seconds), flush=True)
    print(f"{RUNS} runs that log every 10 s:", many_runs(10, seconds), flush=True)
    print(f"{RUNS} silent runs:", many_runs(SILENT, seconds), flush=True)


if __name__ == "__main__":
    main()
