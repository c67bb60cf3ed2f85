"""Scripts with no flags under `babysit`: stops that are announced, a lower rate, and what must not be resumed."""

import json
import signal

import pytest

from tests.support.workspace import wait_until
from tests.trainers import harness
from tests.trainers.harness import Truth

pytestmark = [pytest.mark.trainers, pytest.mark.timeout(900)]


def dawdling(workspace, job, faults="wait"):
    """The `babysit run` of a job that has saved, and now takes its time over each step."""
    harness.install(workspace.root, job)
    supervisor = harness.start(workspace, faults)
    wait_until((workspace.root / "struck-wait-0").exists)
    return supervisor


def restart_with_a_tenth_of_the_rate(workspace, supervisor):
    done = workspace.babysit("restart", "--set", "lr=0.001")
    assert (done.returncode, supervisor.wait()) == (0, 0), done.stdout + workspace.read("screen.md")[-3000:]
    *_, before, after = Truth.of(workspace.root).launches
    assert after[0]["lr"] == pytest.approx(before[-1]["lr"] / 10, rel=0.2)
    repair = harness.repairs(workspace)[-1]
    assert (repair["outcome"], "with no flag" in " ".join(repair["notes"])) == ("verified", True), repair
    assert "[babysit] supplied to the trainer: " in workspace.read("screen.md")


def steps_taken(launches):
    """In order. One that was taken again is there twice."""
    return [step for launch in launches for step in Truth([launch], None).steps]


def test_transformers_loses_no_step_to_a_preemption_or_a_restart(workspace):
    harness.install(workspace.root, "transformers_trainer")
    status, truth = harness.run(workspace, "term@13,wait")
    assert (status, truth.spans) == (128 + signal.SIGTERM, [(0, 13)])

    supervisor = harness.start(workspace, "term@13,wait")
    wait_until((workspace.root / "struck-wait-0").exists)
    restart_with_a_tenth_of_the_rate(workspace, supervisor)
    assert steps_taken(Truth.of(workspace.root).launches) == list(range(60))


def test_lightning_loses_no_step_to_max_time_or_a_restart_and_keeps_its_smaller_batch(workspace):
    supervisor = dawdling(workspace, "lightning_module", "oom@11,wait@13")
    supervisor.kill()  # the job goes on, and the next babysit finds that its time is up
    supervisor.wait()
    status, truth = harness.run(workspace, options=("--max-time", "1s"))
    assert (status, len(truth.launches), truth.end) == (0, 2, None)

    (workspace.root / "struck-wait-0").unlink()
    supervisor = harness.start(workspace, "wait@13")
    wait_until(lambda: len(steps_taken(Truth.of(workspace.root).launches[2:])) > 1)
    restart_with_a_tenth_of_the_rate(workspace, supervisor)
    _, *resized = Truth.of(workspace.root).launches
    assert steps_taken(resized) == list(range(10, 60))
    assert {batch["size"] for launch in resized for batch in launch} == {8}


@pytest.mark.parametrize("job", ["keras_fit", "sb3_ppo"])
def test_a_lower_rate_arrives(workspace, job):
    supervisor = dawdling(workspace, job)
    done = workspace.babysit("restart", "--set", "lr=0.0001")
    assert (done.returncode, supervisor.wait()) == (0, 0), done.stdout + workspace.read("screen.md")[-3000:]
    _, second = Truth.of(workspace.root).launches
    assert (second[0]["step"] >= 20, second[-1]["step"], second[-1]["lr"]) == (True, 59, pytest.approx(0.0001))
    assert [repair["outcome"] for repair in harness.repairs(workspace)] == ["verified"]


def test_an_agent_whose_first_batch_does_not_fit_starts_again_with_it_in_two_pieces(workspace):
    harness.install(workspace.root, "sb3_ppo", ("batch_size=16", "batch_size=13"))
    status, truth = harness.run(workspace, "oom@0")
    (repair,) = harness.repairs(workspace)
    assert (status, truth.spans, repair["outcome"]) == (0, [(0, 59)], "verified"), repair
    assert {batch["size"] for batch in truth.launches[0]} == {6, 7, 3}
    assert "evaluation" not in workspace.read("screen.md")


@pytest.mark.parametrize(
    "error", ["torch.OutOfMemoryError('CUDA out of memory. Tried to allocate 2 GiB')", "MemoryError"]
)
def test_an_agent_that_runs_out_of_memory_as_it_acts_keeps_its_batch(workspace, error):
    fails = f"import torch\ndef act(*_):\n    if model.num_timesteps > 400:\n        raise {error}\n"
    acts = f"{fails}model.policy.register_forward_pre_hook(act)\nmodel.learn("
    harness.install(workspace.root, "sb3_ppo", ("model.learn(", acts))
    status, truth = harness.run(workspace, "")
    (repair,) = harness.repairs(workspace)
    assert (status, len(truth.launches), repair["outcome"]) == (1, 1, "refused")
    assert "a smaller one would not help" in repair["reason"]


def test_keras_in_uneven_pieces_ends_where_it_would_have(workspace):
    harness.install(workspace.root, "keras_fit", ("batch_size=16", "batch_size=13"))
    _, alone = harness.run(workspace, "")
    for path in (*workspace.root.glob("checkpoints/*"), workspace.root / "truth.jsonl"):
        path.unlink()
    status, truth = harness.run(workspace, "oom@30")
    assert (status, [repair["outcome"] for repair in harness.repairs(workspace)]) == (0, ["verified"])
    assert ({batch["size"] for batch in truth.launches[1]}, truth.steps) == ({7, 6, 4}, alone.steps)
    assert truth.end["norm"] == pytest.approx(alone.end["norm"], rel=1e-5)


def test_a_resumed_keras_fit_returns_the_history_of_all_its_epochs(workspace):
    tell = "import json\njson.dump([model.history.epoch, model.history.history], open('history.json', 'w'))\n"
    harness.install(workspace.root, "keras_fit", ("faults.finish(", f"{tell}faults.finish("))
    harness.run(workspace, "")
    epochs, alone = json.loads(workspace.read("history.json"))
    for path in (*workspace.root.glob("checkpoints/*"), workspace.root / "truth.jsonl"):
        path.unlink()
    status, truth = harness.run(workspace, "kill@30")
    assert (status, len(truth.launches)) == (0, 2)
    assert json.loads(workspace.read("history.json")) == [epochs, {"loss": pytest.approx(alone["loss"], rel=1e-4)}]


def test_an_agent_that_has_to_fill_its_replay_buffer_again_loses_no_updates_to_that(workspace):
    harness.install(workspace.root, "sb3_dqn")
    status, _ = harness.run(workspace, "kill")
    screen = workspace.read("screen.md")
    assert (status, "own 32" in screen, "32 steps of warm-up again" in screen) == (0, True, True)
    # One update to 4 steps, but for the warm-up and the update that was due as it saved.
    assert workspace.check()["runs"][0]["progress"]["step"] == (960 - 32) // 4 - 1


def test_a_second_training_is_not_resumed(workspace):
    first_stage = "model.fit(x, y, batch_size=16, epochs=2, callbacks=callbacks)\nmodel.fit("
    harness.install(workspace.root, "keras_fit", ("model.fit(", first_stage))
    status, truth = harness.run(workspace, "kill")
    (repair,) = harness.repairs(workspace)
    assert (status, len(truth.launches), repair["outcome"]) == (137, 1, "refused")
    assert "2 trainings in turn" in repair["reason"]


def test_a_relaunch_without_the_hook_is_not_left_to_start_over(workspace):
    harness.install(workspace.root, "keras_fit")
    workspace.write("go.sh", "if [ -e struck-kill-0 ]; then export PYTHONPATH=. FAULT=wait; fi\npython train.py\n")
    status, truth = harness.run(workspace, "kill", command=("bash", "go.sh"))
    (repair,) = harness.repairs(workspace)
    assert (status != 0, truth.end, repair["outcome"]) == (True, None, "failed")
    assert "no Python has loaded the hook" in repair["reason"]
