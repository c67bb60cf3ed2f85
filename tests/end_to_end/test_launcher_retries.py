"""A launcher that starts a failed rank again is left to."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from babysit.config.project import load_project
from babysit.engine.judge import judge
from babysit.model.hook import Hook, Uncaught
from babysit.model.job import Job
from babysit.observe.text import run_from_file
from babysit.recovery.plan.triage import may_act
from tests.support.workspace import BIN, QUIET_MACHINE

RANK = """
    import sys, torch
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(1, 21):
        if step == 5 and sys.argv[1] == "first":
            raise RuntimeError("the other rank has gone")
        loss = model(torch.randn(8, 4)).square().mean()
        loss.backward()
        optimizer.step()
        print(f"step {step}/20 loss {loss.item():.3f}")
"""
LAUNCHER = """
    import os, subprocess, sys, time
    def start(turn):
        errors = subprocess.DEVNULL if sys.argv[1] == "hidden" else None
        return subprocess.call([sys.executable, "rank.py", turn], env={**os.environ, "RANK": "0"}, stderr=errors)
    start("first")
    open("failed", "w").write("once")
    while not os.path.exists("go"):
        time.sleep(0.05)
    sys.exit(start("second"))
"""


@pytest.mark.parametrize("errors", ["hidden", "logged"])
def test_the_exception_of_a_rank_that_has_gone_is_no_reason_to_stop(workspace, errors):
    workspace.write("rank.py", RANK)
    workspace.write("train.py", LAUNCHER)
    workspace.write("babysit.yaml", QUIET_MACHINE)
    supervisor = workspace.start(BIN / "babysit", "run", "--", sys.executable, "train.py", errors, log="screen.md")
    workspace.wait_for_text("failed", "once")
    grades = [finding["grade"] for finding in workspace.check()["findings"] if finding["rule"] == "traceback"]
    assert grades == ["read"] * (errors == "logged")
    workspace.write("go", "")
    assert supervisor.wait() == 0, workspace.read("screen.md")
    (run,) = workspace.check()["runs"]
    assert (run["state"], run["history"]) == ("finished", [])


@pytest.mark.parametrize("logged", ["", "Traceback (most recent call last):\nKeyError: 'label'\n"], ids=["hook", "log"])
@pytest.mark.parametrize(("idle_s", "acts"), [(30, False), (90, True)])
def test_a_rank_that_lingers_gets_a_minute_whoever_saw_its_exception(tmp_path, logged, idle_s, acts):
    project, log = load_project(tmp_path), tmp_path / "train.log"
    log.write_text("step 1/30 loss 0.5\n" + logged)
    run = run_from_file(project, str(log))
    run = replace(
        run,
        job=Job(state="alive"),
        hook=Hook(uncaught=Uncaught(exception="KeyError")),
        trends=replace(run.trends, idle_s=idle_s, still_s=idle_s, standing_still=True),
    )
    (finding,) = (found for found in judge(run, project.enabled_rules, {}, 0).findings if found.rule == "traceback")
    case = SimpleNamespace(run=run, record=SimpleNamespace(handle=None), project=project)
    assert may_act(case, finding, project.playbooks[finding.playbook]) is acts
