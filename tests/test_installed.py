"""babysit as a user installs it: away from the checkout, and without torch."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
WITHOUT_HEAVY_IMPORTS = """
import sys
sys.path.insert(0, sys.argv.pop(1))
sys.modules.update(dict.fromkeys(["torch", "textual", "numpy", "mcp", "apprise"]))
import babysit.cli.main
assert babysit.__file__.startswith(sys.path[0])
babysit.cli.main.main()
"""


def test_the_wheel_carries_its_rules_playbooks_templates_and_skill(workspace, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    workspace.write("train.log", "Epoch 1/9: train loss = 0.5\nEpoch 2/9: train loss = nan\n")

    def babysit(*arguments):
        command = [sys.executable, "-c", WITHOUT_HEAVY_IMPORTS, tmp_path / "site", *arguments]
        return subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)

    report = json.loads(babysit("check", "--fix", "--format", "json").stdout)
    assert (report["runs"][0]["cause"], report["actions"][0]["playbook"]) == ("loss-nan", "rollback-lower-lr")
    assert "## Symptom" in workspace.issues()["loss-nan-in-train.md"]
    assert babysit("skill", "install").returncode == 0
