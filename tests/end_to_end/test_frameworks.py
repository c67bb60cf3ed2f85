"""Unmodified scripts of the real frameworks. The assertions are on what the job really used."""

import json
from itertools import groupby

import pytest

from tests.support.hooked import NO_RESCUES
from tests.support.ranks import run_two_ranks
from tests.support.workspace import BIN, wait_until

pytestmark = pytest.mark.trainers

TRAINER = (
    "--output_dir out --use_cpu true --optim sgd --max_grad_norm 0 --logging_steps 2 --save_steps 10 --report_to none"
)


def attempts(workspace):
    steps = map(json.loads, workspace.read("used.jsonl").splitlines())
    return [list(group) for _, group in groupby(steps, key=lambda step: step["pid"])]


def run_past_a_kept_checkpoint(workspace, command, hold):
    """These jobs are so quick that they would rotate their good checkpoints away between two looks."""
    workspace.write("babysit.yaml", NO_RESCUES)
    hold = workspace.write(hold, "")
    supervisor = workspace.start(BIN / "babysit", "run", "--", *command.split(), log="screen.md")
    wait_until(lambda: list(workspace.root.glob(".babysit/runs/*/kept/[0-9]*")) or supervisor.poll() is not None)
    hold.unlink()
    assert supervisor.wait() == 0, workspace.read("screen.md")[-3000:]
    assert all("status: resolved" in issue for issue in workspace.issues().values())
    return attempts(workspace)


def test_transformers_trainer_from_divergence_to_convergence(workspace):
    workspace.script("hf_trainer.py")
    schedule = "--learning_rate 2.4 --lr_scheduler_type constant_with_warmup --warmup_steps 60 --max_steps 160"
    command = f"python train.py {TRAINER} {schedule} --per_device_train_batch_size 128 --save_total_limit 1"
    first, second = run_past_a_kept_checkpoint(workspace, command, "hold-11")
    assert not first[-1]["error"] < 1e6
    assert second[0]["step"] in (11, 21, 31)
    assert [step["lr"] for step in second] == pytest.approx([0.72 * min((s["step"] - 1) / 60, 1) for s in second])
    assert (second[-1]["step"], second[-1]["error"] < 1e-3) == (160, True)
    # A look that falls between the blow-up and the NaN also reports `loss-diverged`.
    history = [action for action in workspace.check()["runs"][0]["history"] if action["rule"] != "loss-diverged"]
    assert [action["outcome"] for action in history] == ["verified"]


def test_transformers_trainer_keeps_its_step_count_after_oom(workspace):
    workspace.script("hf_trainer.py")
    command = f"python train.py {TRAINER} --learning_rate 0.1 --per_device_train_batch_size 64 --num_train_epochs 2"
    done = workspace.babysit("run", "--", *command.split(), env={"FITS": "32"})
    assert done.returncode == 0, done.stderr
    first, second = attempts(workspace)
    assert (first[-1]["batch"], second[0]["batch"], second[0]["step"], second[-1]["step"]) == (64, 32, 21, 40)
    assert not list(workspace.root.glob(".babysit/runs/*/repairs/*/checkpoint-20")), "the patched copy has been used"
    assert json.loads(workspace.read("out/checkpoint-20/trainer_state.json"))["train_batch_size"] == 64


def test_lightning_cli_from_divergence_to_convergence(workspace):
    workspace.script("lightning_cli.py")
    command = "python train.py fit --model.lr 2.0 --trainer.max_epochs 12 --trainer.log_every_n_steps 5"
    first, second = run_past_a_kept_checkpoint(workspace, command, "hold-41")
    assert not first[-1]["error"] < 1e6
    assert second[0]["step"] in (20, 40, 60)
    assert [step["lr"] for step in second] == pytest.approx([0.003 if s["step"] < 60 else 0.6 for s in second])
    assert (second[-1]["step"], second[-1]["error"] < 1e-3) == (239, True)


@pytest.mark.parametrize(("fault", "cause"), [("kill", "killed"), ("sleep", "collective-timeout")])
def test_torchrun_recovers_and_leaves_no_orphan(workspace, fault, cause):
    assert run_two_ranks(workspace, "--fault", fault) == [(0, 0), (0, 1), (10, 0), (10, 1)]
    assert list(workspace.issues()) == [f"{cause}-in-train.md"]


@pytest.mark.parametrize("sharding", ["fsdp1", "fsdp2", "zero"])
def test_sharded_state_is_relaunched_after_a_nan_and_not_rescued(workspace, sharding):
    assert run_two_ranks(workspace, sharding, script="sharded.py") == [(0, 0), (0, 1), (40, 0), (40, 1)]
    [action] = workspace.check()["runs"][0]["history"]
    assert (action["playbook"], action["outcome"]) == ("rollback-lower-lr", "verified")


def test_torchruns_own_restart_is_not_fought(workspace):
    launcher = "--max-restarts 1 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:29400 --local-addr 127.0.0.1"
    assert run_two_ranks(workspace, "--fault", "kill", launcher=launcher) == [(0, 0), (0, 0), (0, 1), (0, 1)]
    assert workspace.read(".babysit/logs/train.log").count("=== babysit") == 1
