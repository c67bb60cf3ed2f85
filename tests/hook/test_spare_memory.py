"""Snapshots give way to a job that needs their memory, under a real limit."""

import os
import subprocess
import sys

import pytest

from babysit.model.job import Launch
from babysit.state.hookfolder import HookFolder
from tests.hook.test_rescue import SETTINGS
from tests.support.hooked import OFFLINE
from tests.support.hosts import memory_limit

MIB = 1 << 20
LIMIT, MARGIN, WEIGHTS = 1400 * MIB, 48 * MIB, 96 * MIB
GROWS = f"""
import sys, time, torch
model = torch.nn.Linear({WEIGHTS} // 4 // 1024, 1024, bias=False)
optimizer = torch.optim.SGD(model.parameters())
sys.modules["_babysit_hook.spare_memory"]._PLENTY_BYTES = plenty = int(sys.argv[1])
model(torch.ones(model.in_features)).sum().backward()
optimizer.step()
(snapshot,) = sys.modules["_babysit_hook.training"].current().rescuer._snapshots.kept
assert snapshot.block._is_lent == (plenty > {LIMIT})
with open("/proc/self/status") as status:
    own = (int(status.read().partition("RssAnon:")[2].split()[0]) << 10) - {WEIGHTS}
data = [torch.ones({LIMIT - MARGIN} - own - {2 * WEIGHTS}, dtype=torch.uint8)]
while not snapshot.block._is_lent:
    time.sleep(0.01)
data.append(torch.ones({2 * WEIGHTS}, dtype=torch.uint8))
"""
CLAIMS = """
import sys, torch
torch.optim.SGD([torch.zeros(1)])
spare_memory = sys.modules["_babysit_hook.spare_memory"]
spare_memory._PLENTY_BYTES = 0
block = spare_memory.SpareMemory().touched_block(64 << 20)
room = block.claim().fill_(1)
block.touch()
assert room.min() == 1
"""


def run_hooked(folder, *command):
    copy = HookFolder(folder / "launch")
    copy.install((), 0, SETTINGS)
    env = copy.loaded_by(Launch(argv=(), cwd="", env={**os.environ, **OFFLINE, "OMP_NUM_THREADS": "1"})).env
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)


@pytest.mark.parametrize("plenty", [4096 * MIB, 400 * MIB], ids=["short from the start", "runs short"])
def test_a_job_can_grow_into_its_snapshots(tmp_path, plenty):
    with memory_limit(LIMIT) as limited:
        done = run_hooked(tmp_path, *limited, sys.executable, "-c", GROWS, str(plenty))
    assert done.returncode == 0, done.stderr


def test_getting_memory_ready_never_writes_over_a_copy(tmp_path):
    done = run_hooked(tmp_path, sys.executable, "-c", CLAIMS)
    assert done.returncode == 0, done.stderr
