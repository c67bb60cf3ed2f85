"""Whatever happens to .babysit/, `check` still gives the right verdict or says why it cannot."""

import json
import shutil
import subprocess

import pytest

from babysit.model.errors import BabysitError
from babysit.monitor.loop import Monitor
from babysit.observe.scope import Scope
from tests.support.clock import FakeClock
from tests.support.workspace import BIN

NAN = "Epoch 1/9: train loss = 0.5\nEpoch 2/9: train loss = nan\n"
SLOW_RULE = "id: slow\nseverity: warning\nmatch: train loss\nfor: 5m\nmessage: Still so.\n"


def look(workspace, clock=None, mode="look"):
    (entry,) = Monitor(Scope(root=workspace.root), mode, clock).settle().runs
    return entry


def test_timers_survive_between_checks_and_a_clock_that_jumps_back(workspace):
    workspace.write("train.log", NAN)
    workspace.write("babysit.yaml", "rule_dirs: [ops]")
    workspace.write("ops/slow.yaml", SLOW_RULE)
    clock, pending = FakeClock(), []
    for seconds in (0, 200, -86400, 200, 101):
        clock.advance(seconds)
        verdict = look(workspace, clock).verdict
        pending.append("slow" in [finding.rule for finding in verdict.pending])
    assert pending == [True, True, True, True, False]
    assert "slow" in [finding.rule for finding in verdict.findings]


def test_each_state_file_cut_short_loses_no_run(workspace):
    workspace.script("toy.py")
    workspace.write("hold-25", "")
    workspace.babysit("run", "--no-fix", "--", "python", "train.py", "--fault", "kill")
    files = [path for path in (workspace.root / ".babysit/runs").rglob("*") if path.is_file()]
    assert len(files) > 5
    for path in files:
        saved = {file: file.read_bytes() for file in files}
        path.write_bytes(saved[path][: len(saved[path]) // 2])
        entry = look(workspace)
        assert (entry.verdict.state, entry.run.command[1], entry.run.progress.step) == ("failed", "train.py", 11), path
        for file, content in saved.items():
            file.write_bytes(content)


def test_state_from_a_newer_version_is_refused_and_left_as_it_is(workspace):
    workspace.write("train.log", NAN)
    look(workspace)
    (record,) = workspace.root.glob(".babysit/runs/*/record.json")
    record.write_text(newer := json.dumps({"version": 99, "data": {}}))
    with pytest.raises(BabysitError, match="newer babysit"):
        look(workspace)
    assert record.read_text() == newer


@pytest.mark.parametrize(
    "spoil", ["cat /dev/zero > filler 2>/dev/null", "mount -o remount,ro ."], ids=["full", "read-only"]
)
def test_a_volume_that_cannot_be_written_still_gets_its_verdict(workspace, tmp_path, spoil):
    (tmp_path / "source.log").write_text(NAN)
    mount = f"mount -t tmpfs -o size=64k none {workspace.root}"
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-m", "sh", "-c", mount], capture_output=True).returncode
    ):
        pytest.skip("no private mount can be made here")
    script = (
        f"{mount}; cd {workspace.root}; cp ../source.log train.log; {spoil}; {BIN}/babysit check --fix --format json"
    )
    done = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["runs"][0]["cause"]) == (2, "loss-nan")
    assert "cannot write" in done.stderr
