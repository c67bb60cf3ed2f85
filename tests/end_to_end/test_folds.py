"""What `babysit run` does and says when one of a job's several models blows up."""

import json
import math

SCRIPT = """
import json, os, time, torch
scores = []
for {loop}:
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr={rate})
    for step in range(1, 201):
        if {leaps} and step == 30:
            optimizer.param_groups[0]["lr"] = 2
        x = torch.randn(512, 4)
        loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"step {{step}}/200 loss {{loss.item():.4g}}", flush=True)
    while os.path.exists("hold"):
        time.sleep(0.05)
    scores.append(loss.item())
with open("scores.json", "w") as file:
    json.dump(scores, file)
"""
FOLDS = SCRIPT.format(loop="fold in range(3)", rate="0.05", leaps="fold == 1")
RATES = SCRIPT.format(loop="rate in (5.0, 0.05)", rate="rate", leaps="False")


def finite(workspace):
    return [math.isfinite(score) for score in json.loads(workspace.read("scores.json"))]


def findings(workspace):
    return {finding["rule"]: finding for finding in workspace.check()["findings"]}


def test_a_middle_fold_is_rescued_and_its_lower_rate_is_told(workspace):
    workspace.write("train.py", FOLDS)
    done = workspace.babysit("run", "--", "python", "train.py")
    said = done.stdout + done.stderr
    assert (done.returncode, finite(workspace)) == (0, [True] * 3), said
    assert "rescued in place, verified" in said and "changed for a part of the run: lr, down to 0.3 times" in said
    assert "of model 2" in workspace.read("issues/loss-nan-in-train.md")


def test_a_middle_fold_that_is_not_rescued_is_reported(workspace):
    workspace.write("train.py", FOLDS)
    done = workspace.babysit("run", "--no-fix", "--", "python", "train.py")
    assert (done.returncode, finite(workspace)) == (0, [True, False, True])
    found = findings(workspace)["earlier-model-failed"]
    assert (found["severity"], found["message"].startswith("Model 2 ended")) == ("warning", True)


def test_a_first_trial_that_diverges_is_no_reason_to_stop_the_job(workspace):
    workspace.write("train.py", RATES)
    hold = workspace.write("hold", "")
    babysit = workspace.start("babysit", "run", "--", "python", "train.py", log="said.txt")
    workspace.wait_for_text("said.txt", "The weights were NaN")
    assert findings(workspace)["loss-nan"]["grade"] == "read"
    hold.unlink()
    assert (babysit.wait(60), finite(workspace)) == (0, [False, True])
    found = findings(workspace)
    assert (found["sweep-trial-diverged"]["severity"], "earlier-model-failed" in found) == ("info", False)
