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
if held := sys.argv[1] == "True":
    sys.modules["_babysit_hook.spare_memory"]._HELD_SHARE = 0.25
model(torch.ones(model.in_features)).sum().backward()
optimizer.step()
(snapshot,) = sys.modules["_babysit_hook.training"].current().rescuer._snapshots.kept
assert snapshot.block._is_lent != held
with open("/proc/self/status") as status:
    own = (int(status.read().partition("RssAnon:")[2].split()[0]) << 10) - {WEIGHTS}
data = [torch.ones({LIMIT - MARGIN} - own - {2 * WEIGHTS}, dtype=torch.uint8)]
while not snapshot.block._is_lent:
    time.sleep(0.01)
data.append(b"x" * {2 * WEIGHTS})  # no other thread runs meanwhile
"""


@pytest.mark.parametrize("held", [False, True], ids=["lent from the start", "held until memory runs short"])
def test_a_job_can_grow_into_its_snapshots(tmp_path, held):
    copy = HookFolder(tmp_path / "launch")
    copy.install((), 0, SETTINGS)
    env = copy.loaded_by(Launch(argv=(), cwd="", env={**os.environ, **OFFLINE, "OMP_NUM_THREADS": "1"})).env
    with memory_limit(LIMIT) as limited:
        command = [*limited, sys.executable, "-c", GROWS, str(held)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
