"""babysit is killed at each point of a repair. The next call must finish it, with exactly one job."""

import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from babysit.monitor.loop import Monitor
from babysit.observe.scope import Scope
from tests.support.workspace import Workspace

DYING = Path(__file__).parents[1] / "support" / "dying_babysit.py"
FAULTS = {
    "rollback-lower-lr": ["--fault", "nan"],
    "restart-with-resume": [],
    "smaller-batch": ["--fault", "raise", "--at", "20", "--say", "CUDA out of memory. Tried to allocate 2.00 GiB."],
}
PARTS = 2  # so that the points can be tried in parallel


def broken_run(workspace, playbook):
    workspace.script("toy.py")
    # With a switch for resuming, the checkpoint has to be swapped into place: the longest path through a repair.
    script = workspace.read("train.py").replace('help="checkpoint file"', 'action="store_true"')
    script = script.replace("Path(args.resume)", 'Path("out/last.pt")').replace('f"step_{step}.pt"', '"last.pt"')
    workspace.write("train.py", script)
    hold = workspace.write("hold-20", "")
    job = workspace.start(sys.executable, "train.py", "--pace", "0", *FAULTS[playbook], log="train.log")
    workspace.wait_for_text("train.log", "step 19/")
    Monitor(Scope(root=workspace.root)).tick()
    if playbook == "restart-with-resume":
        job.kill()
    if playbook != "rollback-lower-lr":
        hold.rename(workspace.root / "hold-25")
        job.wait()


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("playbook", FAULTS)
def test_killed_at_every_step(tmp_path, playbook, part):
    for point in count(part, PARTS):
        (root := tmp_path.resolve() / str(point)).mkdir()
        workspace = Workspace(root)
        try:
            broken_run(workspace, playbook)
            saved, log = workspace.read("out/last.pt"), workspace.read("train.log")
            command = [sys.executable, DYING, str(point), "check", "--fix"]
            status = subprocess.run(command, cwd=root, env=workspace.env, capture_output=True).returncode
            monitor = Monitor(Scope(root=root), "fix")
            (entry,) = monitor.settle().runs

            outcomes = [action.outcome for action in entry.history if action.playbook == playbook]
            assert (outcomes, len(workspace.launches())) == (["verified"], 2), point
            assert sum(process.cmdline()[1:2] == ["train.py"] for process in workspace.processes()) == 1, point
            assert ["status: resolved" in issue for issue in workspace.issues().values()] == [True], point
            assert workspace.read("train.log").startswith(log), point
            assert workspace.launches()[1]["from"] == int(saved.strip('{"step: }')), point
        finally:
            workspace.close()
        if status != -signal.SIGKILL:
            assert point > 8
            return
