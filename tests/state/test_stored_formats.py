"""What babysit stored in format 1 opens whole, wherever the project now lies. Never edit tests/state/format-1."""

import os
import shutil
from pathlib import Path

from babysit.checkpoints.keep import kept_copies
from babysit.state.events import read_events
from babysit.state.silences import load_silences
from babysit.state.store import Store


def test_format_1_opens_whole(workspace):
    shutil.copytree(Path(__file__).with_name("format-1"), workspace.root, dirs_exist_ok=True)
    (workspace.root / "dot-babysit").rename(workspace.root / ".babysit").chmod(0o700)
    for path in workspace.root.glob(".babysit/runs/*/record*.json"):
        path.write_text(path.read_text().replace("HOSTNAME", os.uname().nodename))
    workspace.script("toy.py")
    store = Store(workspace.root)
    folder = store.run(*store.run_ids())
    assert len(read_events(folder.events)[0]) == len(folder.events.read_text().splitlines()) > 5
    assert [copy.contents.step for copy in kept_copies(folder.kept)] == [5, 10, 20]
    assert list(load_silences(store, 0)) == ["loss-plateau"]

    (run,) = workspace.check()["runs"]
    assert (run["state"], run["progress"]["step"], run["changes"]) == ("stopped", 24, {"lr": [0.1, 0.03]})
    assert [action["playbook"] for action in run["history"]] == ["rollback-lower-lr", "stop"]
    record = folder.load()
    assert (record.launch.cwd, record.launch.argv[1:4]) == (str(workspace.root), ("train.py", "--fault", "nan"))


def test_a_copy_of_a_project_leaves_the_originals_job_alone(workspace, tmp_path):
    workspace.script("toy.py")
    workspace.write("hold-20", "")
    job = workspace.start("python", "train.py", "--fault", "nan", log="train.log")
    workspace.wait_for_text("train.log", "step 19/")
    workspace.check()
    shutil.copytree(workspace.root, tmp_path / "copy")
    report = workspace.check("--fix", tmp_path / "copy")
    assert ([action["outcome"] for action in report["actions"]], job.poll()) == (["refused"], None)
