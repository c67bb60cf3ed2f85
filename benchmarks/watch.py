"""`babysit watch` at its default settings: latency, idle cost, memory and the screen's response with 50 runs.

Run as `python benchmarks/watch.py [SECONDS]`. Each idle cost is measured for that long (30).
"""

import fcntl
import os
import pty
import random
import re
import select
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

RUNS = 50
LINES = 1_000_000
JOB = """
import itertools, math, sys, time
for step in itertools.count(1):
    print(f"step {step}/9000000 loss {1 + 1 / math.sqrt(step):.5f} lr 0.001", flush=True)
    time.sleep(0 if step < 500 else float(sys.argv[1]))
"""
# Tells, in an event and on the screen, how far the log has been read.
BATCH_RULE = f"""
id: batch
severity: warning
each: "[{{'name': (run.progress.step - 500) // {LINES // 20}}}]"
when: true
message: read up to batch {{{{ item.name }}}}
"""
SILENT = 86400  # seconds between two steps


class Watch:
    """The real command, on a pipe or on a terminal of 200 by 60."""

    def __init__(self, folder: Path, *, screen: bool) -> None:
        self.fd, its = pty.openpty() if screen else os.pipe()
        if screen:
            fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 60, 200, 0, 0))
        self.process = psutil.Popen(
            [sys.executable, "-m", "babysit", "watch"],
            cwd=folder,
            env=os.environ | {"TERM": "xterm-256color"},
            stdin=its if screen else subprocess.DEVNULL,
            stdout=its,
            stderr=its if screen else None,
        )
        os.close(its)

    def expect(self, pattern: str) -> None:
        seen, deadline = b"", time.monotonic() + 90
        while not re.search(pattern.encode(), seen):
            if not select.select([self.fd], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(f"watch never printed {pattern}")
            if not (more := os.read(self.fd, 1 << 16)):
                raise EOFError("watch has ended")
            seen = seen[-2000:] + more

    def idle(self, seconds: float) -> float:
        """Reads whatever comes, and returns the share of a core that watch used meanwhile."""
        began, used = time.monotonic(), sum(self.process.cpu_times()[:4])
        while (left := began + seconds - time.monotonic()) > 0:
            if select.select([self.fd], [], [], left)[0]:
                os.read(self.fd, 1 << 16)
        return (sum(self.process.cpu_times()[:4]) - used) / (time.monotonic() - began)


@contextmanager
def watched(jobs: int, pause_s: float, *, screen: bool = False, rule: str = "") -> Iterator[tuple[Watch, Path]]:
    """A project with live jobs, and the first one's log."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "train.py").write_text(JOB)
        if rule:
            (folder / "babysit.yaml").write_text("rule_dirs: [rules]")
            (folder / "rules").mkdir()
            (folder / "rules" / "own.yaml").write_text(rule)
        logs = [folder / f"run{number}.log" for number in range(jobs)]
        for log in logs:
            with log.open("a") as output:
                argv = [sys.executable, "-S", "train.py", str(pause_s), log.stem]
                job = subprocess.Popen(argv, cwd=folder, stdout=output, stderr=output, start_new_session=True)
            stack.callback(end, job)
        while not all("step 500/" in log.read_text() for log in logs):
            time.sleep(0.1)
        watch = Watch(folder, screen=screen)
        stack.callback(os.close, watch.fd)
        stack.callback(end, watch.process)
        watch.expect(f"{jobs} running" if screen else "watching|waiting")
        yield watch, folder / "run0.log"


def end(process: subprocess.Popen[bytes] | psutil.Popen) -> None:
    process.kill()
    process.wait()


def append(log: Path, steps: range, loss: str | None = None) -> None:
    with log.open("a") as file:
        file.write("".join(f"step {n}/9000000 loss {loss or round(1 + n**-0.5, 6)} lr 0.001\n" for n in steps))


def spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1000:.0f} ms, worst {max(seconds) * 1000:.0f} ms of {len(seconds)}"


def latency(rounds: int) -> str:
    delays = []
    for _ in range(rounds):
        with watched(1, SILENT) as (watch, log):
            time.sleep(random.random())
            began = time.monotonic()
            append(log, range(501, 503), "nan")
            watch.expect("finding_raised[^\n]*loss-nan")
            delays.append(time.monotonic() - began)
    return spread(delays)


def idle_cost(jobs: int, pause_s: float, seconds: float) -> str:
    with watched(jobs, pause_s) as (watch, _):
        watch.idle(2)
        return f"{watch.idle(seconds):.2%} of a core"


def memory(*, screen: bool) -> str:
    sizes, batch = [], LINES // 20
    with watched(1, SILENT, screen=screen, rule=BATCH_RULE) as (watch, log):
        for number in range(20):
            append(log, range(501 + number * batch, 501 + (number + 1) * batch))
            watch.expect(f"read up to batch {number + 1}\\b")
            sizes.append(watch.process.memory_info().rss / 2**20)
    return ", ".join(f"{sizes[at]:.1f} MiB after {(at + 1) * batch:,}" for at in (1, 9, 19))


def response(seconds: float) -> str:
    delays = []
    with watched(RUNS, 1, screen=True) as (watch, _):
        for _ in range(RUNS - 1):
            watch.idle(0.1 + random.random() / 5)
            began = time.monotonic()
            os.write(watch.fd, b"j")
            watch.expect(f"RUN {len(delays) + 2}/{RUNS}")
            delays.append(time.monotonic() - began)
        return f"{spread(delays)}; {watch.idle(seconds):.0%} of a core"


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are ended too
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 30
    print("from a fault's line to its event:", latency(max(round(seconds / 2), 5)), flush=True)
    print("headless, a silent job:", idle_cost(1, SILENT, seconds), flush=True)
    print("headless, a job that logs every 2 s:", idle_cost(1, 2, seconds), flush=True)
    print("headless, no run yet:", idle_cost(0, SILENT, seconds), flush=True)
    print("memory by log lines, headless:", memory(screen=False), flush=True)
    print("memory by log lines, screen:", memory(screen=True), flush=True)
    print(f"from a key to the screen, {RUNS} runs that log every second:", response(seconds), flush=True)


if __name__ == "__main__":
    main()
