"""Rescues in place under `babysit run`: what is allowed, what carries over, and what follows when they do not help."""

import ast
import json
import re
from itertools import groupby

import pytest

from tests.support.watching import configure

# SGD on this problem is stable below a rate of about 0.9. `moved` is the rate that a step really used.
SCRIPT = """
import argparse, json, math, os, signal, time, torch
parser = argparse.ArgumentParser()
parser.add_argument("--resume", help="checkpoint file")
args = parser.parse_args()
torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
start = 0
if args.resume:
    state = torch.load(args.resume)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    start = state["step"]
os.makedirs("checkpoints", exist_ok=True)
for step in range(start + 1, 201):
    optimizer.param_groups[0]["lr"] = {rate}
    x = torch.randn(512, 4)
    loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True) + torch.randn(512, 1) / 10)
    optimizer.zero_grad()
    (loss * (math.nan if {bad} else 1)).backward()
    before = model.weight.detach().clone()
    optimizer.step()
    moved = ((before - model.weight).norm() / model.weight.grad.norm()).item()
    with open("used.jsonl", "a") as used:
        print(json.dumps(dict(pid=os.getpid(), step=step, moved=moved, loss=loss.item())), file=used)
    print(f"step {{step}}/200 loss {{loss.item():.4g}}")
    if step % 10 == 0 and {saves}:
        state = dict(model=model.state_dict(), optimizer=optimizer.state_dict(), step=step)
        torch.save(state, f"checkpoints/step_{{step}}.pt")
    if {killed} and not args.resume:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.005)
    {then}
"""
HEALTHY = {"rate": "0.01", "bad": "False", "saves": "True", "killed": "False", "then": ""}


def run(workspace, **parts):
    """How `run` ended, the steps of each launch, and the actions."""
    workspace.write("train.py", SCRIPT.format(**HEALTHY | parts))
    done = workspace.babysit("run", "--", "python", "train.py")
    print(done.stdout[-1500:], done.stderr)
    steps = map(json.loads, workspace.read("used.jsonl").splitlines())
    launches = [list(group) for _, group in groupby(steps, key=lambda step: step["pid"])]
    return done, launches, workspace.check()["runs"][0]["history"]


def test_a_relaunch_keeps_the_lowered_rate_and_passes_over_what_was_dropped(workspace):
    configure(workspace)
    done, (first, second), history = run(
        workspace, rate="0.01 if step <= 60 else 2", saves="step <= 80 or args.resume", killed="step == 140"
    )
    assert done.returncode == 0
    assert 1 < first[79]["loss"] < float("inf"), "step 80 was saved with finite weights that were no good"
    assert second[0]["step"] in (41, 51, 61)
    assert [step["moved"] for step in (first[-1], second[-1])] == pytest.approx([0.6, 0.6], rel=0.01)
    assert second[-1]["loss"] < 0.02
    repairs = [(action["playbook"], action["outcome"]) for action in history if action["playbook"] != "report"]
    assert repairs == [("rescue-in-place", "verified"), ("restart-with-resume", "verified")]
    issue = workspace.issues()["loss-nan-in-train.md"]
    assert "The loss had gone up from" in issue and "in going back from step" in issue
    assert "rescued in place, with the weights of step" in workspace.read("issues/loss-nan-in-train.svg")
    assert "changed: lr 2 -> 0.6\n  lost to repairs: " in done.stdout


def test_a_rescue_is_not_left_verified_once_the_next_has_thrown_away_all_since(workspace):
    configure(workspace)
    then = """import glob, sys
    if step == 60:  # as with a large model, whose snapshots are far apart
        sys.modules["_babysit_hook.snapshot_store"].SnapshotStore.add = lambda self, snapshot: None
    while step == 140 and "status: resolved" not in "".join(open(f).read() for f in glob.glob("issues/*.md")):
        time.sleep(0.05)"""
    done, _, history = run(workspace, rate="0.01 if step <= 60 else 2 if step <= 140 else 7", saves="False", then=then)
    outcomes = [action["outcome"] for action in history if action["playbook"] == "rescue-in-place"]
    assert (done.returncode, outcomes) == (0, ["failed", "verified"])
    issue = workspace.issues()["loss-nan-in-train.md"]
    costs = set(re.findall(r"It cost (?:a further )?(\d+) step.* from step (\d+)", issue))  # a retraction repeats one
    assert f"lost to repairs: {sum(int(steps) for steps, _ in costs)} steps" in done.stdout


def test_a_rescue_is_not_verified_while_the_loss_stays_above_where_it_was(workspace):
    configure(workspace)
    done, (steps,), history = run(
        workspace, rate="0.1 if step <= 60 else 2", then="step > 60 and model.bias.data.fill_(2.5)"
    )
    assert (done.returncode, steps[59]["loss"] < 0.02, 5 < steps[-1]["loss"] < 8) == (0, True, True)
    (rescue,) = (action for action in history if action["playbook"] == "rescue-in-place")
    assert (rescue["outcome"], "the weights are finite, but the loss is" in rescue["reason"]) == ("unverified", True)
    assert "status: open" in workspace.issues()["loss-nan-in-train.md"]
    later = workspace.babysit("check")
    assert (later.returncode, "loss-high-after-rescue" in later.stdout) == (1, True), later.stdout


@pytest.mark.trainers
def test_a_loss_that_rises_long_after_a_rescue_is_a_finding_of_its_own(workspace):
    configure(workspace)
    script = SCRIPT.replace("201", "701").replace("/200", "/700")
    rate, then = "0.1 if step <= 60 else 2", "step > 600 and model.bias.data.fill_(2.5)"
    workspace.write("train.py", script.format(**HEALTHY | {"rate": rate, "then": then, "saves": "False"}))
    assert workspace.babysit("run", "--", "python", "train.py").returncode == 0
    report = workspace.check()
    (seen,) = report["runs"]
    assert [finding["rule"] for finding in report["findings"] if finding["severity"] != "info"] == ["loss-regressed"]
    assert [action["outcome"] for action in seen["history"] if action["playbook"] == "rescue-in-place"] == ["verified"]


@pytest.mark.trainers
@pytest.mark.parametrize(("then", "status"), [("", 0), ("if not loss < 9: break", 2)])
def test_a_bad_last_batch_fails_the_run_only_if_it_may_have_ended_the_loop(workspace, then, status):
    configure(workspace)
    parts = HEALTHY | {"bad": "step == 200", "then": then, "saves": "False"}
    workspace.write("train.py", SCRIPT.replace("/200", "").format(**parts))
    assert workspace.babysit("run", "--", "python", "train.py").returncode == status


@pytest.mark.trainers
def test_rescues_that_do_not_help_lead_to_a_relaunch_and_then_to_a_report(workspace):
    configure(workspace, playbooks={"rollback-lower-lr": {"params": {"rescues": 3, "times": 1}}})
    done, launches, history = run(workspace, bad="step > 55")
    assert (done.returncode, [launch[0]["step"] for launch in launches]) == (2, [1, 51])
    assert "verified" not in [action["outcome"] for action in history]
    assert all("status: open" in issue for issue in workspace.issues().values())


@pytest.mark.parametrize(
    ("flags", "allow", "most", "factor"),
    [
        ((), ["restart", "lr"], 100, 0.3),
        ((), ["restart"], 100, 1),
        ((), ["lr"], None, None),
        (("--no-fix",), ["restart", "lr"], None, None),
    ],
)
def test_the_hook_is_handed_only_what_is_allowed(workspace, flags, allow, most, factor):
    configure(workspace, runs={"train": {"allow": allow}})
    workspace.write("train.py", "print('step 1/1 loss 0.5')")
    assert workspace.babysit("run", *flags, "--", "python", "train.py").returncode == 0
    (settings,) = workspace.root.glob(".babysit/runs/*/launches/*.hook/settings")
    rescue = ast.literal_eval(settings.read_text())["rescue"]
    assert (rescue.get("most"), rescue.get("factor")) == (most, factor)
