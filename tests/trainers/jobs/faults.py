"""Makes the faults that $FAULT names strike a job, and writes down what the job really does, in truth.jsonl.

A job passes each training batch's loss through `batch`, and calls `finish` at its end. Its steps count from 0.
A fault is due at step $FAULT_STEP, or at its own, as in `nan@13,kill@25`.
`kill`, `hang` and `nan` strike once, `nan` on the last rank only.
From its step on, `oom` strikes every batch of over `FITS`.
`term` is a preemption: SIGTERM to the job's process group, which must be its own.
`wait` dawdles from that step on, in the first launch only, so that a test can stop the job.
"""

import atexit
import gc
import hashlib
import json
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

# A third of these short jobs' time would go to the collector, as the frameworks are imported and torn down.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)

import torch  # noqa: E402

STEP = int(os.environ.get("FAULT_STEP", "25"))
_NAMED = (fault.partition("@") for fault in os.environ.get("FAULT", "").split(","))
FAULTS = {name: int(step or STEP) for name, _, step in _NAMED}
FITS = 8
RANK = int(os.environ.get("RANK", "0"))
IS_LAST = int(os.environ.get("WORLD_SIZE", "1")) == RANK + 1

_waits = False


def _write(**facts):
    with open(f"truth{RANK or ''}.jsonl", "a") as truth:
        print(json.dumps({"pid": os.getpid(), **facts}), file=truth)


def _gloo_workers():
    """Each one's state, and how often it has been woken."""
    statuses = []
    for path in Path("/proc/self/task").glob("*/status"):
        with suppress(OSError):  # a thread that has ended
            statuses.append(path.read_text())
    return [re.findall(r"(?:State|switches):\s+(\w+)", status) for status in statuses if "pt_gloo_runloop" in status]


def _wait_for_gloo():
    """A worker that drops its last call while Python exits aborts the process, with or without babysit."""
    before = None
    while (now := _gloo_workers()) != before or any(state != "S" for state, *_ in now):
        before = now
        time.sleep(0.02)


if "RANK" in os.environ:
    atexit.register(_wait_for_gloo)


def _once(fault, step):
    mark = Path(f"struck-{fault}-{RANK}")
    due = fault in FAULTS and step >= FAULTS[fault] and not mark.exists()
    if due:
        mark.touch()
    return due


def batch(loss, *, step, size, lr, rows=None):
    """Returns the loss to train on. `rows` tells the batch's examples apart."""
    global _waits
    if "oom" in FAULTS and step >= FAULTS["oom"] and size > FITS:
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    if _once("kill", step):
        os.kill(os.getpid(), signal.SIGKILL)
    if _once("term", step):
        os.killpg(os.getpid(), signal.SIGTERM)
    if _once("hang", step):
        time.sleep(3600)
    if _waits := _waits or _once("wait", step):
        time.sleep(2)
    _write(step=int(step), size=int(size), lr=float(lr), rows=rows)
    return loss * float("nan") if IS_LAST and _once("nan", step) else loss


def finish(model):
    weights = [parameter.detach() for parameter in model.parameters() if parameter.requires_grad]
    digest = hashlib.sha256(b"".join(weight.numpy().tobytes() for weight in weights)).hexdigest()
    norm = sum(float(weight.double().square().sum()) for weight in weights) ** 0.5
    _write(finite=all(bool(weight.isfinite().all()) for weight in weights), digest=digest, norm=norm)
