"""What the hook costs a job: time at Python's start, time in each step, memory over a long run, and snapshots.

Run as `python benchmarks/hook.py`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from babysit.model.job import Launch
from babysit.recovery.steps.rescue_in_place import RescueInPlace
from babysit.state.hookfolder import HookFolder

# A shared machine's speed drifts by several percent within a second, and two processes differ by as much. So one job
# leaves the hook out for 3 steps of every 15, which overstates what the hook does by the clock by a quarter.
TRAINS = """
import statistics, sys, time, torch
torch.set_num_threads(1)
width, turns, count = map(int, sys.argv[1:4])
model = torch.nn.Sequential(*(layer for _ in range(10) for layer in (torch.nn.Linear(width, width), torch.nn.Tanh())))
parts = [model[at * 20 // count : (at + 1) * 20 // count] for at in range(count)]
steppers = [torch.optim.AdamW(part.parameters(), lr=1e-5, fused=True) for part in parts]
data = torch.utils.data.TensorDataset(torch.randn(32 * 64, width))
def batches():
    while True:
        yield from torch.utils.data.DataLoader(data, 32)
source = batches()
def train(steps):
    began = time.perf_counter()
    for _, (x,) in zip(range(steps), source):
        for optimizer in steppers:
            optimizer.zero_grad(set_to_none=False)
        model(x).square().mean().backward()
        for optimizer in steppers:
            optimizer.step()
    return (time.perf_counter() - began) / steps
optimizers, loader = sys.modules["torch.optim.optimizer"], torch.utils.data.dataloader._BaseDataLoaderIter
tables = optimizers._global_optimizer_pre_hooks, optimizers._global_optimizer_post_hooks
tables = [(table, dict(table)) for table in tables]
wrappers = torch.autograd.backward, loader.__next__
def turn(hooked, steps):
    for table, hooks in tables:
        table.update(hooks) if hooked else table.clear()
    torch.autograd.backward, loader.__next__ = (wrapper if hooked else wrapper.__wrapped__ for wrapper in wrappers)
    return train(steps)
def memory_mib():
    return int(open("/proc/self/statm").read().split()[1]) / 256
train(1100)
early, alone, added = memory_mib(), [], []
for _ in range(turns):
    before, without, after = turn(True, 6), turn(False, 3), turn(True, 6)
    alone.append(without)
    added.append((before + after) / 2 - without)
step, mean, error = statistics.mean(alone), statistics.mean(added), statistics.stdev(added) / turns**0.5
print(f"a step of {step * 1e3:.2f} ms: {mean * 1e6:.0f} us or {mean / step:.2%} more")
print(f"standard error {error / step:.2%}")
print(f"memory over {12 * turns:,} steps: {early:.1f} to {memory_mib():.1f} MiB")
"""
# The large models' snapshots are too rare for a short comparison, so this one times every call into the hook.
LARGE = """
import sys, threading, time, torch
width, seconds, threads, count = map(int, sys.argv[1:5])
torch.set_num_threads(threads)
def in_background(owner, name):
    times, function = [], getattr(owner, name)
    def timed(*args, **kwargs):
        began = time.thread_time()
        result = function(*args, **kwargs)
        times.append((time.thread_time() - began) * (threading.get_ident() != threading.main_thread().ident))
        return result
    setattr(owner, name, timed)
    return times
warming = in_background(sys.modules["_babysit_hook.next_memory"]._ColdParts, "warm_one")
writing = in_background(sys.modules["_babysit_hook.record"].Record, "write")
looking = in_background(sys.modules["_babysit_hook.spare_memory"].SpareMemory, "_held_ones_fit")
guard, spent = sys.modules["_babysit_hook.guard"], 0
def timed(*args, call=guard.call):
    global spent
    before, began = spent, time.perf_counter()
    result = call(*args)
    spent = before + time.perf_counter() - began
    return result
model = torch.nn.Sequential(*(layer for _ in range(10) for layer in (torch.nn.Linear(width, width), torch.nn.Tanh())))
parts = [model[at * 20 // count : (at + 1) * 20 // count] for at in range(count)]
optimizer, *others = [torch.optim.AdamW(part.parameters(), lr=1e-5, fused=True) for part in parts]
def passes(factor):
    model.zero_grad(set_to_none=False)
    (model(torch.randn(32, width)).square().mean() * factor).backward()
def step(factor):
    passes(factor)
    for each in (optimizer, *others):
        each.step()
def undoing_s(bad_step):
    before = spent
    bad_step()
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    took = spent - before
    step(1)
    return took
guard.call = timed
step(1)
print(f"{spent:.2f} s in the first step")
training = sys.modules["_babysit_hook.training"].current()
began, steps, spent, second_s = time.perf_counter(), 0, 0, None
while time.perf_counter() - began < seconds:
    step(1)
    steps += 1
    if not second_s and training.rescuer._snapshots.kept[-1].step:
        second_s = time.perf_counter() - began
        print(f"a second snapshot after {second_s:.0f} s")
total = time.perf_counter() - began
print(f"{steps} more steps of {total / steps * 1e3:.0f} ms, {spent / total:.2%} of it in the hook")
print(f"{sum(warming):.1f} s or {sum(warming) / total:.2%} getting memory ready in the background")
print(f"{sum(writing + looking) / total:.2%} more in its other threads")
print(f"a bad batch is undone in {undoing_s(lambda: step(torch.nan)):.2f} s")
print(f"in a closure {undoing_s(lambda: optimizer.step(lambda: passes(torch.nan))):.2f} s")
optimizer.register_step_pre_hook(lambda *_: None)
print(f"with a step hook {undoing_s(lambda: step(torch.nan)):.2f} s")
sys.modules["_babysit_hook.undoable_step"].hold_back = lambda optimizer: None
print(f"by a copy {undoing_s(lambda: step(torch.nan)):.2f} s")
training.end_routine()
training.rescuer.regular.due = 0
step(1)  # with a snapshot, which then lies idle
time.sleep(60)
if watched := training.rescuer._snapshots._memory._watched:
    import os, psutil
    (watcher,) = (each for each in psutil.process_iter() if os.getsid(each.pid) == watched._watcher.pid)
    share = sum(watcher.cpu_times()[:2]) / (time.time() - watcher.create_time())
    print(f"the memory watcher takes {share:.2%} of a core and {watcher.memory_info().rss >> 20} MiB")
sys.modules["_babysit_hook.gradient_probe"].is_on_host = lambda tensor: False  # as on a GPU that is not waited for
probe = sys.modules["_babysit_hook.device_probe"]
probe.DeviceProbe._wants_gradient, probe._STEPS_A_READING = False, 1
print(f"from a snapshot a minute old {undoing_s(lambda: (step(torch.nan), step(1))):.2f} s")
"""
RESCUE = {"rescue": vars(RescueInPlace())}


def start_s(env: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)
    return time.perf_counter() - began


def output_of(script: str, env: dict[str, str], *numbers: int) -> str:
    command = [sys.executable, "-c", script, *map(str, numbers)]
    return "; ".join(subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.splitlines())


def main(folder: Path) -> None:
    copy, alone = HookFolder(folder / "launch"), dict(os.environ)
    copy.install((), 0, RESCUE)
    hooked = copy.loaded_by(Launch(argv=(), cwd="", env=alone)).env

    starts = [(start_s(alone), start_s(hooked)) for _ in range(200)]
    base, added = statistics.median(a for a, _ in starts), statistics.median(b - a for a, b in starts)
    print(f"`python -c pass`: {base * 1e3:.1f} ms alone, and {added * 1e3:.1f} ms more with the hook")

    print(output_of(TRAINS, hooked, 400, 1800, 1))
    print(f"with two optimizers, {output_of(TRAINS, hooked, 400, 1800, 2)}")
    print(output_of(TRAINS, hooked, 4, 4000, 1))
    cores = os.cpu_count() or 1
    for millions, threads, count in ((10, cores, 1), (10, cores, 2), (100, 1, 1), (100, cores, 1)):
        said = output_of(LARGE, hooked, int((millions * 1e5) ** 0.5), 180 if millions == 10 else 300, threads, count)
        print(f"{millions} million parameters, {count} of AdamW and {threads} threads: {said}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
