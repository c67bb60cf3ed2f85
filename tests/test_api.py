import subprocess
import sys

import pytest

import babysit
from tests.support.workspace import QUIET_MACHINE


def test_importing_the_package_imports_nothing_else():
    script = "import sys; before = set(sys.modules); import babysit; print(*set(sys.modules) - before)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "babysit\n"


def test_check_gives_what_the_command_gives(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    workspace.write("train.log", "Epoch 1: train loss = 0.9\nEpoch 2: train loss = nan\nEpoch 3: train loss = nan\n")
    result, printed = babysit.check("train.log", log_only=True), workspace.check("--log-only", "train.log")
    assert result.data | {"exit": result.exit_code} == printed
    assert (result.status, result.text.splitlines()[0]) == ("critical", printed["summary"])


def test_wait_returns_when_the_run_has_ended(workspace):
    workspace.write("babysit.yaml", QUIET_MACHINE)
    workspace.write("train.log", "Epoch 1/2: train loss = 0.9\nEpoch 2/2: train loss = 0.5\nTraining complete\n")
    result = babysit.wait(workspace.root, until="end", timeout="2m")
    assert (result.exit_code, result.data["wait"]["woke_for"]) == (0, "end")


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda root: babysit.check(root), "no training run"),
        (lambda root: babysit.check(root / "absent"), "no such file"),
        (lambda root: babysit.check(log_only=True), "needs a log"),
        (lambda root: babysit.wait(root, until="ended"), "did you mean 'end'"),
        (lambda root: babysit.wait(root, timeout=-1), "not a duration"),
    ],
)
def test_bad_input_raises(workspace, call, says):
    with pytest.raises(babysit.BabysitError, match=says):
        call(workspace.root)
