"""Snapshots give way to a job that needs their memory, under a real limit, and else stay whole."""

import os
import subprocess
import sys

import pytest

from babysit.model.job import Launch
from babysit.state.hookfolder import HookFolder
from tests.hook.test_rescue import SETTINGS
from tests.support.hooked import OFFLINE
from tests.support.hosts import memory_limit
from tests.support.workspace import is_alive, wait_until

pytestmark = pytest.mark.trainers

MIB = 1 << 20
MARGIN, WEIGHTS = 48 * MIB, 96 * MIB
TRAINS = f"""
import os, sys, time, torch
hook = lambda name: sys.modules["_babysit_hook." + name]
store = lambda: hook("training").current().rescuer._snapshots
hook("next_memory")._SHARE_FOR_TRIES = 1  # other tests keep the cores busy
model = torch.nn.Linear({WEIGHTS} // 4 // 1024, 1024, bias=False)
optimizer = torch.optim.SGD(model.parameters())
def snapshot():
    hook("training").current().end_routine()
    hook("training").current().rescuer.regular.due = 0
    while (coming := store()._next) and not coming.is_ready:
        time.sleep(0.01)
    optimizer.zero_grad()
    model(torch.ones(model.in_features)).sum().backward()
    optimizer.step()
    return store().kept[-1].blocks[-1]
def is_intact(block):
    with block.reading() as intact:
        return intact
def own_bytes():
    with open("/proc/self/status") as status:
        return int(status.read().partition("RssAnon:")[2].split()[0]) << 10
"""
WATCHED = """
hook("spare_memory")._HELD_SHARE, hook("watched_memory")._FILL_RATE = 0, 10**10
def watchers():
    import psutil
    in_here = lambda process: os.getcwd() == process.info["environ"].get("LD_LIBRARY_PATH")
    found = (each for each in psutil.process_iter(["cmdline", "environ"], {}) if in_here(each))
    return [process for process in found if "_babysit_hook.memory_watcher" in process.info["cmdline"]]
os.environ["LD_LIBRARY_PATH"] = os.getcwd()
"""
NO_OVERCOMMIT = """
hook("watched_memory")._overcommits = lambda: False
"""


def run(folder, script, before=(), says=""):
    copy = HookFolder(folder / "launch")
    copy.install((), 0, SETTINGS)
    env = copy.loaded_by(Launch(argv=(), cwd="", env={**os.environ, **OFFLINE, "OMP_NUM_THREADS": "1"})).env
    command = [*before, sys.executable, "-c", TRAINS + script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=280)
    assert (done.returncode, done.stderr) == (0, says)
    assert not [process.problem for process in copy.processes() if process.problem]
    return done.stdout


@pytest.mark.parametrize("held", [False, True], ids=["lent from the start", "held until memory runs short"])
def test_a_job_can_grow_into_its_snapshots(tmp_path, held):
    limit = 1400 * MIB
    script = f"""
hook("spare_memory")._HELD_SHARE = 0.25 * {held}
block = snapshot()
assert block._is_lent != {held}
data = [torch.ones({limit - MARGIN - WEIGHTS} - own_bytes(), dtype=torch.uint8)]
while not block._is_lent:
    time.sleep(0.01)
data.append(b"x" * {2 * WEIGHTS})  # no other thread runs meanwhile
"""
    with memory_limit(limit) as limited:
        run(tmp_path, script, limited)


def test_one_call_can_take_the_memory_of_watched_snapshots(tmp_path):
    limit = 2400 * MIB
    script = f"""
block = snapshot()
print(type(block).__name__, is_intact(block))
data = b"x" * ({limit - MARGIN} - own_bytes())
print(is_intact(block))
"""
    with memory_limit(limit) as limited:
        assert run(tmp_path, WATCHED + script, limited).split() == ["WatchedBlock", "True", "False"]


def test_the_watcher_is_no_child_of_the_job_and_ends_with_it(tmp_path):
    script = """
import gc, psutil, signal
block = snapshot()
first = block.claim().clone()
assert not psutil.Process().children()
(watcher,) = watchers()
watcher.send_signal(signal.SIGTERM), watcher.send_signal(signal.SIGUSR1)
if not os.fork():  # as a loader's worker, which drops the hook's state
    hook("training").current(), block.__del__(), gc.collect(), os._exit(0)
os.wait()
assert is_intact(block) and block.claim().equal(first) and watchers() == [watcher]
watcher.kill()
while block._memory.size:  # nothing may stay that nothing watches
    time.sleep(0.01)
assert not is_intact(block)
assert [is_intact(snapshot()) for _ in range(3)] == [True] * 3
print(*(process.pid for process in watchers()))
"""
    (watcher,) = map(int, run(tmp_path, WATCHED + script).split())
    wait_until(lambda: not is_alive(watcher))


def test_a_file_that_takes_the_number_of_the_memory_file_is_left_alone(tmp_path):
    (tmp_path / "results").write_text("precious" * 1000)
    script = """
memory = snapshot()._memory
os.dup2(os.open("results", os.O_RDWR), memory.descriptor)
watchers()[0].kill()
memory._empty_after_watcher()
"""
    run(tmp_path, WATCHED + script)
    assert (tmp_path / "results").read_text() == "precious" * 1000


def test_memory_is_lent_where_it_cannot_be_watched(tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
blocks = [snapshot() for _ in range(4)]
print(all(block._is_lent for block in blocks), len(set(blocks)))
"""
    assert run(tmp_path, WATCHED + script).split() == ["True", "2"]


@pytest.mark.parametrize("kind", ["", WATCHED], ids=["held", "watched"])
def test_a_large_models_later_copies_need_no_new_memory_in_its_steps(tmp_path, kind):
    script = """
import resource
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9, momentum=0.5)
faults, fill = [], hook("snapshots").WeightSnapshot.fill
def counted(snapshot, block):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    fill(snapshot, block)
    faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
def step(factor):
    optimizer.zero_grad()
    (model(torch.ones(model.in_features)).sum() * factor).backward()
    optimizer.step()
hook("snapshots").WeightSnapshot.fill = counted
hook("undoable_step").hold_back = lambda optimizer: None  # as for an optimizer that calls other ranks
step(1), step(1)
for _ in range(3):
    snapshot()
    assert store().kept[-1].step
    while (coming := store()._next) and not coming.is_ready:
        time.sleep(0.01)
    before = model.weight.detach().clone()
    step(torch.nan)
    assert model.weight.equal(before)
print(*faults)
"""
    line = "\n[babysit] the weights went NaN; dropped step {} and carried on; the learning rate is unchanged\n"
    first, *later = map(int, run(tmp_path, kind + script, says="".join(map(line.format, (4, 6, 8)))).split())
    assert (len(later), max(later) < first / 2) == (6, True), (first, later)


def test_memory_that_is_being_got_ready_gives_way_too(tmp_path):
    script = """
memory = snapshot()._memory
block = hook("watched_memory").WatchedBlock(64 << 20, memory)
block.warm(0, 32 << 20, in_background=True)
watchers()[0].kill()
while memory.size:
    time.sleep(0.01)
block.warm(32 << 20, 32 << 20, in_background=True)
print(memory.size)
"""
    assert run(tmp_path, WATCHED + script).split() == ["0"]


def test_no_snapshot_is_written_to_room_for_the_state_that_has_been_taken_back(tmp_path):
    script = """
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9, momentum=0.5)
hook("spare_memory")._HELD_SHARE = 1
first = snapshot()
hook("spare_memory")._HELD_SHARE, store()._memory.put_aside = 0, lambda block: None
optimizer.step()
(extension,) = store()._extension.blocks
watchers()[0].kill()
while extension._memory.is_whole:
    time.sleep(0.01)
print(is_intact(snapshot()), is_intact(first))
"""
    assert run(tmp_path, WATCHED + script).split() == ["True", "True"]


def test_the_memory_that_is_got_ready_holds_the_state_of_every_optimizer(tmp_path):
    script = """
other = torch.nn.Linear(1024, 1024, bias=False)
optimizers = [torch.optim.SGD(part.parameters(), lr=1e-9, momentum=0.5) for part in (other, model)]
for _ in range(3):
    other(model(torch.ones(model.in_features))).sum().backward()
    [each.step() for each in optimizers]
print(sum(block.size for block in store().kept[-1].blocks + store()._next.blocks) >> 20)
"""
    assert run(tmp_path, script).split() == [str(2 * (WEIGHTS // MIB + 4))]


def test_after_a_rescue_that_needed_memory_the_rest_is_got_ready_even_on_a_busy_host(tmp_path):
    script = """
vars(hook("next_memory")).update(_SHARED_CORE=0, _SHARE_OF_TIME=0, _SHARE_FOR_TRIES=1e-9)
hook("gradient_probe").GradientProbe.is_prompt = False  # so that it goes back to the first snapshot
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9, momentum=0.5)
for factor in (1, 1, torch.nan):
    assert not (store()._next and store()._next.is_ready)
    optimizer.zero_grad()
    (model(torch.ones(model.in_features)).sum() * factor).backward()
    optimizer.step()
snapshot(), snapshot()
print(len(store().kept))
"""
    says = "\n[babysit] the weights went NaN; dropped steps 1 to 3 and carried on; the learning rate is unchanged\n"
    assert run(tmp_path, script, says=says).split() == ["2"]


@pytest.mark.parametrize("kind", ["", WATCHED, WATCHED + NO_OVERCOMMIT], ids=["held", "watched", "reserved"])
def test_with_no_idle_core_the_job_gets_memory_ready_only_as_its_share_of_time_allows(tmp_path, kind):
    script = """
vars(hook("next_memory")).update(_SHARED_CORE=0, _SHARE_OF_TIME=0, _SHARE_FOR_TRIES=1e-9, _ADVANCE_S=0)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9, momentum=0.5)
def step():
    hook("training").current().end_routine()
    hook("training").current().rescuer.regular.due = 0
    optimizer.zero_grad()
    model(torch.ones(model.in_features)).sum().backward()
    optimizer.step()
    while (coming := store()._next) and not coming._cold.lacks_core:
        time.sleep(0.01)
    print(*(f"{kept.step}:{sum(block.size for block in kept.blocks) >> 20}" for kept in store().kept), sep="+")
step(), step(), step()
hook("next_memory")._ADVANCE_S = 1000
step(), step()
hook("next_memory")._SHARE_OF_TIME = 1000
step()
"""
    assert run(tmp_path, kind + script).split() == ["0:96", "0:96", "0:96", "3:192", "4:192", "4:192+5:192"]
